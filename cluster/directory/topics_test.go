package directory

import (
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/message"
)

func newSubscription(topic, name string) *Queue {
	q := newQueue("shop", name)
	q.Settings.Subscription.Topic = topic
	return q
}

func testTopicDeletion(r rig) {
	d, other := r.open(), r.open()
	topic := newQueue("shop", message.TopicName("a"))
	r.update(d, func(c *Change) {
		c.PutQueue(topic)
		c.PutQueue(newQueue("shop", message.TopicName("ab")))
		c.PutQueue(newSubscription("ab", "kept"))
	})
	var many []*Queue
	for i := range 3 * MaxChanges {
		many = append(many, newSubscription("a", fmt.Sprintf("s%03d", i)))
	}
	for some := range slices.Chunk(many, MaxChanges) {
		revision := r.update(d, func(c *Change) {
			for _, q := range some {
				c.PutQueue(q)
			}
		})
		require.Equal(r, revision, d.Queue("shop", topic.Name).Revision, "the topic's record changes with its subscriptions")
	}
	require.Equal(r, namesOf(many), namesOf(r.open().Subscriptions("shop", topic.Name)))

	require.NoError(r, other.AwaitRevision(r.Context(), r.update(d, func(c *Change) { c.DeleteQueue(topic) })))
	for _, d := range []*Directory{other, r.open()} {
		require.Equal(r, []string{"ab+topic", "kept"}, namesOf(d.AllQueues()))
		require.Equal(r, 2, d.QueueCount("shop"))
		require.Empty(r, d.Subscriptions("shop", topic.Name))
	}
	_, err := d.Update(r.Context(), func(c *Change) error {
		c.PutQueue(many[0])
		return nil
	})
	require.ErrorContains(r, err, "the topic shop/a has been deleted")
}
