package queue

import "github.com/tierq/tierq/message"

// nearby is how far apart two messages may be and still be cheap to read together.
const nearby = 4096

// taking is a lane from which a batch has its first count messages.
type taking struct {
	lane  *lane
	count int
}

// chooseInOrder serves the groups of a FIFO queue, oldest head first. A group
// gives its messages from its head up to the first that is not ready.
func (ls *lanes) chooseInOrder(limit int) []message.Seq {
	var (
		seqs  []message.Seq
		taken []taking
	)
	for len(seqs) < limit {
		l := ls.nextUnlocked()
		if l == nil {
			break
		}
		t := taking{lane: l}
		seqs = ls.take(&t, seqs, limit, l.window[0]+nearby)
		taken = append(taken, t)
	}
	// Distant messages cost a block read each, so they only fill what is left.
	for i := 0; i < len(taken) && len(seqs) < limit; i++ {
		seqs = ls.take(&taken[i], seqs, limit, ls.q.NextSeq)
	}
	return seqs
}

// nextUnlocked returns the next lane whose head is ready, locked on that head.
func (ls *lanes) nextUnlocked() *lane {
	for {
		l := ls.nextTurn()
		if l == nil {
			if !ls.readyUnsorted() {
				return nil
			}
			ls.sortSome()
			continue
		}
		head := ls.at(l, 0)
		if head == 0 {
			ls.wake(l)
			continue
		}
		ls.waitOn(head, l)
		if ls.q.Ready.Has(head) {
			return l
		}
	}
}

// take appends the lane's next ready messages, stopping before the number below.
func (ls *lanes) take(t *taking, seqs []message.Seq, limit int, below message.Seq) []message.Seq {
	for len(seqs) < limit {
		if t.count == len(t.lane.window) && t.lane.resume >= below {
			break
		}
		seq := ls.at(t.lane, t.count)
		if seq == 0 && ls.readyUnsorted() && ls.unsorted.Min() < below {
			ls.sortSome()
			continue
		}
		if seq == 0 || seq >= below || !ls.q.Ready.Has(seq) {
			break
		}
		seqs = append(seqs, seq)
		t.count++
	}
	return seqs
}
