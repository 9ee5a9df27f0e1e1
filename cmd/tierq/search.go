package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
)

func searchCommand() *cli.Command {
	return &cli.Command{
		Name: "search", Usage: "find messages by their text or attributes in all tiers, newest first, and change nothing", ArgsUsage: "QUEUE [TEXT]",
		DisableSliceFlagSeparator: true,
		Flags: filterFlags(
			boolFlag("oldest", "start with the oldest"),
			textFlag("limit", "stop at this `NUMBER` of messages", "n"),
			textFlag("cursor", "go on from the `CURSOR` that the same command printed"),
		),
		Action: remoteUntimed(search),
	}
}

func search(ctx context.Context, command *cli.Command, c *client.Client) error {
	r := &flagReader{Command: command}
	s := searcher{command: command, bars: newProgressBars(command), limit: valueOr(r, "limit", parseCount, 0)}
	s.options = client.BrowseOptions{Filter: r.filter(), Oldest: r.Bool("oldest"), Cursor: r.String("cursor")}
	unmatched := s.options.Match == nil
	s.options.Match = cmp.Or(s.options.Match, new(client.Match))
	switch given := command.Args().Len() > 1; {
	case given && r.IsSet("contains"):
		r.fail(errors.New("give either TEXT or --contains, not both"))
	case given && command.Args().Get(1) == "":
		r.fail(errors.New("TEXT is empty"))
	case given:
		s.options.Match.Contains = command.Args().Get(1)
	case unmatched:
		r.fail(errors.New(`give a TEXT, an --attribute or an --id to look for; "tierq browse" lists everything`))
	}
	if r.err != nil {
		return r.err
	}
	err := s.run(ctx, sourceOf(command, c))
	s.bars.clear()
	switch {
	case s.options.Cursor != "" && s.progress.Total > 0:
		tell(command, fmt.Sprintf("Found %s in %s of %s. To go on, add --cursor %s",
			humanize.Comma(s.found), humanize.Comma(s.progress.Scanned), showMessages(s.progress.Total), s.options.Cursor))
	case err == nil && s.found == 0:
		return statusError{fmt.Errorf("no match in %s; acknowledged ones are kept only with a --history", showMessages(s.progress.Total)), exitNotFound}
	case err == nil:
		tell(command, fmt.Sprintf("Found %s in %s.", humanize.Comma(s.found), showMessages(s.progress.Total)))
	}
	return err
}

// A searcher prints messages as they are found.
type searcher struct {
	command  *cli.Command
	bars     *progressBars
	options  client.BrowseOptions // its Cursor follows the search
	limit    int                  // zero: none
	found    int64
	progress client.Progress
}

func (s *searcher) run(ctx context.Context, from source) error {
	for more := true; more; more = s.options.Cursor != "" && (s.limit == 0 || s.found < int64(s.limit)) {
		if s.options.Limit = client.MaxBatch; s.limit > 0 {
			s.options.Limit = min(s.limit-int(s.found), client.MaxBatch)
		}
		for page, err := range from.Search(ctx, s.options) {
			if err == nil {
				err = s.show(page)
			}
			if err != nil {
				return err
			}
			if len(page.Messages) > 0 {
				break // the next page may need a lower limit
			}
		}
	}
	return nil
}

func (s *searcher) show(page client.Page) error {
	for _, m := range page.Messages {
		s.bars.hide()
		rows := append([][]string{{"id", m.ID}, {"state", showState(m) + ", " + m.Tier}}, storyFields(m)...)
		if err := showReply(s.command, toWire(m), append(rows, []string{"body", excerpt(string(m.Body), s.options.Match.Contains)}, nil)); err != nil {
			return err
		}
		s.found++
	}
	if s.bars.current == nil && page.Cursor != "" {
		s.bars.startMessages("searching", page.Progress.Total)
	}
	s.options.Cursor, s.progress = page.Cursor, page.Progress
	s.bars.set(page.Progress.Scanned)
	return nil
}

// excerpt is the part of a body around the first place that has text.
func excerpt(body, text string) string {
	at := max(0, strings.Index(body, text))
	start := max(0, at-previewLength/2)
	for start < at && !utf8.RuneStart(body[start]) {
		start++
	}
	end := min(len(body), at+len(text))
	shown := body[start:end] + preview(body[end:])
	if start > 0 {
		return "…" + shown
	}
	return shown
}

// storyFields has a row for each event of a message's story.
func storyFields(m client.Found) (rows [][]string) {
	for _, e := range m.Story {
		var details []string
		if e.At != 0 {
			details = append(details, showInstant(e.At.UTC()))
		}
		if e.Count > 1 {
			details = append(details, fmt.Sprint(e.Count, " times"))
		}
		if e.Queue != "" {
			details = append(details, cmp.Or(map[string]string{"dead_lettered": "from ", "received": "from "}[e.Event], "to ")+e.Queue)
		}
		if e.Error != "" {
			details = append(details, e.Error)
		}
		rows = append(rows, []string{strings.ReplaceAll(e.Event, "_", "-"), orDash(strings.Join(details, ", "))})
	}
	return rows
}
