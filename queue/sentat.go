package queue

import "github.com/tierq/tierq/message"

// PeekSentAt is when a kept message was sent, if memory or the given tables say.
// It leaves the queue as it is, without even a cached page.
func (q *Queue) PeekSentAt(seq message.Seq, tables Tables) (at message.Time, found bool) {
	reader := Queue{tables: tables, page: q.page}
	reader.OpenPage = q.OpenPage
	if reader.pageOf(seq) == nil {
		return 0, false
	}
	return reader.sendOf(seq).At, true
}
