package queue

import "github.com/tierq/tierq/message"

// The history remembers the tries of a message only if a delivery of it failed. Any other was received once, and costs nothing.

// rememberTries must precede the finish of an acknowledged message.
func (q *Queue) rememberTries(seq message.Seq) {
	if q.settings.History == 0 || !q.retried.Has(seq) {
		return
	}
	if q.remembered == nil {
		q.remembered = new(message.Set)
	}
	status, _ := q.Status(seq)
	q.remembered.Add(seq)
	q.log.tables.putTries(historyTriesTable, seq, status.Tries)
}

// forgetTries is told of a message that has left the history.
func (l *log) forgetTries(seq message.Seq) {
	if l.remembered == nil || !l.remembered.Remove(seq) {
		return
	}
	if l.tables.Delete(historyTriesTable, Key{uint64(seq)}); l.remembered.Empty() {
		l.remembered = nil
	}
}

// finishedTries describes the deliveries of a message in the history. Format 1 kept none, and a topic delivers nothing itself.
func (l *log) finishedTries(seq message.Seq) Tries {
	switch {
	case l.remembered != nil && l.remembered.Has(seq):
		return l.tables.getTries(historyTriesTable, seq)
	case l.settings.Topic || !l.upgraded() || seq < l.aliasedFrom:
		return Tries{}
	}
	return Tries{Receives: 1}
}
