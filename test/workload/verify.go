package workload

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
)

// Finish stops the clients, drains the queues, and fails the test unless every promise was kept.
// The target must be healthy again.
func (l *Load) Finish() Totals {
	l.t.Helper()
	l.stop()
	l.awaitJobs()
	// A drain outlasts a short lease, and must not make dead letters while it counts.
	for _, q := range []*queue{l.retried, l.filtered} {
		require.NoError(l.t, q.Put(l.t.Context(), native.Fields{"dead_letter": nil}))
		daemontest.Await(l.t, "the last dead letters to leave", func() bool { return l.stats(q.Queue.Queue).InFlight == 0 })
	}
	l.settle()
	// One fault can show differently in each queue, so all of them are checked before the test fails.
	var broken []error
	for _, queues := range l.byHistory() {
		if queues[0] == l.forwarded {
			l.awaitTopicsFinished()
		}
		counted, name := l.count(queues), queues[0].Name
		if drained := l.drain(queues); drained != counted {
			broken = append(broken, fmt.Errorf("broken promise: queue %s counted %d messages, but a drain found %d", name, counted, drained))
		}
		if err := queues[0].History.Check(); err != nil {
			broken = append(broken, fmt.Errorf("queue %s: %w", name, err))
		}
	}
	for _, t := range l.topics() {
		if err := t.Check(); err != nil {
			broken = append(broken, fmt.Errorf("topic %s: %w", t.Name, err))
		}
	}
	require.NoError(l.t, errors.Join(broken...))
	l.awaitNothingStored()
	return l.Totals()
}

func (l *Load) settle() {
	if l.config.Settle != nil {
		l.config.Settle()
	}
}

// awaitTopicsFinished returns once every published message has been forwarded. The other subscriptions must have been drained.
func (l *Load) awaitTopicsFinished() {
	for _, t := range l.topics() {
		daemontest.Await(l.t, "every subscription to finish with topic "+t.Name, func() bool { return inTiers(l.stats(t.Queue)) == 0 })
	}
	l.settle()
}

func (l *Load) awaitJobs() {
	daemontest.Await(l.t, "redrives to end", func() bool {
		var reply struct{ Jobs []native.Job }
		require.NoError(l.t, l.dead.Client.Call(l.t.Context(), http.MethodGet, "/v1/jobs", nil, &reply))
		return !slices.ContainsFunc(reply.Jobs, func(j native.Job) bool { return j.State == "running" })
	})
}

func (l *Load) stats(q native.Queue) native.Stats {
	stats, err := q.Stats(l.t.Context())
	require.NoError(l.t, err)
	require.Zero(l.t, stats.Damaged, "broken promise: damaged messages in queue %s", q.Name)
	return stats
}

func (l *Load) count(queues []*queue) (live int) {
	for _, q := range queues {
		stats := l.stats(q.Queue.Queue)
		require.Equal(l.t, stats.Live(), inTiers(stats), "broken promise: the tiers' counts of queue %s do not add up", q.Name)
		live += stats.Live()
	}
	return live
}

func inTiers(stats native.Stats) (messages int) {
	for _, tier := range stats.Tiers {
		messages += tier.Messages
	}
	return messages
}

// drain returns how many messages it found.
func (l *Load) drain(queues []*queue) (found int) {
	daemontest.Await(l.t, "queue "+queues[0].Name+" to drain", func() bool {
		for _, q := range queues {
			patient := q.Queue
			patient.Rules.Visibility = time.Hour
			messages, err := patient.Consume(l.t.Context(), 1000)
			require.NoError(l.t, err)
			found += len(messages)
		}
		return l.count(queues) == 0
	})
	return found
}

// awaitNothingStored waits until the server, which reclaims space in the background, stores nothing.
func (l *Load) awaitNothingStored() {
	left := l.leftovers()
	for deadline := time.Now().Add(daemontest.Timeout); len(left) > 0 && time.Now().Before(deadline); left = l.leftovers() {
		time.Sleep(50 * time.Millisecond)
	}
	require.Empty(l.t, left, "broken promise: orphans remain after every queue was drained")
}

func (l *Load) leftovers() []string {
	left, all := l.target.Leftovers(), []native.Queue{l.events.Queue, l.ledger.Queue}
	for _, q := range slices.Concat(l.byHistory()...) {
		all = append(all, q.Queue.Queue)
	}
	for _, q := range all {
		for name, tier := range l.stats(q).Tiers {
			if tier.Bytes != 0 {
				left = append(left, fmt.Sprintf("%d bytes of %s in %s", tier.Bytes, q.Name, name))
			}
		}
	}
	return left
}
