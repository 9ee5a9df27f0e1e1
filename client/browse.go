package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	json "github.com/goccy/go-json/v2"

	"github.com/tierq/tierq/internal/wire"
)

// Filter selects among the live messages and the history of a queue or a topic. A zero field matches every message.
type Filter struct {
	From, To time.Time // bounds on the send time; From is inclusive and To is not
	Group    string
	State    string // "ready", "in_flight", "delayed", "acknowledged" or "damaged"

	Match   *Match // nil: any content and any id
	Through string // from a Count of the same filter; it keeps a redrive, a replay, a deletion or an export to what was counted
}

// Match selects messages by what they hold. A message must pass each field that is set. With none set the call fails,
// so that an empty text or list never selects every message.
type Match struct {
	Contains   string            // text in the body; letter case matters
	Attributes map[string]string // the message must have all of these
	IDs        []string          // up to 1,000; a list that is empty but not nil is refused
}

func (f Filter) toWire() (wire.Filter, error) {
	out := wire.Filter{
		From: wire.Criterion(formatTime(f.From)), To: wire.Criterion(formatTime(f.To)),
		Group: wire.Criterion(f.Group), State: wire.Criterion(f.State), Through: wire.Criterion(f.Through),
	}
	m := f.Match
	if m == nil {
		return out, nil
	}
	if len(m.IDs) == 0 && (m.IDs != nil || m.Contains == "" && len(m.Attributes) == 0) {
		return out, errInvalid("the filter's Match, or its list of IDs, is empty: give it a value, or leave it nil")
	}
	out.Contains, out.IDs = wire.Criterion(m.Contains), m.IDs
	for _, name := range slices.Sorted(maps.Keys(m.Attributes)) {
		out.Attributes = append(out.Attributes, name+":"+m.Attributes[name])
	}
	return out, nil
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

// query adds the filter to a call's other parameters, and encodes them.
func (f Filter) query(others map[string]string) (string, error) {
	w, err := f.toWire()
	maps.Copy(others, map[string]string{
		"from": string(w.From), "to": string(w.To), "group": f.Group, "state": f.State, "contains": string(w.Contains), "through": f.Through,
	})
	return strings.Trim(encodeQuery(others)+"&"+url.Values{"attribute": w.Attributes, "id": w.IDs}.Encode(), "&"), err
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
func (q *store) Browse(ctx context.Context, options BrowseOptions) (messages []Found, cursor string, err error) {
	page, err := q.page(ctx, options)
	return page.Messages, page.Cursor, err
}

// Progress is how many messages a search has Scanned so far, of the Total that it must look through.
type Progress = wire.Progress

// Page is what one call of a search has found, which may be nothing.
type Page struct {
	Messages []Found
	Cursor   string   // resumes after this page; empty on the last
	Progress Progress // zero unless the filter has a Match
}

// Search yields every page that Browse would give, and ends after an error. Each call is short, and the server
// keeps nothing between them, so leaving the loop or cancelling ctx stops the search.
func (q *store) Search(ctx context.Context, options BrowseOptions) iter.Seq2[Page, error] {
	return func(yield func(Page, error) bool) {
		for next := options; ; {
			page, err := q.page(ctx, next)
			if next.Cursor = page.Cursor; !yield(page, err) || page.Cursor == "" {
				return
			}
		}
	}
}

func (q *store) page(ctx context.Context, options BrowseOptions) (Page, error) {
	query := map[string]string{"limit": formatCount(options.Limit), "cursor": options.Cursor}
	if options.Oldest {
		query["order"] = "oldest"
	}
	encoded, err := options.query(query)
	if err != nil {
		return Page{}, err
	}
	reply, err := fetch[wire.MessagePage](ctx, q.client, http.MethodGet, q.path+"/messages?"+encoded, nil)
	if err != nil {
		return Page{}, err
	}
	page := Page{Cursor: reply.Cursor, Progress: *cmp.Or(reply.Progress, new(Progress))}
	for i := range reply.Messages {
		page.Messages = append(page.Messages, foundOf(&reply.Messages[i]))
	}
	return page, nil
}

// Export writes messages to w as JSON Lines, oldest first, in constant memory. It writes only whole lines.
// It is never retried: after an error, w has the start of the export.
func (q *store) Export(ctx context.Context, f Filter, w io.Writer) error {
	query, err := f.query(map[string]string{})
	if err != nil {
		return err
	}
	body, contentType, err := q.client.open(ctx, &call{method: http.MethodGet, path: q.path + "/export?" + query, codec: wire.JSON{}})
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
