package queue

import "github.com/tierq/tierq/message"

// A topic sets no timers itself. It notes the delays of its messages here, and their deadlines in its pages, for each
// subscription to find when it pulls them. A row's key is the last sequence number of a run of messages with one delay.
// Its value is varints: the first sequence number, and when the delay ends.

func (l *log) noteTiming(now message.Time, messages span, run timingRun) {
	if run.Delay > 0 || run.TTL > 0 {
		l.lastTimed = messages.last()
	}
	if run.Delay > 0 {
		l.tables.Put(delaysTable, Key{uint64(messages.last())}, appendVarints(nil, uint64(messages.First), uint64(now.Add(run.Delay))))
		l.lastDelayed = messages.last()
	}
}

// delayOf returns when a message's delay ends, or zero if it has none. The same is true of the messages after it, through last.
func (l *log) delayOf(seq message.Seq) (last message.Seq, due message.Time) {
	if last = l.nextSeq - 1; seq > l.lastDelayed {
		return last, 0
	}
	l.tables.Scan(delaysTable, Key{uint64(seq)}, endOfTable, func(key Key, row []byte) bool {
		r := varints(row)
		if first := message.Seq(r.next()); first > seq {
			last = first - 1
		} else {
			last, due = message.Seq(key[0]), message.Time(r.next())
		}
		return false
	})
	return last, due
}

// deleteDelays deletes the rows of a page.
func (l *log) deleteDelays(p *page) {
	if p.First > l.lastDelayed {
		return
	}
	var keys []Key
	l.tables.Scan(delaysTable, Key{uint64(p.First)}, Key{uint64(p.last()) + 1}, func(key Key, _ []byte) bool {
		keys = append(keys, key)
		return true
	})
	for _, key := range keys {
		l.tables.Delete(delaysTable, key)
	}
}
