package queue

import (
	"errors"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/tierq/tierq/message"
)

// ErrKeyReused means that an idempotency key came back with a different number of messages.
var ErrKeyReused = errors.New("the idempotency key was used for a different batch")

// batch is what the delivery rules need to know of one send. Its runs cover its messages in order.
type batch struct {
	_       struct{} `cbor:",toarray"`
	Timings []timingRun
	Groups  []groupRun
	Dedup   []dedupEntry
}

type timingRun struct {
	_          struct{} `cbor:",toarray"`
	Count      message.Seq
	Delay, TTL time.Duration
}

type groupRun struct {
	_     struct{} `cbor:",toarray"`
	Count message.Seq
	Group group
}

// group is the hash of a group's name, or zero for none. Two names with one
// hash are treated as one group, which is stricter than either asked for.
type group uint64

func (s *Settings) groupOf(name string) group {
	if name == "" {
		return 0
	}
	if s.HashKey != "" {
		return group(s.hash('g', name, "")[0] | 1)
	}
	return group(xxhash.Sum64String(name) | 1)
}

// Send gives sequence numbers and a send time to the messages that are not duplicates, and returns those as fresh, in the
// memory of messages. seqs has a sequence number for each message given, which for a duplicate is that of the original.
// An idempotency key that is not empty deduplicates the whole call.
func (q *Queue) Send(now message.Time, messages []message.Message, key string) (seqs []message.Seq, fresh []message.Message, err error) {
	if key != "" {
		if seqs = q.findDedup(now, q.settings.batchKey(key)); len(seqs) == len(messages) {
			return seqs, nil, nil
		} else if seqs != nil {
			return nil, nil, ErrKeyReused
		}
	}
	seqs, fresh, entries := q.deduplicate(now, messages)
	if key != "" {
		entries = append(entries, dedupEntry{Key: q.settings.batchKey(key), Spans: spansOf(seqs)})
	}
	if len(fresh) > 0 {
		q.recordSend(now, fresh, entries)
	}
	if q.settings.FIFO && q.topic == nil && slices.ContainsFunc(fresh, func(m message.Message) bool { return m.DelayFrom(now) > 0 }) {
		q.sortDelayed()
	}
	return seqs, fresh, nil
}

// Append is Send without deduplication, for messages that come from another queue.
func (q *Queue) Append(now message.Time, messages []message.Message) {
	q.recordSend(now, messages, nil)
}

// AppendFromOutbox is Append for messages that had the rising sequence numbers seqs in another queue's outbox.
// It leaves out those that it has appended before, and returns the rest.
func (q *Queue) AppendFromOutbox(now message.Time, from message.QueueID, seqs []message.Seq, messages []message.Message) []message.Message {
	old, _ := slices.BinarySearch(seqs, q.outboxMarks[from]+1)
	if messages = messages[old:]; len(messages) > 0 {
		q.recordSend(now, messages, nil)
		q.record(Record{Kind: outboxMarked, From: from, Seqs: seqs[len(seqs)-1:]})
	}
	return messages
}

// AddAliases makes kept messages findable by other ids.
func (q *Queue) AddAliases(aliases []Alias) {
	if len(aliases) > 0 {
		q.record(Record{Kind: aliased, Aliases: aliases})
	}
}

func (q *Queue) recordSend(now message.Time, messages []message.Message, entries []dedupEntry) {
	b := &batch{Dedup: entries}
	for i := range messages {
		m := &messages[i]
		m.Seq, m.SentAt = q.nextSeq+message.Seq(i), max(now, q.lastSentAt)
		if delay, n := m.DelayFrom(now), len(b.Timings); n == 0 || delay != b.Timings[n-1].Delay || m.TTL != b.Timings[n-1].TTL {
			b.Timings = append(b.Timings, timingRun{Delay: delay, TTL: m.TTL})
		}
		b.Timings[len(b.Timings)-1].Count++
		if i == 0 || m.Group != messages[i-1].Group {
			b.Groups = append(b.Groups, groupRun{Group: q.settings.groupOf(m.Group)})
		}
		b.Groups[len(b.Groups)-1].Count++
	}
	r := Record{Kind: sent, At: now, Batch: b}
	if !q.settings.FIFO { // a replay can bring a message with a priority, and order wins
		r.Priorities = prioritySpansOf(messages)
	}
	q.record(r)
}

// span is a run of consecutive sequence numbers.
type span struct {
	_            struct{} `cbor:",toarray"`
	First, Count message.Seq
}

func (s span) last() message.Seq { return s.First + s.Count - 1 }

func spansOf(seqs []message.Seq) []span {
	var spans []span
	for i, seq := range seqs {
		if i == 0 || seq != seqs[i-1]+1 {
			spans = append(spans, span{First: seq})
		}
		spans[len(spans)-1].Count++
	}
	return spans
}
