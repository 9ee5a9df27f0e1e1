package directory

import (
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

func testFormat2ShutsOutOlderNodes(r rig) {
	topic, scheduled, paused := newQueue("shop", message.TopicName("a")), newQueue("shop", "scheduled"), newQueue("shop", "paused")
	scheduled.Settings.Schedules, paused.Settings.PausedGroups = []queue.Schedule{{Name: "s"}}, []string{"g"}
	d := r.open()
	r.join(d, "new")
	for feature, use := range map[string]func(*Change){
		"topics":        func(c *Change) { c.PutQueue(topic) },
		"schedules":     func(c *Change) { c.PutQueue(scheduled) },
		"paused groups": func(c *Change) { c.PutQueue(paused) },
		"priorities":    func(c *Change) { c.RequireFormat2("priorities") },
	} {
		r.update(d, func(c *Change) {
			c.put(identityKey, stored.Encode(Identity{Format: 1}))
			c.put(memberKey+"old", stored.Encode(Member{Name: "old"}))
		})
		_, err := d.Update(r.Context(), func(c *Change) error {
			use(c)
			return nil
		})
		require.ErrorIs(r, err, ErrOlderNode)
		require.EqualError(r, err, feature+" need every node of the cluster to be upgraded, and old is not")
		r.update(d, func(c *Change) {
			c.delete(memberKey + "old")
			c.PutQueue(newQueue("shop", "plain"))
		})
		require.False(r, d.HasFormat2(), "until a feature is used, older nodes can still start")
		r.update(d, use)
		require.True(r, d.HasFormat2())
	}
	reopened := r.open()
	require.Equal(r, d.Identity(), reopened.Identity())
	require.Equal(r, []string{"scheduled"}, namesOf(reopened.Scheduled()))
	for _, q := range []*Queue{topic, scheduled, paused} {
		require.Equal(r, q.Settings, reopened.Queue("shop", q.Name).Settings)
		reply, err := d.client.Get(r.Context(), d.prefix+q.key())
		require.NoError(r, err)
		_, err = stored.Decode[Queue](reply.Kvs[0].Value)
		require.Error(r, err, "an older node that is already running cannot take it for a plain queue")
	}
}
