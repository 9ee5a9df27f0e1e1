package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/wire"
)

const (
	browseLimit = 50
	// previewLength is how many characters of a body or an error a list shows.
	previewLength = 60

	noMatches = "No messages match. Acknowledged ones are kept only if the queue or topic has a --history."
)

func getCommand() *cli.Command {
	return &cli.Command{
		Name: "get", Usage: "look one message up, without leasing it", ArgsUsage: "QUEUE ID",
		Flags:  queueFlags(boolFlag("raw", "write only the body, byte for byte"), topicFlag()),
		Action: remote(getMessage),
	}
}

func getMessage(ctx context.Context, command *cli.Command, c *client.Client) error {
	m, err := sourceOf(command, c).Message(ctx, command.Args().Get(1))
	switch out := command.Root().Writer; {
	case err != nil:
		return err
	case !command.Bool("raw") || command.Bool("json"):
		return showReply(command, toWire(m), messageFields(m), storyFields(m))
	case terminalOf(out) != nil:
		return show(command, m, sentence(string(m.Body)))
	default:
		_, err = out.Write(m.Body)
		return err
	}
}

func messageFields(m client.Found) [][]string {
	rows := [][]string{{"id", m.ID}, {"state", m.State}, {"tier", m.Tier}, {"sent", showInstant(m.SentAt)}, {"receives", strconv.Itoa(m.ReceiveCount)}}
	add := func(name, value string) {
		if value != "" {
			rows = append(rows, []string{name, value})
		}
	}
	add("queue", m.Queue)
	if !m.DueAt.IsZero() {
		add("due", showInstant(m.DueAt))
	}
	if !m.ExpiresAt.IsZero() {
		add("expires", showInstant(m.ExpiresAt))
	}
	if m.Priority > 0 {
		add("priority", strconv.Itoa(m.Priority))
	}
	add("traceparent", m.Traceparent)
	add("tracestate", m.Tracestate)
	add("group", m.Group)
	add("dedup id", m.DedupID)
	add("last error", lastError(m))
	if o := m.Origin; o != nil {
		add("came from", fmt.Sprintf("%s; receives there: %d", o.Queue, o.ReceiveCount))
	}
	for _, a := range m.Attributes {
		add("attribute", a.Name+"="+a.Value)
	}
	return append(rows, []string{"body", string(m.Body)})
}

func showState(m client.Found) string {
	if m.DueAt.IsZero() {
		return m.State
	}
	return m.State + " until " + showInstant(m.DueAt)
}

// lastError is the error of the latest nack or, for a dead letter, the error that moved it to this queue.
func lastError(m client.Found) string { return cmp.Or(m.LastError, valueOf(m.Origin).Error) }

// toWire converts a message to the API's form, which --json prints.
func toWire(m client.Found) *wire.Message {
	instant := func(t time.Time) wire.Time {
		if t.IsZero() {
			return 0
		}
		return wire.Time(t.UnixMilli())
	}
	return &wire.Message{
		ID: m.ID, Body: wire.JSON{}.Body(m.Body, new(string)), Attributes: m.Attributes, Group: m.Group, DedupID: m.DedupID,
		SentAt: instant(m.SentAt), ExpiresAt: instant(m.ExpiresAt), FirstReceivedAt: instant(m.FirstReceivedAt),
		ReceiveCount: m.ReceiveCount, Origin: m.Origin, Queue: m.Queue,
		Priority: m.Priority, Traceparent: m.Traceparent, Tracestate: m.Tracestate,
		Tier: m.Tier, State: m.State, DueAt: instant(m.DueAt), LastError: m.LastError, Story: m.Story,
	}
}

func deleteMessage(ctx context.Context, command *cli.Command, c *client.Client) error {
	name, id := command.Args().First(), command.Args().Get(1)
	if err := confirm(ctx, command, "delete message "+id+" from "+name); err != nil {
		return err
	}
	if err := c.Queue(name).DeleteMessage(ctx, id); err != nil {
		return err
	}
	return showDone(command, "deleted", id)
}

func browseCommand() *cli.Command {
	return &cli.Command{
		Name: "browse", Usage: "list stored messages, newest first, and change nothing", ArgsUsage: "QUEUE",
		DisableSliceFlagSeparator: true,
		Flags: filterFlags(
			boolFlag("oldest", "start with the oldest"),
			textFlag("limit", fmt.Sprintf("show this `NUMBER` of messages, up to %d (default: %d)", client.MaxBatch, browseLimit), "n"),
			textFlag("cursor", "go on from the `CURSOR` that the same command printed"),
		),
		Action: remoteUntimed(browse),
	}
}

type browsedPage struct {
	Messages []*wire.Message `json:"messages"`
	Cursor   string          `json:"cursor,omitzero"`
}

func browse(ctx context.Context, command *cli.Command, c *client.Client) error {
	r := &flagReader{Command: command}
	options := client.BrowseOptions{Filter: r.filter(), Oldest: r.Bool("oldest"), Limit: valueOr(r, "limit", parseCount, browseLimit), Cursor: r.String("cursor")}
	if options.Limit < 1 || options.Limit > client.MaxBatch {
		r.fail(fmt.Errorf(`--limit must be 1 to %d; "tierq export" has no limit`, client.MaxBatch))
	}
	if r.err != nil {
		return r.err
	}
	var page browsedPage
	rows := [][]string{{"ID", "SENT", "STATE", "TIER", "RECEIVES", "GROUP", "LAST ERROR", "BODY"}}
	for more := true; more; more = options.Limit > 0 && page.Cursor != "" { // the server may end a page early
		messages, cursor, err := sourceOf(command, c).Browse(ctx, options)
		if err != nil {
			return err
		}
		for _, m := range messages {
			if command.Bool("json") {
				page.Messages = append(page.Messages, toWire(m))
			}
			rows = append(rows, []string{
				m.ID, showInstant(m.SentAt), showState(m), m.Tier, strconv.Itoa(m.ReceiveCount),
				orDash(preview(m.Group)), orDash(preview(lastError(m))), preview(m.Body),
			})
		}
		page.Cursor, options.Cursor, options.Limit = cursor, cursor, options.Limit-len(messages)
	}
	if len(rows) == 1 {
		rows = sentence(noMatches)
	}
	err := showReply(command, page, rows)
	if page.Cursor != "" && !command.Bool("json") {
		tell(command, "For more, add --cursor "+page.Cursor)
	}
	return err
}

func preview[T string | []byte](text T) string {
	short := fmt.Sprintf("%.*s", previewLength, text)
	if len(short) < len(text) {
		return short + "…"
	}
	return short
}
