package queue

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/tierq/tierq/message"
)

// An Alias is a further id, issued by this queue or another, under which the message Seq must be found.
type Alias struct {
	_   struct{} `cbor:",toarray"`
	Seq message.Seq
	ID  message.ID
}

// aliasIndex describes two tables. A row of the first has the aliases that one record gave to the messages
// of one page, for one chunk of ids. The second lists each page's rows, so that they are deleted with the page.
//
//	key                              value, in varints
//	chunk of ids, row number         the ids' queue, then the id's number and the message's number of each alias
//	page's first number, row number  chunk of ids
type aliasIndex struct {
	Rows    uint64                   `cbor:"1,keyasint"` // how many have been written
	Sources map[message.QueueID]bool `cbor:"2,keyasint"` // the queues that issued the ids
}

// idChunk is the same for a run of 256 ids. Queue ids are random, so chunks of two queues almost never meet.
func idChunk(id message.ID) uint64 { return uint64(id.Queue) + uint64(id.Seq)>>8 }

func (l *log) applyAliases(aliases []Alias) {
	type place struct {
		source      message.QueueID
		chunk, page uint64
	}
	var places []place // in order, so that recovery numbers the rows alike
	rows := map[place][]byte{}
	for _, a := range aliases {
		p := l.pageOf(a.Seq)
		if p == nil {
			continue
		}
		at := place{a.ID.Queue, idChunk(a.ID), uint64(p.First)}
		if rows[at] == nil {
			places, rows[at] = append(places, at), binary.AppendUvarint(nil, uint64(at.source))
		}
		rows[at] = binary.AppendUvarint(binary.AppendUvarint(rows[at], uint64(a.ID.Seq)), uint64(a.Seq))
	}
	if l.aliases.Sources == nil {
		l.aliases.Sources = map[message.QueueID]bool{}
	}
	for _, at := range places {
		l.aliases.Rows++
		l.aliases.Sources[at.source] = true
		l.tables.Put(aliasesTable, Key{at.chunk, l.aliases.Rows}, rows[at])
		l.tables.Put(aliasRowsTable, Key{at.page, l.aliases.Rows}, binary.AppendUvarint(nil, at.chunk))
	}
}

// AliasedFrom is the first sequence number whose aliases were recorded. Earlier messages date from format 1.
func (l *log) AliasedFrom() message.Seq { return l.aliasedFrom }

// HasAliases reports whether any message, kept or not, has had an alias.
func (l *log) HasAliases() bool { return l.aliases.Rows > 0 }

// HasAliasesFrom reports whether any message, kept or not, has had an alias that the queue source issued.
func (l *log) HasAliasesFrom(source message.QueueID) bool { return l.aliases.Sources[source] }

// AliasSources lists the queues that HasAliasesFrom is true of.
func (l *log) AliasSources() []message.QueueID {
	return slices.Sorted(maps.Keys(l.aliases.Sources))
}

// aliased lists the messages that have the alias id. Some may no longer be kept.
func (l *log) aliased(id message.ID) (seqs []message.Seq) {
	if l.withTopic != nil {
		l.withTopic(func(topic *Queue) { seqs = topic.aliased(id) })
		return seqs
	}
	if !l.HasAliasesFrom(id.Queue) {
		return nil
	}
	chunk := idChunk(id)
	l.tables.Scan(aliasesTable, Key{chunk}, Key{chunk, l.aliases.Rows + 1}, func(_ Key, row []byte) bool {
		numbers := readVarints(row)
		for pair := range slices.Chunk(numbers[1:], 2) {
			if (message.ID{Queue: message.QueueID(numbers[0]), Seq: message.Seq(pair[0])}) == id {
				seqs = append(seqs, message.Seq(pair[1]))
			}
		}
		return true
	})
	return seqs
}

// deleteAliases deletes the rows of the page that starts at first.
func (l *log) deleteAliases(first message.Seq) {
	if l.aliases.Rows == 0 {
		return
	}
	var keys []Key
	l.tables.Scan(aliasRowsTable, Key{uint64(first)}, Key{uint64(first) + 1}, func(key Key, row []byte) bool {
		keys = append(keys, Key{readVarints(row)[0], key[1]})
		return true
	})
	for _, key := range keys {
		l.tables.Delete(aliasesTable, key)
		l.tables.Delete(aliasRowsTable, Key{uint64(first), key[1]})
	}
}
