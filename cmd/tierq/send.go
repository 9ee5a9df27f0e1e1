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
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/timespec"
)

func sendCommand() *cli.Command {
	return sendingCommand("send", "QUEUE", func(c *client.Client, name string) destination {
		q := c.Queue(name)
		return destination{done: "sent", sendOnce: q.Submit, settings: func(ctx context.Context) (client.Settings, error) {
			info, err := q.Info(ctx)
			return info.Settings, err
		}}
	})
}

func publishCommand() *cli.Command {
	return sendingCommand("publish", "TOPIC", func(c *client.Client, name string) destination {
		topic := c.Topic(name)
		return destination{done: "published", sendOnce: topic.Submit, settings: func(ctx context.Context) (client.Settings, error) {
			info, err := topic.Info(ctx)
			return info.Settings, err
		}}
	})
}

func sendingCommand(verb, argument string, find func(c *client.Client, name string) destination) *cli.Command {
	return &cli.Command{
		Name: verb, Usage: verb + " arguments, or each line of a file or of standard input, in order", ArgsUsage: argument + " [MESSAGE...]",
		Description: "Blank lines are skipped. After a failure it says which lines are confirmed, and how to resume.",
		Flags: queueFlags(append(messageFlags(),
			&cli.StringFlag{Name: "file", Aliases: []string{"f"}, Usage: "read this `FILE` instead of standard input; a name that ends in .gz is decompressed", Validator: localPath},
			textFlag("format", "the input's `FORMAT`: text, jsonl (as export and receive --json write), raw (any bytes, ended by LF), "+
				"csv (a JSON object of each row), sqs (as aws sqs receive-message prints) or whole (one message) (default: text)"),
			textFlag("delimiter", "with --format csv, the `CHARACTER` between columns, or tab (default: the one in the header)"),
			boolFlag("finished", "with --format jsonl, also send stored messages that were acknowledged or have expired"),
			textFlag("deliver-at", "deliver only from this `TIME` on, such as 2027-01-15T08:00:00+01:00"),
			textFlag("traceparent", "carry this W3C trace `CONTEXT` to the consumer"),
			textFlag("dedup-id", "store a single message only if this `ID` is new to the "+strings.ToLower(argument)),
			textFlag("resume", "start at this `LINE`, or where a failed send said"),
			boolFlag("ids", "print the id of each message as it is confirmed"),
		)...),
		DisableSliceFlagSeparator: true,
		Action: remoteUntimed(func(ctx context.Context, command *cli.Command, c *client.Client) error {
			return send(ctx, command, c, find(c, command.Args().First()))
		}),
	}
}

// messageFlags are those of messageDefaults that a schedule's message takes too.
func messageFlags() []cli.Flag {
	return []cli.Flag{
		textFlag("group", "put the messages in the group with this `NAME`"),
		&cli.StringSliceFlag{Name: "attribute", Aliases: []string{"a"}, Usage: "add an attribute, given as `NAME=VALUE`"},
		textFlag("delay", "deliver only after this `DURATION`"),
		textFlag("priority", "deliver ahead of messages with a lower `NUMBER`, from 0 to 9 (default: 0)"),
		textFlag("ttl", "drop a message that is still there after this `DURATION`"),
	}
}

type sendReport struct {
	Sent       int64  `json:"sent"`
	Duplicates int64  `json:"duplicates,omitempty"` // not stored, since they had been before
	LeftOut    int64  `json:"left_out,omitempty"`   // finished messages
	Resume     string `json:"resume,omitempty"`     // after a failure
}

func send(ctx context.Context, command *cli.Command, c *client.Client, to destination) error {
	signal.Ignore(syscall.SIGPIPE) // if the reader of --ids goes away, still report what was stored
	r := &flagReader{Command: command}
	arguments := r.messageArguments()
	format, options := r.inputFormat()
	s := &sender{
		to: to, defaults: r.messageDefaults(), sendsFinished: r.Bool("finished"),
		next: valueOr(r, "resume", parseResumePoint, resumePoint{first: 1}), unit: "line",
	}
	if options.first = s.next.first; r.err != nil {
		return r.err
	}
	in, err := openInput(command)
	if err != nil {
		return err
	}
	defer in.Close()
	if err = checkConnection(ctx, c); err == nil && len(arguments) == 0 && !r.IsSet("format") {
		err = checkFormatAhead(ctx, in, options)
	}
	if err != nil {
		return fmt.Errorf("%w\nNothing was sent", explain(err))
	}
	input, bars := format(in, options), &progressBars{}
	switch _, size := regularFileOf(in); {
	case len(arguments) > 0:
		input = argumentEntries(arguments, s.next.first)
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
	return reportSend(command, s, err)
}

// checkFormatAhead reads a whole file before sending, so that nothing is sent if a late line shows that it needs a --format. A
// pipe can be read only once, so a send from a pipe stops at that line instead.
func checkFormatAhead(ctx context.Context, in io.Reader, options inputOptions) error {
	file, size := regularFileOf(in)
	if file == nil {
		return nil
	}
	at, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	for e, err := range defaultFormat(io.NewSectionReader(file, at, size-at), options) {
		if errors.Is(err, errFormatUnclear) {
			return fmt.Errorf("line %d: %w", e.line, err)
		} else if ctx.Err() != nil {
			return errInterrupted
		}
	}
	return nil
}

func reportSend(command *cli.Command, s *sender, err error) error {
	report := sendReport{Sent: s.sent - s.duplicates, Duplicates: s.duplicates, LeftOut: s.leftOut}
	if s.duplicates > 0 && !command.Bool("json") {
		tell(command, "tierq: left out "+showMessages(s.duplicates)+" that had been stored before")
	}
	if s.leftOut > 0 && !command.Bool("json") {
		tell(command, "tierq: left out "+showMessages(s.leftOut)+" as acknowledged or expired; --finished sends those too")
	}
	switch {
	case err == nil && command.Bool("ids"):
		return nil
	case err == nil:
		return show(command, report, sentence(s.to.done, showMessages(report.Sent), "to", command.Args().First()))
	}
	if err = explain(err); s.badLine > 0 {
		err = fmt.Errorf("%s %d: %w", s.unit, s.badLine, err)
	}
	cannotResume := errors.Is(err, errFormatUnclear) || exitStatus(err) == exitBadInput && s.badLine == 0
	if cannotResume && s.sent == 0 && (s.next.last == 0 || errors.Is(err, errResumeTooLate)) {
		return fmt.Errorf("%w\nNothing was sent", err)
	}
	report.Resume = s.next.String()
	_ = show(command, report) // only with --json; the error says the same
	return fmt.Errorf("%w\n%s", err, s.outcome())
}

// outcome says what a failed send has stored, and how to go on.
func (s *sender) outcome() string {
	unit := s.unit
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
		lines = append(lines, fmt.Sprintf("Unknown: %s. Resume within the dedup window, and no message is stored twice.", span(p.first, p.last)))
	}
	lines = append(lines, fmt.Sprintf("Not sent: %s %d onwards.", unit, max(p.first, p.last+1)))
	if s.badLine > 0 {
		return strings.Join(append(lines, fmt.Sprintf("Mend that %s and repeat the command with --resume %d, or leave it out with --resume %d", unit, p.first, p.first+1)), "\n")
	}
	return strings.Join(append(lines, "To go on, repeat the command on the same input with --resume "+p.String()), "\n")
}

func (r *flagReader) formatName() string {
	return valueOr(r, "format", oneOf(slices.Sorted(maps.Keys(inputFormats))...), "")
}

func (r *flagReader) inputFormat() (inputFormat, inputOptions) {
	name, options := r.formatName(), inputOptions{delimiter: '\t'}
	if r.String("delimiter") != "\t" { // valueOr would trim it
		options.delimiter = valueOr(r, "delimiter", parseDelimiter, 0)
	}
	if r.IsSet("delimiter") && name != "csv" {
		r.fail(errors.New("--delimiter needs --format csv"))
	}
	if format, named := inputFormats[name]; named {
		return format, options
	}
	return defaultFormat, options
}

func (r *flagReader) messageArguments() []string {
	arguments := r.Args().Tail()
	if !slices.Contains(r.Root().Args().Slice(), "--") {
		if slices.Equal(arguments, []string{"-"}) {
			arguments = nil
		}
		// After a word such as -5, the parser treats everything as an argument, even flags.
		if i := slices.IndexFunc(arguments, func(a string) bool { return strings.HasPrefix(a, "-") }); i >= 0 {
			r.fail(fmt.Errorf("to send %.24q, give the flags first, then --, then the messages", arguments[i]))
		}
	}
	if len(arguments) > 0 && (r.IsSet("file") || r.IsSet("format")) {
		r.fail(errors.New("give either messages as arguments, or --file and --format"))
	}
	if len(arguments) != 1 && r.IsSet("dedup-id") && r.formatName() != "whole" {
		r.fail(errors.New("--dedup-id needs exactly one MESSAGE, or --format whole; with --format jsonl, each line can have a dedup_id"))
	}
	return arguments
}

func (r *flagReader) messageDefaults() client.Outgoing {
	m := client.Outgoing{
		Group: r.String("group"), DedupID: r.String("dedup-id"),
		Delay: optional(r, "delay", timespec.ParseDuration), TTL: valueOr(r, "ttl", timespec.ParseDuration, 0),
		DeliverAt: valueOr(r, "deliver-at", parseDeliverAt, time.Time{}), Priority: valueOr(r, "priority", parsePriority, 0),
		Traceparent: valueOr(r, "traceparent", parseTraceparent, ""),
	}
	if r.IsSet("delay") && r.IsSet("deliver-at") {
		r.fail(errors.New("give either --delay or --deliver-at"))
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
