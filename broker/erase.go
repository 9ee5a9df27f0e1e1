package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// EraseJob is the kind of job that Erase starts.
const EraseJob = "erase"

const (
	// searchWindow is how many numbers one step looks through while its queue is locked.
	searchWindow = 32 << 10
	// endingPatience is how long Erase waits for the search for a group's messages.
	endingPatience = 10 * time.Second
)

// Erase ends the messages with the given ids, or else those of a group, whatever their state. Its job ends
// their dead letters too, and is done once no store holds their bytes. Messages sent later are not affected.
func (q *Queue) Erase(ctx context.Context, ids []message.ID, group string) (Job, error) {
	if err := CheckErasure(ids, group); err != nil {
		return Job{}, err
	}
	part, err := q.PlanErasure(ctx, ids)
	if err != nil {
		return Job{}, err
	}
	e := index.Erasure{Group: group, Seqs: part.Seqs}
	q.mu.Lock()
	if dead := q.deadLetterQueue(); dead != nil {
		e.DeadLetters = dead.ref.ID
	}
	q.mu.Unlock()
	j, err := q.startJob(ctx, Job{Kind: EraseJob, Erasure: &e}, func(j *Job) {
		switch q.endListed(j); {
		case group != "":
			e.Below = j.Below
		case j.Done == int64(len(e.Seqs)): // what is still here has not been dead-lettered
			e.Stage = index.ClearingStores
		}
	})
	if err != nil {
		return j, err
	}
	return q.awaitEnding(ctx, j.ID)
}

// CheckErasure says what is wrong with the form of a request to erase, if anything.
func CheckErasure(ids []message.ID, group string) error {
	if (len(ids) == 0) == (group == "") {
		return invalid(errors.New("give either ids or a group"))
	}
	return cmp.Or(CheckBatch("ids", len(ids), 0), invalid(checkLabel("group", group)))
}

// PlanErasure refuses ids that the queue has not issued. It changes nothing.
func (q *Queue) PlanErasure(ctx context.Context, ids []message.ID) (index.ErasurePart, error) {
	part := index.ErasurePart{Queue: q.ref.ID}
	err := q.do(ctx, func(message.Time, *change) error {
		part.Below = q.state.NextSeq
		for _, id := range ids {
			if id.Queue != q.ref.ID || id.Seq == 0 || id.Seq >= part.Below {
				return refuse(NoMessage, "this queue never had a message %s; nothing was erased", id)
			}
			part.Seqs = append(part.Seqs, id.Seq)
		}
		return nil
	})
	slices.Sort(part.Seqs)
	part.Seqs = slices.Compact(part.Seqs)
	return part, err
}

// endListed ends the messages that a new job has the numbers of. The queue is locked.
func (q *Queue) endListed(j *Job) {
	kept := q.keptAmong(j.Erasure.Seqs)
	q.state.Remove(kept)
	j.Done, j.Total = int64(len(kept)), int64(len(kept))
}

// awaitEnding returns the job once its messages have ended, or as it stands when patience runs out.
func (q *Queue) awaitEnding(ctx context.Context, id string) (Job, error) {
	patience, cancel := context.WithTimeout(ctx, endingPatience)
	defer cancel()
	q.b.jobs.await(patience, id, func(j Job) bool { return j.Erasure == nil || j.Erasure.Stage == index.ClearingStores })
	j, _ := q.b.jobs.get(id)
	return j, q.b.journal.flush(ctx)
}

// keptAmong needs the queue locked.
func (q *Queue) keptAmong(seqs []message.Seq) []message.Seq {
	return slices.DeleteFunc(slices.Clone(seqs), func(seq message.Seq) bool { return !q.state.Live.Has(seq) && !q.state.History.Has(seq) })
}

// eraseSome searches the queue before its dead-letter queue, so that a message cannot pass from one to the other unseen.
func (q *Queue) eraseSome(ctx context.Context, j Job, limit int) (more bool, err error) {
	e := *j.Erasure
	dead := q.b.catalog.findID(e.DeadLetters)
	record := func(ch *change, e index.Erasure, ended int) error { return q.advanceErasure(j.ID, ch, e, ended) }
	switch {
	case e.Stage == index.EndingMessages && e.Next < e.Below:
		return true, q.endMatches(ctx, e, limit, func(m *message.Message) bool { return m.Group == e.Group }, record)
	case q.b.config.Shard != nil:
		return q.eraseAcross(ctx, j)
	case e.Stage == index.ClearingStores:
		shortfall, err := q.b.clearStores(ctx, j.ID, q.erasureReach(j))
		return false, cmp.Or(err, verdict(e, shortfall))
	case e.Stage == index.EndingMessages && dead != nil:
		return true, dead.do(ctx, func(_ message.Time, ch *change) error {
			e.Stage, e.Next, e.Below = index.EndingDeadLetters, 0, dead.state.NextSeq
			return record(ch, e, 0)
		})
	case e.Next < e.Below && dead != nil:
		return true, dead.endMatches(ctx, e, limit, deadLettersOf(e.Group, index.ErasurePart{Queue: j.QueueID, Seqs: e.Seqs, Below: j.Below}), record)
	}
	e.Stage, e.Group = index.ClearingStores, ""
	return true, q.do(ctx, func(_ message.Time, ch *change) error { return record(ch, e, 0) })
}

// deadLettersOf spares what other queues have put in a shared dead-letter queue.
func deadLettersOf(group string, parts ...index.ErasurePart) func(*message.Message) bool {
	return func(m *message.Message) bool {
		return m.Origin != nil && slices.ContainsFunc(parts, func(part index.ErasurePart) bool {
			if m.Origin.ID.Queue != part.Queue || m.Origin.ID.Seq >= part.Below {
				return false
			}
			_, listed := slices.BinarySearch(part.Seqs, m.Origin.ID.Seq)
			return listed || group != "" && m.Group == group
		})
	}
}

// endMatches reads the next messages that the erasure may concern, and ends those that match.
// record gets the progress while the queue is locked.
func (q *Queue) endMatches(ctx context.Context, e index.Erasure, limit int, matches func(*message.Message) bool,
	record func(ch *change, e index.Erasure, ended int) error,
) error {
	var candidates []message.Seq
	err := q.do(ctx, func(message.Time, *change) error {
		candidates, e.Next = q.erasureCandidates(e, limit)
		return nil
	})
	if err != nil {
		return err
	}
	messages, damage, err := q.readMany(ctx, candidates, message.Horizon{}, budget{bytes: transferBytes})
	if err != nil {
		return err
	}
	if len(messages) < len(candidates) {
		e.Next = candidates[len(messages)]
	}
	if damage != nil {
		e.Unread = cmp.Or(e.Unread, fmt.Sprintf("message %s is damaged, so it is not known whether to erase it", message.ID{Queue: q.ref.ID, Seq: e.Next}))
		e.Next = max(e.Next, damage.Last) + 1
	}
	var found []message.Seq
	for _, m := range messages {
		if m != nil && matches(m) {
			found = append(found, m.Seq)
		}
	}
	return q.do(ctx, func(_ message.Time, ch *change) error {
		found = q.keptAmong(found)
		if err := record(ch, e, len(found)); err != nil {
			return err
		}
		q.state.Remove(found)
		return nil
	})
}

// erasureCandidates lists kept numbers from e.Next on, and says where the search resumes after them.
func (q *Queue) erasureCandidates(e index.Erasure, limit int) (seqs []message.Seq, next message.Seq) {
	first := min(cmp.Or(q.state.Live.Next(e.Next), e.Below), cmp.Or(q.state.History.Next(e.Next), e.Below))
	if first >= e.Below {
		return nil, e.Below
	}
	next = min(first+searchWindow, e.Below)
	if seqs = q.state.Select(queue.Selection{First: first, Last: next - 1, Group: e.Group, Limit: limit}); len(seqs) == limit {
		next = seqs[limit-1] + 1
	}
	return seqs, next
}

// advanceErasure may be called with either of the job's queues locked: only its runner ever changes an erasure.
func (q *Queue) advanceErasure(id string, ch *change, e index.Erasure, ended int) error {
	return q.advanceJob(id, ch, func(j *Job) {
		j.Erasure, j.Done = &e, j.Done+int64(ended)
		j.Total = j.Done
	})
}

// occupies reports whether a job keeps others off a queue. An erasure takes its
// dead-letter queue too, or a redrive could carry a message away from it.
func occupies(j Job, id message.QueueID) bool {
	return j.QueueID == id || j.Erasure != nil && j.Erasure.DeadLetters == id
}

func overlap(running, j Job) bool {
	return occupies(running, j.QueueID) || j.Erasure != nil && j.Erasure.DeadLetters != 0 && occupies(running, j.Erasure.DeadLetters)
}

// ErasureMustFinish refuses whatever would stop an erasure.
func ErasureMustFinish(j Job) error {
	return refuse(Conflict, "job %s is an erasure, which cannot be stopped: wait for it", j.ID)
}
