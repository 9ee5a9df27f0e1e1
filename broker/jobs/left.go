package jobs

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
)

const (
	// A job lists the first maxLeftIDs messages for each reason. Past maxLeftEntries, entries no longer name the target queue.
	maxLeftIDs, maxLeftEntries = 10, 20
	// maxLineage bounds the ids that a message can gather by redrives and replays, since each is a row of the index.
	maxLineage = 200
)

// A skip is one message that a job leaves where it is.
type skip struct {
	Left
	seq message.Seq
}

func (r Runner) skip(m *message.Message, reason index.LeftReason, into string) skip {
	return skip{Left{Reason: reason, Queue: into, Count: 1, IDs: []message.ID{m.ID(r.q.LogID())}}, m.Seq}
}

// mustSkip reports whether, and why, a redrive or a replay cannot append a message to target.
func (r Runner) mustSkip(m *message.Message, target Queue, into string) (skip, bool) {
	lineage := m.GetLineage()
	switch deadline := m.Deadline(); {
	case deadline != 0 && deadline <= r.m.config.Now():
		return r.skip(m, index.LeftExpired, ""), true
	case m.Size() > target.Settings().MaxMessageBytes:
		return r.skip(m, index.LeftTooLarge, into), true
	case len(lineage.FormerIDs)+len(lineage.CopyOf) >= maxLineage:
		return r.skip(m, index.LeftTooManyIDs, ""), true
	}
	return skip{}, false
}

// addLeft returns a new list, of bounded size, since earlier records of the job share the old one.
func addLeft(list []Left, more Left) []Left {
	same := func(l Left) bool { return l.Reason == more.Reason && l.Queue == more.Queue }
	if len(list) >= maxLeftEntries && !slices.ContainsFunc(list, same) {
		more.Queue = ""
	}
	list = slices.Clone(list)
	i := slices.IndexFunc(list, same)
	if i < 0 {
		i, list = len(list), append(list, Left{Reason: more.Reason, Queue: more.Queue})
	}
	list[i].Count += more.Count
	list[i].IDs = slices.Concat(list[i].IDs, more.IDs[:min(len(more.IDs), maxLeftIDs-len(list[i].IDs))])
	return list
}

// leftError fails a job that has skipped anything but expired messages, so that nobody assumes that its queue is empty.
func leftError(list []Left) error {
	if !slices.ContainsFunc(list, func(l Left) bool { return l.Reason != index.LeftExpired }) {
		return nil
	}
	return &fault.Error{Code: fault.Incomplete, Detail: DescribeLeft(list)}
}

// DescribeLeft says in a sentence what a job has left, and why.
func DescribeLeft(list []Left) string {
	clauses := make([]string, len(list))
	for i, l := range list {
		example := "such as "
		if l.Count == 1 {
			example = ""
		}
		clauses[i] = fmt.Sprintf("%d (%s%s) because %s", l.Count, example, l.IDs[0], explainLeft(l))
	}
	return "messages were left where they are: " + strings.Join(clauses, "; ")
}

func explainLeft(l Left) string {
	target := "the destination"
	if l.Queue != "" {
		target = fmt.Sprintf("the queue %q", l.Queue)
	}
	switch l.Reason {
	case index.LeftNoQueue:
		return target + " no longer exists: create it, or name another queue"
	case index.LeftNotDeadLetter:
		return "a message that is not a dead letter has no queue to go back to: name one"
	case index.LeftUnsuitable:
		return target + " must be another queue of the same kind, FIFO or standard"
	case index.LeftTooLarge:
		return target + " takes no message so large: raise its max_message_bytes"
	case index.LeftDamaged:
		return "the stored bytes are damaged, and the server's log says where"
	case index.LeftExpired:
		return "the TTL has expired"
	case index.LeftTooManyIDs:
		return fmt.Sprintf("a message can carry the ids of only %d earlier queues and originals: send it anew", maxLineage)
	}
	return string(l.Reason)
}
