package queue

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/message"
)

func TestATopicKeepsThePageOfAFinishedHeadWithoutSpinning(t *testing.T) {
	const id = 7
	topic := newRig(t, func(s *Settings) { s.Topic, s.FIFO = true, true })
	reader := newRig(t, func(s *Settings) { s.Subscription.Topic, s.FIFO = "events", true })
	reader.Attach(1)
	reader.ReadFrom(func(read func(*Queue)) { read(topic.Queue) })
	topic.Subscribe(id, reader.Queue, reader.Settings().Subscription)
	_, _, err := topic.Publish(topic.now, []message.Message{{Group: "g"}}, "", nil)
	require.NoError(t, err)
	require.Equal(t, CaughtUp, reader.Pull(id, topic.Queue))
	require.Empty(t, reader.Ack(reader.lease(1), AckLatest))

	topic.Reclaim(map[message.QueueID]*Progress{id: reader.Progress()})
	require.True(t, topic.Kept().Empty())
	require.False(t, topic.Maintain())
	require.NotNil(t, topic.pageOf(1))

	reader.Maintain()
	topic.Reclaim(map[message.QueueID]*Progress{id: reader.Progress()})
	topic.Maintain()
	require.Nil(t, topic.pageOf(1))
}
