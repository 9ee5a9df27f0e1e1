package mover

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/health"
	"github.com/tierq/tierq/message"
)

func TestTheLagOfAnIdleMoverNeedsNoVisitToItsQueues(t *testing.T) {
	r := newRig(t, message.TierPolicy{HotAge: 10 * time.Minute})
	q := r.create(message.TierPolicy{})
	require.Zero(t, r.Activity().Lag)
	r.send(q, 1)
	r.publish()
	r.advance(12 * time.Minute)
	require.Equal(t, time.Minute, r.Activity().Lag[message.Hot])

	queues := r.queues
	r.queues = nil
	r.advance(time.Minute)
	require.Equal(t, 2*time.Minute, r.Activity().Lag[message.Hot])
	r.queues = queues
	require.Empty(t, r.Activity().Findings())
	r.advance(4 * time.Minute)
	require.Equal(t, health.MoverBehind, r.Activity().Findings()[0].Code)

	r.catchUp()
	require.Zero(t, r.Activity().Lag)
	require.NotZero(t, r.Activity().NextArchive)
}

func TestAFailureStandsUntilItsOwnMoveSucceedsOrIsNoLongerTried(t *testing.T) {
	l, a, b := newMoveLog(), message.QueueRef{ID: 1}, message.QueueRef{ID: 2}
	l.noteOutcome(MoveRecord{Kind: archiveKind, Queue: a, Error: "refused"})
	l.noteOutcome(MoveRecord{Kind: archiveKind, Queue: b})
	l.noteOutcome(MoveRecord{Kind: "demote", Queue: a})
	require.Equal(t, health.ArchiveFailing, Activity{Failing: l.failing(0)}.Findings()[0].Code)
	require.Empty(t, l.failing(message.Time(0).Add(failureLife+time.Second)))
	l.noteOutcome(MoveRecord{Kind: archiveKind, Queue: a})
	require.Empty(t, l.failing(0))
}

func TestTheTallyOfFreedSpaceIsBoundedAndKeepsTheLargest(t *testing.T) {
	var freed deletedSpace
	freed.add(index.Range{Queue: 1, Bytes: 1 << 20})
	for id := range message.QueueID(3 * maxSpans) {
		freed.add(index.Range{Queue: id + 2, Bytes: 60})
	}
	require.LessOrEqual(t, len(freed.spans), maxSpans)
	largest, ok := freed.takeLargest(1 << 20)
	require.True(t, ok)
	require.EqualValues(t, 1, largest.Queue)
	require.EqualValues(t, 60*len(freed.spans), freed.total)
}
