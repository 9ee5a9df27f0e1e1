package queue

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/message"
)

func TestAFilterDoesNotPullWhatWasWithdrawnWhileItRead(t *testing.T) {
	const id = message.QueueID(7)
	topic := newRig(t, func(s *Settings) { s.Topic, s.History = true, MaxRetention })
	_, _, err := topic.Publish(topic.now, make([]message.Message, 4), "", nil)
	require.NoError(t, err)
	sub := newRig(t, func(s *Settings) { s.Subscription = Subscription{Topic: "t", Filter: "{}", Start: StartOldest} })
	sub.Attach(1)
	sub.ReadFrom(func(read func(*Queue)) { read(topic.Queue) })
	topic.Subscribe(id, sub.Queue, sub.Settings().Subscription)
	read := topic.Kept()
	sub.PullFiltered(id, topic.Queue, read.Clone(), 2)

	unpulled := sub.Unpulled(id, topic.Queue, []message.Seq{1, 3, 9})
	require.Equal(t, []message.Seq{3}, unpulled)
	topic.Withdraw(id, unpulled)
	topic.crash()
	sub.PullFiltered(id, topic.Queue, read, 5)
	require.Equal(t, []message.Seq{1, 2, 4}, sub.Select(Selection{}))
}
