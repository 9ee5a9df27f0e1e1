// Command tierq is the message queue server and its command-line client. Each subcommand, or group of them, has its own file.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v3"
)

// version is set by release builds, with -ldflags "-X main.version=...".
var version string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills at once
	root := rootCommand()
	if err := root.Run(ctx, os.Args); err != nil {
		tell(root, "tierq: "+err.Error())
		os.Exit(exitStatus(err))
	}
}

func rootCommand() *cli.Command {
	root := &cli.Command{
		Name:    "tierq",
		Usage:   "a message queue that keeps fresh messages in Redis, older ones in RocksDB and the oldest in gzip files",
		Version: buildVersion(),
		Commands: slices.Concat(
			inCategory("Messages", sendCommand(), publishCommand(), receiveCommand(),
				getCommand(), browseCommand(), searchCommand(), exportCommand(), importCommand(), deleteCommand(), eraseCommand()),
			inCategory("Queues", queuesCommand(), schedulesCommand(), groupsCommand(), resumeCommand(), statsCommand(), archiveCommand(),
				moveCommand(), redriveCommand(), replayCommand(), jobsCommand()),
			inCategory("Topics", topicsCommand(), subscribeCommand()),
			inCategory("Definitions", applyCommand(), definitionsCommand()),
			inCategory("Server", serveCommand(), clusterCommand(), keysCommand(), tenantsCommand(), encryptionCommand(),
				backupCommand(), restoreCommand(), checkCommand(), repairCommand(), convertRedisCommand(), versionCommand()),
		),
		EnableShellCompletion: true,
		ConfigureShellCompletionCommand: func(command *cli.Command) {
			command.Hidden, command.Usage = false, "print a completion script for a shell"
			for _, shell := range command.Commands {
				shell.Before = func(ctx context.Context, shell *cli.Command) (context.Context, error) {
					return ctx, checkArguments(shell)
				}
			}
		},
		Before: func(ctx context.Context, _ *cli.Command) (context.Context, error) {
			syscall.Umask(0o077) // RocksDB's files hold secrets, and it has no setting for their mode
			return ctx, nil
		},
		Action: func(_ context.Context, command *cli.Command) error {
			if command.Args().Present() {
				return usageError(command, fmt.Errorf("unknown command %q", command.Args().First()))
			}
			return cli.ShowRootCommandHelp(command)
		},
	}
	applyConventions(root)
	return root
}

func inCategory(category string, commands ...*cli.Command) []*cli.Command {
	for _, command := range commands {
		command.Category = category
	}
	return commands
}

// applyConventions gives a command and its subcommands the behaviour that all share.
func applyConventions(command *cli.Command) {
	// Print only the error: the full help would push it off the screen.
	command.OnUsageError = func(_ context.Context, command *cli.Command, err error, _ bool) error {
		return usageError(command, err)
	}
	for _, flag := range command.Flags { // refuse repeats, or the last value would silently win
		switch flag := flag.(type) {
		case *cli.StringFlag:
			flag.OnlyOnce = true
		case *cli.BoolFlag:
			flag.Validator = sameEachTime()
		}
	}
	if command.Action == nil { // it only has subcommands
		command.Action = func(_ context.Context, command *cli.Command) error {
			if err := checkArguments(command); err != nil {
				return err
			}
			return cli.ShowSubcommandHelp(command)
		}
	}
	command.HideHelpCommand = command.ArgsUsage != "" // a queue or a message may be called "help"
	if command.HideHelpCommand {
		// The library would take QUEUE in "receive QUEUE --help" for a help topic.
		command.CommandNotFound = func(ctx context.Context, command *cli.Command, _ string) {
			_ = cli.ShowCommandHelp(ctx, command.Lineage()[1], command.Name)
		}
	}
	if strings.HasPrefix(strings.TrimPrefix(command.ArgsUsage, "["), "QUEUE") {
		command.ShellComplete = completeSource
	} else if strings.HasPrefix(command.ArgsUsage, "TOPIC") {
		command.ShellComplete = completeWith(topicNames)
	}
	for _, subcommand := range command.Commands {
		applyConventions(subcommand)
	}
}

// sameEachTime lets a switch be repeated, but not be both on and off.
func sameEachTime() func(bool) error {
	var earlier *bool
	return func(value bool) error {
		if earlier != nil && *earlier != value {
			return errors.New("can't duplicate this flag with another value")
		}
		earlier = &value
		return nil
	}
}

func usageError(command *cli.Command, err error) error {
	return badInput(fmt.Errorf("%w; see \"%s --help\"", err, command.FullName()))
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
