package queue

import (
	"slices"
	"time"

	"github.com/tierq/tierq/message"
)

// A message bound for another queue is held while its body is read: in flight,
// but with no delivery counted and no receipt issued.
const (
	// holdTime ends a hold whose move is stuck.
	holdTime = time.Minute
	// deadLetterBatch is how many messages are held for the dead-letter queue at once, besides those that a receive chose.
	deadLetterBatch = 256
)

// HoldForMove holds the oldest ready messages with from <= sequence number < below.
func (s *subscription) HoldForMove(now message.Time, limit int, from, below message.Seq) []message.Seq {
	seqs := s.ready.Slice(from, below-1, limit)
	s.hold(now, seqs)
	return seqs
}

// HoldReady holds those of seqs that are still ready, and returns them.
func (s *subscription) HoldReady(now message.Time, seqs []message.Seq) []message.Seq {
	seqs = slices.DeleteFunc(slices.Clone(seqs), func(seq message.Seq) bool { return !s.ready.Has(seq) })
	s.hold(now, seqs)
	return seqs
}

// IsHeld reports whether seq is still held.
func (s *subscription) IsHeld(seq message.Seq) bool { return s.leases.bySeq[seq].Held }

// ReleaseHolds makes ready those of seqs that are still held.
func (s *subscription) ReleaseHolds(seqs []message.Seq) {
	seqs = slices.DeleteFunc(slices.Clone(seqs), func(seq message.Seq) bool { return !s.IsHeld(seq) })
	s.recordFor(seqs, Record{Kind: released})
}

// ReleaseAllHolds ends the holds that an earlier run left.
func (s *subscription) ReleaseAllHolds() {
	s.ReleaseHolds(s.leases.seqs().Slice(0, s.log.NextSeq(), -1))
}

func (s *subscription) hold(now message.Time, seqs []message.Seq) {
	s.recordFor(seqs, Record{Kind: held, At: now, Until: now.Add(holdTime)})
}

// HasDeadLetters reports whether HoldDeadLetters may find any.
func (s *subscription) HasDeadLetters() bool { return !s.maybeExhausted.Empty() && !s.settings.Paused }

// HoldDeadLetters holds a batch of the ready messages that have used their receives, oldest first.
// It bypasses the scheduler, where a group's lock or cap would let out only a few at a time.
func (s *subscription) HoldDeadLetters(now message.Time) (exhausted []message.Seq) {
	for _, seq := range s.maybeExhausted.Slice(0, s.log.NextSeq(), deadLetterBatch) {
		if s.maybeExhausted.Remove(seq); s.ready.Has(seq) && s.exhausted(seq) {
			exhausted = append(exhausted, seq)
		}
	}
	s.hold(now, exhausted)
	return exhausted
}

// holdChosenExhausted holds the chosen messages that have used their receives, and a batch of others. It puts the rest back.
func (s *subscription) holdChosenExhausted(now message.Time, chosen []message.Seq) (exhausted []message.Seq) {
	var rest []message.Seq
	for _, seq := range chosen {
		if s.exhausted(seq) {
			exhausted = append(exhausted, seq)
		} else {
			rest = append(rest, seq)
		}
	}
	s.putBack(rest)
	s.hold(now, exhausted)
	return slices.Sorted(slices.Values(slices.Concat(exhausted, s.HoldDeadLetters(now))))
}

// markIfExhausted makes a message that is becoming ready a candidate for HoldDeadLetters, if it has used its receives.
func (s *subscription) markIfExhausted(seq message.Seq, receives int) {
	if s.settings.DeadLetter.exhausted(receives) {
		s.maybeExhausted.Add(seq)
	}
}

// recheckExhausted makes every ready retry a candidate for HoldDeadLetters, for when the earlier marks may be wrong.
func (s *subscription) recheckExhausted() {
	s.maybeExhausted = message.Set{}
	if s.settings.DeadLetter.MaxReceives > 0 {
		s.maybeExhausted.AddSet(&s.retried)
		s.maybeExhausted.Intersect(&s.ready)
	}
}

func (s *subscription) exhausted(seq message.Seq) bool {
	return s.settings.DeadLetter.exhausted(s.triesOf(seq).Receives)
}
