package queue

import (
	"encoding/binary"
	"slices"

	"github.com/tierq/tierq/message"
)

// The group index finds a group's messages without reading every page. Sequence numbers are cut into chunks. A chunk is
// indexed once it is complete, and only if any of it is still kept, so a queue whose consumers keep up pays almost nothing.
//
// A row's key is a bucket of the group's hash and the chunk. Its value is runs:
//
//	0                  4                    6           8
//	| top of the hash  | offset in chunk    | count - 1 |   little-endian
const (
	chunkSize    = 1 << 14
	groupBuckets = 64
	groupRunSize = 8
)

func (g group) bucket() uint64 { return uint64(g) >> 1 % groupBuckets }

func (g group) top() uint32 { return uint32(g >> 32) }

func chunkStart(seq message.Seq) message.Seq { return seq - seq%chunkSize }

// walkGroups visits the group runs from first through last, passing over pages with nothing kept.
func (l *log) walkGroups(live *message.Set, first, last message.Seq, visit func(g group, first, last message.Seq)) {
	for seq := l.nextKept(live, first); seq <= last && seq < l.nextSeq; seq = l.nextKept(live, seq) {
		p := l.pageOf(seq)
		if p == nil {
			return
		}
		for _, run := range p.Groups {
			if run.Last >= seq && seq <= last {
				visit(run.Group, seq, min(run.Last, last))
				seq = run.Last + 1
			}
		}
	}
}

// GroupIndexBehind reports whether the group index lacks a complete chunk.
func (l *log) GroupIndexBehind() bool {
	return l.topicID == 0 && l.indexedBelow < chunkStart(l.nextSeq)
}

// indexGroups indexes one more chunk. Like pruning, it changes no answer and needs no record.
func (l *log) indexGroups(live *message.Set) {
	if !l.GroupIndexBehind() {
		return
	}
	seq := l.nextKept(live, l.indexedBelow)
	if seq > l.lastGrouped || seq >= chunkStart(l.nextSeq) {
		l.indexedBelow = chunkStart(l.nextSeq)
		return
	}
	start := chunkStart(seq)
	var rows [groupBuckets][]byte
	l.walkGroups(live, start, start+chunkSize-1, func(g group, first, last message.Seq) {
		if g != 0 {
			run := uint64(g.top()) | uint64(first-start)<<32 | uint64(last-first)<<48
			rows[g.bucket()] = binary.LittleEndian.AppendUint64(rows[g.bucket()], run)
		}
	})
	for bucket, row := range rows {
		if row != nil {
			l.tables.Put(groupsTable, Key{uint64(bucket), uint64(start)}, row)
			l.indexedChunks.Add(start/chunkSize + 1)
		}
	}
	l.indexedBelow = start + chunkSize
}

// pruneChunk deletes the rows of seq's chunk if nothing in it is kept.
func (l *log) pruneChunk(live *message.Set, seq message.Seq) {
	start := chunkStart(seq)
	if !l.indexedChunks.Has(start/chunkSize+1) || l.nextKept(live, start) < start+chunkSize {
		return
	}
	l.indexedChunks.Remove(start/chunkSize + 1)
	for bucket := range uint64(groupBuckets) {
		l.tables.Delete(groupsTable, Key{bucket, uint64(start)})
	}
}

// membersOf returns a set with the group's kept messages from first through last. It may have other messages of the group too.
func (l *log) membersOf(live *message.Set, g group, first, last message.Seq) *message.Set {
	members := new(message.Set)
	if l.withTopic != nil {
		l.withTopic(func(topic *Queue) { members = topic.membersOf(&topic.live, g, first, last) })
		return members
	}
	if first < l.indexedBelow {
		l.tables.Scan(groupsTable, Key{g.bucket(), uint64(chunkStart(first))}, Key{g.bucket(), uint64(last) + 1}, func(key Key, row []byte) bool {
			start := message.Seq(key[1])
			for b := range slices.Chunk(row, groupRunSize) {
				if run := binary.LittleEndian.Uint64(b); uint32(run) == g.top() {
					from := start + message.Seq(uint16(run>>32))
					members.AddRange(from, from+message.Seq(run>>48))
				}
			}
			return true
		})
	}
	l.walkGroups(live, max(first, l.indexedBelow), min(last, l.lastGrouped), func(other group, first, last message.Seq) {
		if other == g {
			members.AddRange(first, last)
		}
	})
	return members
}
