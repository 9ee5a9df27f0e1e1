package wire

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
)

// LinesType is the media type of an export.
const LinesType = "application/x-ndjson"

// ProblemStart is how a Problem's JSON begins. A failed export ends with such a line, and no message's line begins this way.
const ProblemStart = `{"title":`

// Filter selects among a queue's live messages and its history. A field that is left out matches every message.
// ParseTime reads the times.
type Filter struct {
	From  Criterion `json:"from,omitzero"` // inclusive
	To    Criterion `json:"to,omitzero"`   // exclusive
	Group Criterion `json:"group,omitzero"`
	State Criterion `json:"state,omitzero"`

	Contains   Criterion `json:"contains,omitzero"`  // text in the body
	Attributes Criteria  `json:"attribute,omitzero"` // each is NAME:VALUE, and all must match
	IDs        Criteria  `json:"ids,omitzero"`       // any may match

	Through Criterion `json:"through,omitzero"` // from a count, to which it keeps the selection
}

// emptyCriterion refuses what is usually an unset variable, which would widen a redrive or a deletion to every message.
const emptyCriterion = "is empty: give it a value, or leave it out"

// Criterion is a string that JSON may leave out, but may not give as empty or null.
type Criterion string

// UnmarshalJSONFrom refuses an empty value.
func (c *Criterion) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	if err := json.UnmarshalDecode(in, (*string)(c)); err != nil || *c != "" {
		return err
	}
	return badValue(in, emptyCriterion)
}

// Criteria is, in JSON, a list of strings or a single string. Like a Criterion, it may not be empty or null.
type Criteria []string

// UnmarshalJSONFrom reads either form.
func (list *Criteria) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	if in.PeekKind() == '"' {
		*list = Criteria{""}
		return json.UnmarshalDecode(in, (*Criterion)(&(*list)[0]))
	}
	if err := json.UnmarshalDecode(in, (*[]string)(list)); err != nil || len(*list) > 0 {
		return err
	}
	return badValue(in, emptyCriterion)
}

// Progress says how many of the messages that a search must look through it has passed, over all its calls so far.
type Progress struct {
	Scanned int64 `json:"scanned"`
	Total   int64 `json:"total"`
}

// MessagePage is one page of a queue's messages, each as a look-up gives it.
type MessagePage struct {
	Messages []Message `json:"messages"`
	Cursor   string    `json:"cursor,omitzero"`   // empty on the last page
	Progress *Progress `json:"progress,omitzero"` // only of a search
}

// timePattern captures a date, hours and minutes, seconds, and an offset's sign, hours and minutes.
// The sign may be a space, because that is how an unescaped "+" in a query arrives.
var timePattern = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d(?:[.,]\d+)?)? ?(?:Z|([-+ ])([01]\d|2[0-3])(?::?([0-5]\d))?))?$`)

// ParseTime reads a bound on send times as people type it: a date, which means its start in UTC, or a time with an offset.
// It rounds up to a millisecond, which changes no comparison with a send time. Only an empty text gives zero.
func ParseTime(text string) (Time, error) {
	if text == "" {
		return 0, nil
	}
	part := timePattern.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text)))
	if part == nil {
		return 0, fmt.Errorf("must be a date such as 2027-01-15, or a time with Z or an offset such as 2027-01-15T08:00:00+01:00, not %.100q", text)
	}
	t, err := time.Parse(time.RFC3339, fmt.Sprintf("%sT%s%s%s%s:%s", part[1], cmp.Or(part[2], "00:00"), cmp.Or(part[3], ":00"),
		cmp.Or(strings.TrimSpace(part[4]), "+"), cmp.Or(part[5], "00"), cmp.Or(part[6], "00")))
	if err != nil {
		return 0, fmt.Errorf("is %.100q, which is not on the calendar or the clock", text)
	}
	return max(1, Time(t.Add(time.Millisecond-1).UnixMilli())), nil
}

// Event is one step of a message's story. A field that is not known, or does not apply, is left out.
type Event struct {
	Event string `json:"event"` // sent, received, failed, dead_lettered, redriven, replayed or acknowledged
	At    Time   `json:"at,omitzero"`
	Queue string `json:"queue,omitzero"`
	Count int    `json:"count,omitzero"`
	Error string `json:"error,omitzero"`
}
