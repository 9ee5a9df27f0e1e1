// Package scan finds and reads a queue's kept messages without delivering them. Browsing, export, replay and erasure use it.
//
// Invariant: a scan changes neither the queue nor the consumers' block cache, and it locks the queue for only one
// bounded window of sequence numbers at a time.
package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/queue"
)

// Op works on the state of a locked queue. An Op that fails must have changed nothing.
type Op func(now message.Time, state *queue.Queue) error

// Queue is what a scan needs of a queue.
type Queue interface {
	Ref() message.QueueRef
	// LogID is the id that its messages' ids start with: its own, or its topic's.
	LogID() message.QueueID
	// Peek shows the locked state as it stands, which may be behind the clock and not yet durable.
	Peek(read func(*queue.Queue))
	// Do locks the queue, brings it up to the present and runs op. It returns once all that op saw and did is durable.
	Do(ctx context.Context, op Op) error
	// Begin is Do without the wait, which the caller does later by calling wait.
	Begin(ctx context.Context, op Op) (wait func() error, err error)
	// ReadBlock returns the block that has seq, or an empty one if the message has ended. It leaves the cache as it is.
	ReadBlock(ctx context.Context, seq message.Seq, horizon message.Horizon, hint mover.ReadHint) (message.Block, error)
	// BeginSearch waits for a turn to take one step of a search from seq. Call end after a nil error.
	BeginSearch(ctx context.Context, seq message.Seq) (end func(), err error)
	// Sift takes such a step through the archive without decoding it. It covers nothing where only ReadBlock can go on.
	Sift(ctx context.Context, sieve message.Sieve) (message.Sifted, error)
}

// Filter selects among a queue's kept messages, which are the live ones and its history. The zero value selects all.
type Filter struct {
	From, To message.Time // bounds on the send time; From is inclusive and To is not
	Group    string
	State    queue.State

	Contains   string              // text in the body
	Attributes []message.Attribute // names and values that must all be there
	IDs        []message.ID        // any id that a message has had

	Through Tallies // of an earlier count; only messages that it counted are selected
}

// The limits of a filter.
const (
	MaxContains   = 1024
	MaxAttributes = 10
	MaxIDs        = queue.MaxBatch
)

// Searches reports whether the filter asks for content or ids.
func (f Filter) Searches() bool { return f.Contains != "" || len(f.Attributes) > 0 || len(f.IDs) > 0 }

// Check validates the filter.
func (f Filter) Check() error {
	var badState, badRange error
	if !f.State.Known() {
		badState = fmt.Errorf("state must be ready, in_flight, delayed, acknowledged or damaged, not %.100q", f.State)
	}
	if f.To != 0 && f.From > f.To {
		badRange = errors.New("from is later than to")
	}
	return fault.Check(queue.CheckLabel("group", f.Group), badState, badRange, f.checkSearch())
}

func (f Filter) checkSearch() error {
	notText := func(a message.Attribute) bool { return !utf8.ValidString(a.Name) || !utf8.ValidString(a.Value) }
	switch {
	case len(f.Contains) > MaxContains:
		return fmt.Errorf("contains must be at most %d bytes", MaxContains)
	case len(f.Attributes) > MaxAttributes:
		return fmt.Errorf("attribute may be given at most %d times", MaxAttributes)
	case len(f.IDs) > MaxIDs:
		return fmt.Errorf("at most %d ids may be given", MaxIDs)
	case !utf8.ValidString(f.Contains) || slices.ContainsFunc(f.Attributes, notText):
		return errors.New("contains and attribute must be UTF-8 text")
	}
	return nil
}

// Range is a Filter whose times and ids have been turned into sequence numbers, so messages that are sent later fall outside it.
type Range struct {
	Next, Below message.Seq
	Group       string
	State       queue.State
	Contains    string
	Attributes  []message.Attribute
	Seqs        []message.Seq // in rising order; if there are any, no other message is in the range
	Except      message.Runs  // these were in another state when the range was counted
}

// Ended reports whether nothing is left of the range.
func (r Range) Ended() bool { return r.Next >= r.Below }

// Pattern is the part of the range that only a message's content can answer.
func (r Range) Pattern() message.Pattern {
	return message.Pattern{Contains: r.Contains, Attributes: r.Attributes}
}

// Resolve turns the filter into a Range. It also returns the horizon with which to read the range's messages.
func (f Filter) Resolve(ctx context.Context, q Queue) (r Range, horizon message.Horizon, err error) {
	err = q.Do(ctx, func(now message.Time, state *queue.Queue) error {
		r = Range{Next: 1, Below: state.NextSeq(), Group: f.Group, State: f.State, Contains: f.Contains, Attributes: f.Attributes}
		horizon = state.Horizon(now)
		if f.From != 0 {
			r.Next = state.SeqAtTime(f.From)
		}
		if f.To != 0 {
			r.Below = state.SeqAtTime(f.To)
		}
		if r.Seqs = seqsOf(f.IDs, q.LogID(), state); len(f.IDs) > 0 && len(r.Seqs) == 0 {
			r.Below = r.Next
		}
		return r.keepToCount(q, f.Through)
	})
	return r, horizon, err
}

// seqsOf lists the kept messages that have or had one of the ids.
func seqsOf(ids []message.ID, log message.QueueID, state *queue.Queue) (seqs []message.Seq) {
	for _, id := range ids {
		if id = id.WithoutRedrives(); id.Queue == log && state.Keeps(id.Seq) {
			seqs = append(seqs, id.Seq)
		} else {
			seqs = append(seqs, state.FindAlias(id)...)
		}
	}
	slices.Sort(seqs)
	return slices.Compact(seqs)
}

// Select lists up to limit sequence numbers from one end of the range. The caller must confirm each message with Matches.
// If inspect is not nil, it is called for each number while the queue is still locked.
func (r Range) Select(ctx context.Context, q Queue, order Order, limit int, inspect func(*queue.Queue, message.Seq)) ([]message.Seq, error) {
	var seqs []message.Seq
	err := r.eachWindow(ctx, q, order, func(state *queue.Queue, window queue.Selection) bool {
		window.Limit = limit - len(seqs)
		for _, seq := range state.Select(window) {
			if seqs = append(seqs, seq); inspect != nil {
				inspect(state, seq)
			}
		}
		return len(seqs) < limit
	})
	return seqs, err
}

// Count returns the number of messages in the range. It reads no body, and so disregards the Pattern.
func (r Range) Count(ctx context.Context, q Queue) (n int64, err error) {
	err = r.eachWindow(ctx, q, OldestFirst, func(state *queue.Queue, window queue.Selection) bool {
		n += state.Count(window)
		return true
	})
	return n, err
}

// eachWindow calls visit for each window of the range until it returns false. The queue is unlocked between windows.
func (r Range) eachWindow(ctx context.Context, q Queue, order Order, visit func(*queue.Queue, queue.Selection) bool) (err error) {
	wait := func() error { return nil }
	for more := true; more && err == nil && r.Next < r.Below; {
		wait, err = q.Begin(ctx, func(_ message.Time, state *queue.Queue) error {
			window := state.Window(r.selection(order))
			if more = visit(state, window); window.Newest {
				r.Below = window.First
			} else {
				r.Next = window.Last + 1
			}
			return nil
		})
	}
	return cmp.Or(wait(), err)
}

func (r Range) selection(order Order) queue.Selection {
	return queue.Selection{
		First: r.Next, Last: r.Below - 1, Group: r.Group, State: r.State, Among: r.Seqs, Except: r.Except,
		Newest: order == NewestFirst, Reads: !r.Pattern().Empty(),
	}
}

// Matches confirms a selected message, which is nil if it has ended. The index knows a group only by its hash.
func (r Range) Matches(m *message.Message) bool {
	if m == nil {
		return false
	}
	_, listed := slices.BinarySearch(r.Seqs, m.Seq)
	return (listed || len(r.Seqs) == 0) && (r.Group == "" || m.Group == r.Group) && r.Pattern().Matches(m)
}

// Step lists the first kept messages of the range in a locked queue, whatever their state, looking through a bounded number of sequence numbers.
// It also returns where the next step starts. The list may be empty before the range has ended.
func (r Range) Step(state *queue.Queue) (seqs []message.Seq, next message.Seq) {
	const window = 32 << 10
	first := state.NextKept(r.Next)
	if first >= min(r.Below, state.NextSeq()) {
		return nil, r.Below
	}
	next = min(first+window, r.Below)
	seqs = state.Select(queue.Selection{First: first, Last: next - 1, Group: r.Group, Unlisted: true, Limit: queue.MaxBatch})
	if len(seqs) == queue.MaxBatch {
		next = seqs[len(seqs)-1] + 1
	}
	return seqs, next
}
