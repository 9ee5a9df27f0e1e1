package queue

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/message"
)

func (r *rig) sendMixed(n int, priorities int) {
	messages := make([]message.Message, MaxBatch)
	for range n / MaxBatch {
		for i := range messages {
			messages[i] = message.Message{Priority: message.Priority(i % priorities)}
		}
		r.send(messages...)
	}
}

func TestAnUrgentMessageBehindABacklogIsFoundInAFewReads(t *testing.T) {
	r := newRig(t, func(*Settings) {})
	r.sendMixed(200_000, 3)
	urgent := r.send(message.Message{Priority: message.MaxPriority})
	r.crash()
	var got []Receipt
	require.Less(t, r.rowsTouchedBy(func() { got = r.lease(1) }), 10)
	require.Equal(t, urgent, seqsOf(got))
}

func TestMixedPrioritiesDrainInOrderWithLittleInMemory(t *testing.T) {
	const n = 100_000
	r := newRig(t, func(*Settings) {})
	r.sendMixed(n, message.Priorities)
	r.save()
	require.Less(t, len(r.checkpoint), 2048)
	var previous message.Seq
	for delivered := 0; delivered < n; {
		receipts := r.lease(MaxBatch)
		require.NotEmpty(t, receipts)
		for _, seq := range seqsOf(receipts) {
			priority, isFirst := message.MaxPriority-delivered/(n/message.Priorities), delivered%(n/message.Priorities) == 0
			if int(seq-1)%message.Priorities != priority || !isFirst && seq <= previous {
				require.FailNow(t, "out of turn", "delivery %d is message %d", delivered, seq)
			}
			previous, delivered = seq, delivered+1
		}
		require.Less(t, r.SchedulerBytes(), int64(32<<10))
		r.Ack(receipts, AckLatest)
	}
	require.Nil(t, r.priorities)
}
