package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/klauspost/compress/gzip"
	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/config"
)

func sendCommand() *cli.Command {
	return &cli.Command{
		Name: "send", Usage: "send arguments, or each line of a file or of standard input, in order", ArgsUsage: "QUEUE [MESSAGE...]",
		Description: "Blank lines are skipped. After a failure it says which lines are confirmed, and how to resume.",
		Flags: queueFlags(
			&cli.StringFlag{Name: "file", Aliases: []string{"f"}, Usage: "read this `FILE` instead of standard input; a name that ends in .gz is decompressed", Validator: notBlank},
			textFlag("format", "the lines' `FORMAT`: text, jsonl (as export and receive --json write) or raw (any bytes, ended by LF) (default: text)"),
			textFlag("group", "put the messages in the group with this `NAME`"),
			&cli.StringSliceFlag{Name: "attribute", Aliases: []string{"a"}, Usage: "add an attribute, given as `NAME=VALUE`"},
			textFlag("delay", "deliver only after this `DURATION`"),
			textFlag("ttl", "drop a message that is still there after this `DURATION`"),
			textFlag("dedup-id", "store a single MESSAGE only if this `ID` is new to the queue"),
			textFlag("resume", "start at this `LINE`, or where a failed send said"),
			boolFlag("ids", "print the id of each message as it is confirmed"),
		),
		DisableSliceFlagSeparator: true,
		Action:                    remoteUntimed(send),
	}
}

type sendReport struct {
	Sent   int64  `json:"sent"`
	Resume string `json:"resume,omitempty"` // after a failure
}

func send(ctx context.Context, command *cli.Command, c *client.Client) error {
	signal.Ignore(syscall.SIGPIPE) // dying of --ids would leave it unsaid what was stored
	r := &flagReader{Command: command}
	arguments := r.messageArguments()
	format := r.inputFormat()
	s := &sender{queue: c.Queue(command.Args().First()), defaults: r.messageDefaults(), next: valueOr(r, "resume", parseResumePoint, resumePoint{first: 1})}
	if r.err != nil {
		return r.err
	}
	in, err := openInput(command)
	if err != nil {
		return err
	}
	defer in.Close()
	if err := reach(ctx, c); err != nil {
		return fmt.Errorf("%w\nNothing was sent", explain(err))
	}
	input, unit, bars := format.read(in, s.next.first), "line", &progressBars{}
	switch _, size := regularFileOf(in); {
	case len(arguments) > 0:
		input, unit = argumentEntries(arguments, s.next.first), "argument"
	case terminalOf(in) != nil:
		tell(command, "Type a message a line. Ctrl-D ends.")
	case !command.Bool("ids"):
		bars = newProgressBars(command)
		bars.start("sending", size)
	}
	s.confirmed = func(batch []entry, ids []string) error {
		bars.add(sizeOf(batch))
		return showIDs(command, batch, ids)
	}
	err = s.send(ctx, input)
	bars.clear()
	return reportSend(command, s, unit, err)
}

func reportSend(command *cli.Command, s *sender, unit string, err error) error {
	switch {
	case err == nil && command.Bool("ids"):
		return nil
	case err == nil:
		return show(command, sendReport{Sent: s.sent}, sentence("sent", showMessages(s.sent), "to", command.Args().First()))
	case errors.Is(err, errFormatUnclear):
		return fmt.Errorf("%w\nNothing was sent", err)
	}
	_ = show(command, sendReport{Sent: s.sent, Resume: s.next.String()}) // only with --json; the error says the same
	if err = explain(err); s.badLine > 0 {
		err = fmt.Errorf("%s %d: %w", unit, s.badLine, err)
	}
	return fmt.Errorf("%w\n%s", err, s.outcome(unit))
}

// outcome says what a failed send has stored, and how to go on.
func (s *sender) outcome(unit string) string {
	span := func(first, last int) string {
		if first == last {
			return fmt.Sprintf("%s %d", unit, first)
		}
		return fmt.Sprintf("%ss %d to %d", unit, first, last)
	}
	p, lines := s.next, []string{"Confirmed: nothing."}
	if s.sent > 0 {
		lines[0] = fmt.Sprintf("Confirmed: %s (%s).", span(s.first, p.first-1), showMessages(s.sent))
	}
	if p.last > 0 {
		lines = append(lines, fmt.Sprintf("Unknown: %s. Resuming within the queue's dedup window stores no message twice.", span(p.first, p.last)))
	}
	lines = append(lines, fmt.Sprintf("Not sent: %s %d onwards.", unit, max(p.first, p.last+1)))
	if s.badLine > 0 {
		return strings.Join(append(lines, fmt.Sprintf("Mend that %s and repeat the command with --resume %d, or leave it out with --resume %d", unit, p.first, p.first+1)), "\n")
	}
	return strings.Join(append(lines, "To go on, repeat the command on the same input with --resume "+p.String()), "\n")
}

func (r *flagReader) inputFormat() inputFormat {
	format := inputFormats[valueOr(r, "format", oneOf(slices.Sorted(maps.Keys(inputFormats))...), "text")]
	format.assumed = !r.IsSet("format")
	return format
}

func (r *flagReader) messageArguments() []string {
	arguments := r.Args().Tail()
	if !slices.Contains(r.Root().Args().Slice(), "--") {
		if slices.Equal(arguments, []string{"-"}) {
			arguments = nil
		}
		// The parser takes all that follows a word such as -5 for arguments, even flags.
		if i := slices.IndexFunc(arguments, func(a string) bool { return strings.HasPrefix(a, "-") }); i >= 0 {
			r.fail(fmt.Errorf("to send %.24q, give the flags first, then --, then the messages", arguments[i]))
		}
	}
	if len(arguments) > 0 && (r.IsSet("file") || r.IsSet("format")) {
		r.fail(errors.New("give either messages as arguments, or --file and --format"))
	}
	if len(arguments) != 1 && r.IsSet("dedup-id") {
		r.fail(errors.New("--dedup-id needs exactly one MESSAGE; with --format jsonl, each line can have a dedup_id"))
	}
	return arguments
}

func (r *flagReader) messageDefaults() client.Outgoing {
	m := client.Outgoing{
		Group: r.String("group"), DedupID: r.String("dedup-id"),
		Delay: optional(r, "delay", config.ParseDuration), TTL: valueOr(r, "ttl", config.ParseDuration, 0),
	}
	attributes := r.pairs("attribute")
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		m.Attributes = append(m.Attributes, client.Attribute{Name: name, Value: attributes[name]})
	}
	return m
}

func openInput(command *cli.Command) (io.ReadCloser, error) {
	if path := command.String("file"); path != "" && path != "-" {
		file, err := openFile(path)
		if err != nil {
			return nil, badInput(fmt.Errorf("--file: %w", err))
		}
		return file, nil
	}
	if stdin, ok := command.Root().Reader.(io.ReadCloser); ok {
		return stdin, nil
	}
	return io.NopCloser(command.Root().Reader), nil
}

func openFile(path string) (io.ReadCloser, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a folder", path)
	}
	file, err := os.Open(path)
	if err != nil || !namesGzip(path) {
		return file, err
	}
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s is not a gzip file: %w", path, err), file.Close())
	}
	return struct {
		io.Reader
		io.Closer
	}{unzipped, file}, nil
}

func showIDs(command *cli.Command, batch []entry, ids []string) error {
	if !command.Bool("ids") {
		return nil
	}
	var text []byte
	for i, id := range ids {
		if command.Bool("json") {
			text = fmt.Appendf(text, "{\"line\":%d,\"id\":%q}\n", batch[i].line, id)
		} else {
			text = append(append(text, printable(id)...), '\n')
		}
	}
	_, err := command.Root().Writer.Write(text)
	return err
}
