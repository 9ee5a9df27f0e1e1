package main

import (
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/recovery/check"
)

// unknownTotal makes a bar a spinner with a count.
const unknownTotal = -1

// progressBars shows one stage after another on a terminal, and nothing on any other output. It ignores errors: totals are
// estimates, and a closed terminal must not stop the work.
type progressBars struct {
	terminal *os.File
	current  *progressbar.ProgressBar
}

func newProgressBars(command *cli.Command) *progressBars {
	return &progressBars{terminal: terminalOf(command.Root().ErrWriter)}
}

// progressBeside is for a command that streams to out. It shows bars only if out is a file, and so cannot share their screen.
func progressBeside(command *cli.Command, out io.Writer) *progressBars {
	if file, _ := regularFileOf(out); file == nil {
		return &progressBars{}
	}
	return newProgressBars(command)
}

// start begins a stage that counts the bytes written to the result.
func (b *progressBars) start(stage string, bytes int64) io.Writer {
	b.begin(stage, bytes, progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true))
	return b
}

func (b *progressBars) startMessages(stage string, count int64) {
	b.begin(stage, count, progressbar.OptionShowIts(), progressbar.OptionSetItsString("messages"))
}

func (b *progressBars) begin(stage string, total int64, units ...progressbar.Option) {
	if b.clear(); b.terminal == nil {
		return
	}
	if total <= 0 {
		total = unknownTotal
	}
	b.current = progressbar.NewOptions64(total, append(units, progressbar.OptionSetWriter(b.terminal), progressbar.OptionSetDescription(stage),
		progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionClearOnFinish(), progressbar.OptionSetWidth(20))...)
}

func (b *progressBars) Write(p []byte) (int, error) {
	b.add(len(p))
	return len(p), nil
}

func (b *progressBars) add(n int) {
	if b.current != nil {
		_ = b.current.Add(n)
	}
}

func (b *progressBars) set(done int64) {
	if b.current != nil {
		_ = b.current.Set64(done)
	}
}

// hide wipes the bar until its next change, so that a line can be printed in its place.
func (b *progressBars) hide() {
	if b.current != nil {
		_ = b.current.Clear()
	}
}

func (b *progressBars) clear() {
	if b.current != nil {
		_ = b.current.Finish()
	}
}

// verifying shows the progress of a check.
func verifying(bars *progressBars) check.Progress {
	return func(done, total int64) {
		if bars.current == nil || bars.current.IsFinished() {
			bars.start("verifying", total)
		}
		bars.set(done)
	}
}
