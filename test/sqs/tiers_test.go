package sqs

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/native"
)

// stage is a tenant whose queues keep their messages in one tier.
type stage struct {
	user
	tier string
}

// scenarios are tests by name.
type scenarios map[string]func(*testing.T, stage)

// runInEachTier runs them all at once on one server, each in a tenant of its own.
func (all scenarios) runInEachTier(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	for name, run := range all {
		for _, tier := range native.Tiers {
			t.Run(name+"/"+tier, func(t *testing.T) {
				t.Parallel()
				run(t, stage{user: s.newTenant(t), tier: tier})
			})
		}
	}
}

// queue creates a queue, FIFO if its name says so, whose messages move only when it is told to settle.
func (s stage) queue(name string, attributes attrs) queue {
	s.t.Helper()
	if attributes == nil {
		attributes = attrs{}
	}
	if strings.HasSuffix(name, ".fifo") {
		attributes["FifoQueue"] = "true"
	}
	q := s.create(name, attributes)
	q.tier = s.tier
	require.NoError(s.t, s.native.Queue(name).Put(s.t.Context(), native.Fields{"tiers": native.ManualMoves()}))
	return q
}

// withDeadLetters creates a queue that allows one receive, and its dead-letter queue.
func (s stage) withDeadLetters(name string) (source, dead queue) {
	s.t.Helper()
	dead = s.queue("dead-"+name, nil)
	return s.queue(name, attrs{"RedrivePolicy": redrivePolicy(dead.arn(), 1)}), dead
}

// settle moves the messages to the stage's tier, and checks that they are all there.
func (q queue) settle() {
	q.t.Helper()
	same := q.native.Queue(q.name())
	if q.tier != "hot" {
		require.NoError(q.t, same.Move(q.t.Context(), q.tier))
	}
	stats, err := same.Stats(q.t.Context())
	require.NoError(q.t, err)
	for _, tier := range native.Tiers {
		require.Equal(q.t, tier == q.tier, stats.Tiers[tier].Messages > 0, "messages in %s: %+v", tier, stats)
	}
}
