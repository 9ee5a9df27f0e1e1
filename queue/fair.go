package queue

import "github.com/tierq/tierq/message"

const (
	// maxFairLanes bounds memory. With more groups than this ready, the rest wait in order of age.
	maxFairLanes = 16384
	// maxQuantum is the most that one group gets in a turn, and adjacent how
	// close those messages must be. Among thousands of groups, turns of one
	// message would read a block for each.
	maxQuantum, adjacent = 64, 128
)

// chooseFairly serves the groups of a standard queue in rounds. Messages with no group share a lane.
func (ls *lanes) chooseFairly(limit int) []message.Seq {
	var seqs []message.Seq
	chosen := make(map[message.Seq]bool)
	for len(seqs) < limit {
		for !ls.unsorted.Empty() && ls.schedule.Len() < maxFairLanes {
			ls.sortSome()
		}
		quantum := min(max(ls.schedule.Len()/8, 1), maxQuantum)
		l := ls.nextTurn()
		if l == nil {
			break
		}
		seqs = ls.serve(l, seqs, min(limit, len(seqs)+quantum), chosen)
		ls.wake(l)
	}
	return seqs
}

// serve appends one turn's messages. A message that became ready twice may be listed twice: chosen catches that.
func (ls *lanes) serve(l *lane, seqs []message.Seq, limit int, chosen map[message.Seq]bool) []message.Seq {
	groupCap := ls.q.Settings.GroupCap
	capped := groupCap > 0 && l.group != 0
	for start := len(seqs); len(seqs) < limit && (!capped || l.waits < groupCap); {
		seq := ls.at(l, 0)
		if seq == 0 || len(seqs) > start && seq > seqs[len(seqs)-1]+adjacent {
			break
		}
		l.window = l.window[1:]
		if chosen[seq] {
			continue
		}
		chosen[seq], seqs = true, append(seqs, seq)
		if capped {
			ls.waitOn(seq, l)
		}
	}
	return seqs
}
