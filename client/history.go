package client

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	json "github.com/goccy/go-json/v2"

	"github.com/tierq/tierq/internal/wire"
)

// Filter picks among a queue's kept messages: the live ones, and those in its history. A zero field picks all.
type Filter struct {
	From, To time.Time // of sending; From is inclusive and To is not
	Group    string
	State    string // "ready", "in_flight", "delayed", "acknowledged" or "damaged"
}

func (f Filter) spelled() wire.Filter {
	return wire.Filter{From: spellTime(f.From), To: spellTime(f.To), Group: f.Group, State: f.State}
}

func spellTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

func (f Filter) query() url.Values {
	query := url.Values{}
	for name, value := range map[string]string{"from": spellTime(f.From), "to": spellTime(f.To), "group": f.Group, "state": f.State} {
		if value != "" {
			query.Set(name, value)
		}
	}
	return query
}

// BrowseOptions choose a page.
type BrowseOptions struct {
	Filter
	Oldest bool   // start from the oldest message, not the newest
	Limit  int    // zero: 50
	Cursor string // from the page before
}

// Browse lists a page of messages from all tiers, without leasing them. While the cursor is
// not empty there may be more, even after a short page. A damaged message has no body.
func (q *Queue) Browse(ctx context.Context, options BrowseOptions) (messages []Found, cursor string, err error) {
	query := options.query()
	if options.Oldest {
		query.Set("order", "oldest")
	}
	if options.Limit != 0 {
		query.Set("limit", strconv.Itoa(options.Limit))
	}
	if options.Cursor != "" {
		query.Set("cursor", options.Cursor)
	}
	var page wire.MessagePage
	if err := q.client.do(ctx, http.MethodGet, q.path+"/messages?"+query.Encode(), nil, &page); err != nil {
		return nil, "", err
	}
	for i := range page.Messages {
		messages = append(messages, foundOf(&page.Messages[i]))
	}
	return messages, page.Cursor, nil
}

// Replay starts copying messages into a queue, which may be this one, at up
// to rate a second (0: unlimited). It returns the job's id.
func (q *Queue) Replay(ctx context.Context, into string, f Filter, rate int) (jobID string, err error) {
	var started wire.JobStarted
	err = q.client.do(ctx, http.MethodPost, q.path+"/replays", wire.ReplayRequest{Filter: f.spelled(), Into: into, Rate: rate}, &started)
	return started.Job, err
}

// CountReplay is how many messages Replay would copy. It changes nothing.
func (q *Queue) CountReplay(ctx context.Context, into string, f Filter) (int64, error) {
	var count wire.ReplayCount
	err := q.client.do(ctx, http.MethodPost, q.path+"/replays", wire.ReplayRequest{Filter: f.spelled(), Into: into, DryRun: true}, &count)
	return count.Messages, err
}

// Export writes messages to w as JSON Lines, oldest first, in constant memory. It writes only whole lines.
// It is never retried: after an error, w has the start of the export.
func (q *Queue) Export(ctx context.Context, f Filter, w io.Writer) error {
	body, contentType, err := q.client.open(ctx, &call{method: http.MethodGet, path: q.path + "/export?" + f.query().Encode(), codec: wire.JSON{}})
	if err != nil {
		return err
	}
	defer body.Close()
	if contentType != wire.LinesType {
		return fmt.Errorf("the reply from %s is not tierq's: its type is %.100q", q.client.base, contentType)
	}
	return copyLines(w, body)
}

func copyLines(w io.Writer, body io.Reader) error {
	const readSize = 256 << 10
	in := bufio.NewScanner(body)
	in.Buffer(make([]byte, readSize), wire.MaxBytes)
	in.Split(wholeLines)
	for in.Scan() {
		lines, failure := cutProblem(in.Bytes())
		if _, err := w.Write(lines); err != nil {
			return fmt.Errorf("write the export: %w", err)
		}
		if failure != nil {
			return failure
		}
	}
	if err := in.Err(); err != nil {
		return fmt.Errorf("the export was cut off: %w", err)
	}
	return nil
}

// wholeLines is a bufio.SplitFunc that takes all the lines that have arrived.
func wholeLines(data []byte, atEOF bool) (advance int, lines []byte, err error) {
	if end := bytes.LastIndexByte(data, '\n') + 1; end > 0 {
		return end, data[:end], nil
	}
	if atEOF && len(data) > 0 {
		return 0, nil, io.ErrUnexpectedEOF
	}
	return 0, nil, nil
}

// cutProblem takes off the last line if it is the server's report of a failure.
func cutProblem(lines []byte) (rest []byte, failure error) {
	start := bytes.LastIndexByte(lines[:len(lines)-1], '\n') + 1
	if !bytes.HasPrefix(lines[start:], []byte(wire.ProblemStart)) {
		return lines, nil
	}
	var problem wire.Problem
	if json.Unmarshal(lines[start:], &problem) != nil {
		return lines[:start], errors.New("the export failed, and the server's reason is unreadable")
	}
	return lines[:start], &Error{Status: problem.Status, Code: problem.Code, Detail: problem.Detail}
}
