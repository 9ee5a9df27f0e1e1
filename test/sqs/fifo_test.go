package sqs

import (
	"math/big"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/test/native"
)

func TestFIFOQueues(t *testing.T) {
	scenarios{
		"order":                 order,
		"group lock":            groupLock,
		"partial timeout":       partialTimeout,
		"dedup outlives delete": dedupOutlivesDelete,
		"dedup by content":      dedupByContent,
		"repeated receive":      repeatedReceive,
		"stale handle":          staleHandle,
	}.runInEachTier(t)
}

func order(t *testing.T, s stage) {
	q := s.queue("order.fifo", nil)
	q.sendInGroup("g", "a", "b", "c")
	q.settle()
	q.sendInGroup("g", "d") // stays hot, behind the others
	got := q.receive(10)
	require.Equal(t, []string{"a", "b", "c", "d"}, bodies(got))
	previous := big.NewInt(-1)
	for _, m := range got {
		require.Equal(t, "g", m.Attributes["MessageGroupId"])
		require.Equal(t, *m.Body, m.Attributes["MessageDeduplicationId"])
		number, ok := new(big.Int).SetString(m.Attributes["SequenceNumber"], 10)
		require.True(t, ok)
		require.Positive(t, number.Cmp(previous))
		previous = number
	}
}

func groupLock(t *testing.T, s stage) {
	q := s.queue("lock.fifo", nil)
	q.sendInGroup("g", "a", "b")
	q.settle()
	var racers errgroup.Group
	var got [2][]types.Message
	for i := range got {
		racers.Go(func() (err error) {
			got[i], err = q.tryReceive(t.Context(), sqs.ReceiveMessageInput{})
			return err
		})
	}
	require.NoError(t, racers.Wait())
	both := slices.Concat(got[:]...)
	require.Equal(t, []string{"a"}, bodies(both))
	require.Equal(t, native.Counts{Ready: 1, InFlight: 1}, q.counts())

	q.sendInGroup("other", "c")
	require.Equal(t, []string{"c"}, bodies(q.receive(10)))
	q.delete(both[0])
	require.Equal(t, []string{"b"}, bodies(q.receive(10)))
}

func partialTimeout(t *testing.T, s stage) {
	q := s.queue("partial.fifo", nil)
	q.sendInGroup("g", "a", "b", "c")
	q.settle()
	got := q.receive(10)
	require.Len(t, got, 3)
	q.hide(got[2], 0)
	require.Empty(t, q.receive(10), "the head is in flight")
	q.hide(got[0], 0)
	require.Equal(t, []string{"a"}, bodies(q.receive(10)), "delivery stops at b, which is in flight")
}

func dedupOutlivesDelete(t *testing.T, s stage) {
	q := s.queue("dedup.fifo", nil)
	in := sqs.SendMessageInput{MessageBody: new("first"), MessageGroupId: new("g"), MessageDeduplicationId: new("d")}
	first := q.sendInput(in)
	q.settle()
	m := q.next()
	require.Equal(t, *first.SequenceNumber, m.Attributes["SequenceNumber"])
	q.delete(m)
	in.MessageBody = new("second") // the SDK checks that the digest is of this body
	second := q.sendInput(in)
	require.Equal(t, first.MessageId, second.MessageId)
	require.Equal(t, first.SequenceNumber, second.SequenceNumber)
	require.Empty(t, q.receive(10))
}

func dedupByContent(t *testing.T, s stage) {
	q := s.queue("content.fifo", attrs{"ContentBasedDeduplication": "true", "DeduplicationScope": "messageGroup"})
	for _, group := range []string{"g", "g", "h"} {
		q.sendInput(sqs.SendMessageInput{MessageBody: new("same"), MessageGroupId: &group})
		q.settle()
	}
	require.Len(t, q.receive(10), 2)
}

func repeatedReceive(t *testing.T, s stage) {
	q := s.queue("attempts.fifo", nil)
	q.sendInGroup("g", "a", "b")
	q.settle()
	in := sqs.ReceiveMessageInput{MaxNumberOfMessages: 10, ReceiveRequestAttemptId: new("attempt")}
	first := q.receiveInput(in)
	require.Len(t, first, 2)
	require.Equal(t, first, q.receiveInput(in))
}

func staleHandle(t *testing.T, s stage) {
	q := s.queue("stale.fifo", nil)
	q.sendInGroup("g", "a")
	q.settle()
	stale := q.next()
	q.hide(stale, 0)
	current := q.next()
	refused(t, badParameter, q.tryDelete(stale))
	require.Equal(t, native.Counts{InFlight: 1}, q.counts())
	q.delete(current)
}
