package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/klauspost/compress/gzip"
	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/server/config"
)

func exportCommand() *cli.Command {
	return &cli.Command{
		Name: "export", Usage: "write stored messages from all tiers as JSON Lines, oldest first, and change nothing", ArgsUsage: "QUEUE",
		DisableSliceFlagSeparator: true,
		Flags: filterFlags(
			textFlag("output", "write this `FILE`, which appears only once it is complete; a name that ends in .gz is compressed", "o"), yesFlag(),
			dryRunFlag(),
		),
		Action: remoteUntimed(export),
	}
}

func export(ctx context.Context, command *cli.Command, c *client.Client) error {
	r := &flagReader{Command: command}
	filter := r.filter()
	if r.err != nil {
		return r.err
	}
	if command.Bool("dry-run") {
		_, err := action{kind: "export", describe: func(count string) string { return "export " + count }}.announce(ctx, command, c, &filter)
		return err
	}
	var lines lineCounter
	write := func(to io.Writer, bars *progressBars) error {
		defer bars.clear()
		return sourceOf(command, c).Export(ctx, filter, io.MultiWriter(to, &lines, bars.start("exporting", unknownTotal)))
	}
	path, err := config.ParsePath(command.String("output"))
	if err != nil {
		return usageError(command, fmt.Errorf("--output: %w", err))
	}
	if path == "" || path == "-" {
		err := write(jsonOutput(command), progressBeside(command, command.Root().Writer))
		if err != nil && lines > 0 {
			err = fmt.Errorf("%w\nThe export is incomplete: it stopped after %s", explain(err), showMessages(int64(lines)))
		}
		return err
	}
	if info, err := os.Lstat(path); err == nil {
		if !info.Mode().IsRegular() {
			return badInput(fmt.Errorf("--output: %s is not a regular file; name one, or redirect standard output", path))
		}
		if err := confirm(ctx, command, "replace "+path); err != nil {
			return err
		}
	}
	if err := writeAtomically(path, func(to io.Writer) error { return write(to, newProgressBars(command)) }); err != nil {
		return fmt.Errorf("%s was not written: %w", path, err)
	}
	return show(command, map[string]int64{"exported": int64(lines)}, sentence("exported", showMessages(int64(lines)), "to", path))
}

// writeAtomically leaves either a complete file at path, or no change.
func writeAtomically(path string, write func(io.Writer) error) error {
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o600))
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // the error that led here matters more
	if namesGzip(path) {
		zipped := gzip.NewWriter(file)
		if err = write(zipped); err == nil {
			err = zipped.Close()
		}
	} else {
		err = write(file)
	}
	if err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

func namesGzip(path string) bool { return strings.EqualFold(filepath.Ext(path), ".gz") }

type lineCounter int64

func (c *lineCounter) Write(p []byte) (int, error) {
	*c += lineCounter(bytes.Count(p, []byte{'\n'}))
	return len(p), nil
}
