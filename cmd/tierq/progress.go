package main

import (
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/urfave/cli/v3"
	"golang.org/x/term"
)

// byteBars shows one stage after another on a terminal, and nothing anywhere else.
type byteBars struct {
	terminal *os.File
	current  *progressbar.ProgressBar
}

func newByteBars(command *cli.Command) *byteBars {
	if file, ok := command.Root().ErrWriter.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return &byteBars{terminal: file}
	}
	return &byteBars{}
}

func (b *byteBars) start(stage string, bytes int64) io.Writer {
	b.clear()
	if b.terminal == nil {
		return io.Discard
	}
	b.current = progressbar.NewOptions64(bytes, progressbar.OptionSetWriter(b.terminal), progressbar.OptionSetDescription(stage),
		progressbar.OptionShowBytes(true), progressbar.OptionShowCount(), progressbar.OptionUseIECUnits(true),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(), progressbar.OptionSetWidth(20))
	return b
}

// Write never fails: the total is an estimate, and a terminal that has gone must not stop the work.
func (b *byteBars) Write(p []byte) (int, error) {
	_ = b.current.Add(len(p))
	return len(p), nil
}

func (b *byteBars) clear() {
	if b.current != nil {
		_ = b.current.Finish()
	}
}
