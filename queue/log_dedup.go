package queue

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"

	"github.com/tierq/tierq/message"
)

// generation is a table of the deduplication ids of about one window. A generation is dropped whole, so no id is ever
// deleted by itself. A row is varints: when it lapses, then the first sequence number and the count of each span.
type generation struct {
	_        struct{} `cbor:",toarray"`
	Table    Table
	OpenedAt message.Time
	Until    message.Time // when its last row lapses
}

// dedupEntry says which sequence numbers a key was first given.
type dedupEntry struct {
	_     struct{} `cbor:",toarray"`
	Key   Key
	Spans []span
}

func (s *Settings) hash(kind byte, scope, id string) Key {
	var buf [352]byte
	text := binary.AppendUvarint(append(append(buf[:0], s.HashKey...), kind), uint64(len(scope)))
	sum := sha256.Sum256(append(append(text, scope...), id...))
	return Key{binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:])}
}

func (s *Settings) batchKey(key string) Key { return s.hash('b', "", key) }

func (l *log) messageKey(m *message.Message) Key {
	if l.settings.DedupPerGroup {
		return l.settings.hash('m', m.Group, m.DedupID)
	}
	return l.settings.hash('m', "", m.DedupID)
}

// deduplicate works out the sequence number that each message will have, and moves the new ones to the front of messages.
func (l *log) deduplicate(now message.Time, messages []message.Message) (seqs []message.Seq, fresh []message.Message, entries []dedupEntry) {
	seqs, fresh = make([]message.Seq, len(messages)), messages[:0]
	var inBatch map[Key]message.Seq
	for i := range messages {
		seqs[i] = l.nextSeq + message.Seq(len(fresh))
		if messages[i].DedupID != "" {
			key := l.messageKey(&messages[i])
			if original, ok := inBatch[key]; ok {
				seqs[i] = original
				continue
			}
			if original := l.findDedup(now, key); original != nil {
				seqs[i] = original[0]
				continue
			}
			if inBatch == nil {
				inBatch, entries = make(map[Key]message.Seq, len(messages)), make([]dedupEntry, 0, len(messages)+1)
			}
			inBatch[key] = seqs[i]
			entries = append(entries, dedupEntry{Key: key, Spans: []span{{First: seqs[i], Count: 1}}})
		}
		fresh = append(fresh, messages[i])
	}
	return seqs, fresh, entries
}

// findDedup returns the sequence numbers that key was given, if its window is still open.
func (l *log) findDedup(now message.Time, key Key) (seqs []message.Seq) {
	for _, g := range slices.Backward(l.dedup) {
		row := readVarints(l.tables.Get(g.Table, key))
		if len(row) == 0 || message.Time(row[0]) <= now {
			continue
		}
		for pair := range slices.Chunk(row[1:], 2) {
			for i := range pair[1] {
				seqs = append(seqs, message.Seq(pair[0]+i))
			}
		}
		break
	}
	return seqs
}

func (l *log) storeDedup(now message.Time, entries []dedupEntry) {
	if len(entries) == 0 {
		return
	}
	if n := len(l.dedup); n == 0 || now.Sub(l.dedup[n-1].OpenedAt) >= l.settings.DedupWindow {
		l.dedup = append(l.dedup, generation{Table: l.tables.create(), OpenedAt: now})
		l.tables.ExpectHashes(l.tables.last)
	}
	g, until := &l.dedup[len(l.dedup)-1], now.Add(l.settings.DedupWindow)
	g.Until = max(g.Until, until)
	for _, e := range entries {
		row := binary.AppendUvarint(make([]byte, 0, 16), uint64(until))
		for _, s := range e.Spans {
			row = binary.AppendUvarint(binary.AppendUvarint(row, uint64(s.First)), uint64(s.Count))
		}
		l.tables.Put(g.Table, e.Key, row)
	}
}

func (l *log) dropLapsedDedup(now message.Time) {
	l.dedup = slices.DeleteFunc(l.dedup, func(g generation) bool {
		if g.Until <= now {
			l.tables.Drop(g.Table)
		}
		return g.Until <= now
	})
}

func (l *log) dropDedup() { l.dropLapsedDedup(math.MaxInt64) }
