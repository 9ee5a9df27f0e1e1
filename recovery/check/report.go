// Package check verifies the tiers and the index against each other: all at once on a stopped store, or at a limited rate on a
// running server (the scrub). A "kept" message is one that is live or in history.
//
// Invariant: a check of a stopped store changes no stored byte, and names every
// kept message that a consumer could not read. Its memory does not grow with the backlog.
package check

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
)

// Kind says what is wrong, which decides how it is repaired.
type Kind string

// The kinds of finding.
const (
	LostState  Kind = "lost_state"  // RocksDB's queues and delivery state cannot be used
	BadIndex   Kind = "bad_index"   // the ranges are unreadable, or disagree with the tiers
	LostRedis  Kind = "lost_redis"  // Redis is empty, behind or unreadable
	Damaged    Kind = "damaged"     // a block or segment fails verification
	Missing    Kind = "missing"     // kept messages are in no tier
	BadSidecar Kind = "bad_sidecar" // it can be rebuilt from its segment
	StaleMark  Kind = "stale_mark"  // a range that is marked as damaged reads again
	Stray      Kind = "stray"       // an archive file that the index does not know; not damage
)

// Finding is one thing that is wrong.
type Finding struct {
	Kind     Kind          `json:"kind"`
	Tier     string        `json:"tier"`
	Files    []string      `json:"files,omitempty"`
	Detail   string        `json:"detail"`
	Messages *Messages     `json:"messages,omitempty"` // those that are kept and cannot be read
	Ranges   []index.Range `json:"-"`                  // the index's entries for what is damaged
	Object   string        `json:"-"`                  // a stray's name in the archive
}

func (f Finding) String() string {
	text := fmt.Sprintf("%s (%s): %s", strings.ReplaceAll(string(f.Kind), "_", " "), f.Tier, f.Detail)
	for _, file := range f.Files {
		text += fmt.Sprintf("\n  file %q", file)
	}
	if f.Messages != nil {
		text += "\n  " + strings.ReplaceAll(f.Messages.String(), "\n", "\n  ")
	}
	return text
}

// Messages is some of one queue's messages.
type Messages struct {
	Queue   message.QueueRef
	Numbers *message.Set
}

// Span is a run of ids. They differ only in their last digits, which count up in hexadecimal.
type Span struct {
	FirstID string      `json:"first_id"`
	LastID  string      `json:"last_id"`
	First   message.Seq `json:"first"`
	Last    message.Seq `json:"last"`
}

// Spans lists the messages as runs.
func (m Messages) Spans() (spans []Span) {
	for seq := range m.Numbers.From(0) {
		if len(spans) == 0 || spans[len(spans)-1].Last+1 != seq {
			spans = append(spans, Span{First: seq})
		}
		spans[len(spans)-1].Last = seq
	}
	for i, s := range spans {
		spans[i].FirstID, spans[i].LastID = message.ID{Queue: m.Queue.ID, Seq: s.First}.String(), message.ID{Queue: m.Queue.ID, Seq: s.Last}.String()
	}
	return spans
}

func (m Messages) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "messages of %s %s/%s, %d in all:", m.Queue.Kind(), m.Queue.Tenant, m.Queue.ShortName(), m.Numbers.Len())
	for _, s := range m.Spans() {
		fmt.Fprintf(&text, "\n  %s to %s (numbers %d-%d)", s.FirstID, s.LastID, s.First, s.Last)
	}
	return text.String()
}

// MarshalJSON gives the name of the queue or topic, and the runs of ids.
func (m Messages) MarshalJSON() ([]byte, error) {
	queue, topic := m.Queue.ShortName(), ""
	if m.Queue.Kind() == message.KindTopic {
		queue, topic = topic, queue
	}
	return json.Marshal(struct {
		Tenant string `json:"tenant"`
		Queue  string `json:"queue,omitempty"`
		Topic  string `json:"topic,omitempty"`
		Count  int64  `json:"count"`
		Spans  []Span `json:"ranges"`
	}{m.Queue.Tenant, queue, topic, m.Numbers.Len(), m.Spans()})
}

// Report is the outcome of a check.
type Report struct {
	Queues   int       `json:"queues"`
	Messages int64     `json:"messages"` // live or in history
	Bytes    int64     `json:"bytes"`    // verified, in all tiers
	Findings []Finding `json:"findings"`
}

// Has reports whether any finding is of one of the kinds.
func (r *Report) Has(kinds ...Kind) bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return slices.Contains(kinds, f.Kind) })
}

// Err summarises the damage, or is nil if there is none.
func (r *Report) Err() error {
	damage := slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool { return f.Kind == Stray })
	if len(damage) == 0 {
		return nil
	}
	where := ""
	if files := damage[0].Files; len(files) > 0 {
		where = " in " + strings.Join(files, ", ")
	}
	return fmt.Errorf("the store is damaged (findings: %d); the first is%s: %s", len(damage), where, damage[0].Detail)
}

// add appends f, or merges it into the previous finding if they have the same cause, as the blocks of one lost file do.
func (r *Report) add(f Finding) {
	if n := len(r.Findings); n > 0 {
		last := &r.Findings[n-1]
		sameQueue := last.Messages != nil && f.Messages != nil && last.Messages.Queue == f.Messages.Queue
		if (sameQueue || last.Messages == nil && f.Messages == nil) &&
			last.Kind == f.Kind && last.Tier == f.Tier && last.Detail == f.Detail && slices.Equal(last.Files, f.Files) {
			if last.Ranges = append(last.Ranges, f.Ranges...); sameQueue {
				last.Messages.Numbers.AddSet(f.Messages.Numbers)
			}
			return
		}
	}
	r.Findings = append(r.Findings, f)
}
