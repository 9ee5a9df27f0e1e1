// Command tierq is the message queue server. Each subcommand has a file of its own.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/urfave/cli/v3"
)

// version is set by release builds, with -ldflags "-X main.version=...".
var version string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills at once
	if err := rootCommand().Run(ctx, os.Args); err != nil {
		fmt.Fprintln(os.Stderr, "tierq:", err)
		os.Exit(1)
	}
}

func rootCommand() *cli.Command {
	root := &cli.Command{
		Name:     "tierq",
		Usage:    "a message queue that keeps fresh messages in Redis, older ones in RocksDB and the oldest in gzip files",
		Version:  buildVersion(),
		Commands: []*cli.Command{serveCommand(), keysCommand(), tenantsCommand(), eraseCommand(), backupCommand(), restoreCommand(), checkCommand(), repairCommand()},
		Action: func(_ context.Context, command *cli.Command) error {
			if command.Args().Present() {
				return usageError(command, fmt.Errorf("unknown command %q", command.Args().First()))
			}
			return cli.ShowRootCommandHelp(command)
		},
	}
	shortenUsageErrors(root)
	return root
}

// shortenUsageErrors keeps the whole help from pushing an error off the screen.
func shortenUsageErrors(command *cli.Command) {
	command.OnUsageError = func(_ context.Context, command *cli.Command, err error, _ bool) error {
		return usageError(command, err)
	}
	for _, subcommand := range command.Commands {
		shortenUsageErrors(subcommand)
	}
}

func usageError(command *cli.Command, err error) error {
	return fmt.Errorf("%w; see \"%s --help\"", err, command.FullName())
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
