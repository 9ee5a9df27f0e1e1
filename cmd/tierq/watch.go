package main

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v3"
	"golang.org/x/term"

	"github.com/tierq/tierq/internal/await"
)

// A view is one look at the server, which --watch takes again and again.
type view interface {
	show(*cli.Command) error
	tables() [][][]string
}

func watchFlag() cli.Flag { return boolFlag("watch", "keep showing fresh figures, until Ctrl-C", "w") }

func intervalFlag() cli.Flag {
	return textFlag("interval", "with --watch, refresh after this `DURATION` (default: 2s)")
}

func showOrWatch(ctx context.Context, command *cli.Command, look func() (view, error)) error {
	r := &flagReader{Command: command}
	interval := valueOr(r, "interval", parsePositiveDuration, 2*time.Second)
	if r.err != nil {
		return r.err
	}
	first, err := look()
	switch {
	case err != nil:
		return err
	case command.Bool("watch"):
		return watchView(ctx, command, first, interval, look)
	}
	return first.show(command)
}

// watchView outlasts a restart of the server. It redraws a terminal, and appends anywhere else.
func watchView(ctx context.Context, command *cli.Command, shown view, interval time.Duration, look func() (view, error)) error {
	screen := terminalOf(command.Root().Writer)
	for unavailable := error(nil); ; {
		var err error
		switch {
		case screen != nil && !command.Bool("json"):
			err = redraw(screen, shown, unavailable)
		case unavailable != nil:
			tell(command, "tierq: "+unavailable.Error())
		case command.Bool("json"):
			err = shown.show(command)
		default:
			err = show(command, shown, append(shown.tables(), sentence("--", showInstant(time.Now())))...)
		}
		if err != nil || !await.Pause(ctx, interval, nil) {
			return err
		}
		fresh, err := look()
		switch err = explain(err); {
		case err == nil:
			shown, unavailable = fresh, nil
		case errors.Is(err, errInterrupted):
			return nil
		case exitStatus(err) == exitUnavailable:
			unavailable = err
		default:
			return err
		}
	}
}

func redraw(screen *os.File, shown view, unavailable error) error {
	const home, clearLine, clearBelow, noWrap, wrap = "\x1b[H", "\x1b[K", "\x1b[J", "\x1b[?7l", "\x1b[?7h"
	title := time.Now().UTC().Format(time.RFC3339) + "  Ctrl-C ends"
	if unavailable != nil {
		title = "OUT OF DATE: " + unavailable.Error()
	}
	lines := strings.Split(layOut(append([][][]string{sentence(title)}, shown.tables()...)...), "\n")
	if _, height, err := term.GetSize(int(screen.Fd())); err == nil && height > 1 && len(lines) > height {
		lines = append(lines[:height-1], "")
	}
	_, err := screen.WriteString(home + noWrap + strings.Join(lines, clearLine+"\n") + clearBelow + wrap)
	return err
}
