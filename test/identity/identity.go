// Package identity proves that a message keeps one id through dead letters and redrives, that look-ups,
// TTLs and erasures follow it, and that a job goes past what it cannot move. One node and a cluster run the same cases.
package identity

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
)

// Server is one node or a cluster, on a clock that stands still.
type Server struct {
	Client     native.Client // the operator's
	Advance    func(time.Duration)
	Restart    func()
	Partitions int
}

// Run runs the cases one after another, each on queues of its own.
func Run(t *testing.T, s Server) {
	for i, c := range []struct {
		name string
		run  func(*fixture)
	}{
		{"one id for life", oneIDForLife},
		{"a delete follows", aDeleteFollows},
		{"a key stays in its prefix", aKeyStaysInItsPrefix},
		{"a TTL travels", aTTLTravels},
		{"a replay keeps the TTL", aReplayKeepsTheTTL},
		{"a redrive goes past a deleted queue", aRedriveGoesPastADeletedQueue},
		{"a redrive names every obstacle", aRedriveNamesEveryObstacle},
		{"a replay goes past a large message", aReplayGoesPastALargeMessage},
		{"erasure by id reaches every copy", func(s *fixture) { erasureReachesEveryCopy(s, false) }},
		{"erasure by group reaches every copy", func(s *fixture) { erasureReachesEveryCopy(s, true) }},
		{"erasure from a dead-letter queue", erasureFromADeadLetterQueue},
		{"erasure catches moving messages", erasureCatchesMovingMessages},
		{"erasure by id covers a topic", func(s *fixture) { erasureCoversATopic(s, false) }},
		{"erasure from a subscription's dead-letter queue", erasureFromATopicsDeadLetters},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(&fixture{Server: s, t: t, prefix: fmt.Sprint("case", i, "-")}) })
	}
}

type fixture struct {
	Server
	t      *testing.T
	prefix string
}

func (s *fixture) queue(name string, settings native.Fields) native.Queue {
	s.t.Helper()
	q := s.Client.Queue(s.prefix + name)
	settings["partitions"], settings["tiers"] = s.Partitions, native.ManualMoves()
	require.NoError(s.t, q.Put(s.t.Context(), settings))
	return q
}

func deadLettersTo(dead native.Queue) native.Fields {
	return native.Fields{"dead_letter": native.Fields{"queue": dead.Name, "max_receives": 1}}
}

func text(body string) native.Outgoing { return native.Outgoing{Content: native.Content{Body: body}} }

func repeated(n int, m native.Outgoing) []native.Outgoing {
	return slices.Repeat([]native.Outgoing{m}, n)
}

func (s *fixture) send(q native.Queue, messages ...native.Outgoing) []string {
	s.t.Helper()
	ids, err := q.Send(s.t.Context(), messages...)
	require.NoError(s.t, err)
	return ids
}

// receiveAll leases whatever is ready.
func (s *fixture) receiveAll(q native.Queue) (all []native.Message) {
	s.t.Helper()
	for {
		got, err := q.Receive(s.t.Context(), native.Fields{"max": 1000, "visibility_seconds": 3000})
		require.NoError(s.t, err)
		if len(got.Messages) == 0 {
			return all
		}
		all = append(all, got.Messages...)
	}
}

// fail nacks all that is ready, and returns it once it is in the dead-letter queue.
func (s *fixture) fail(q, dead native.Queue) []native.Message {
	s.t.Helper()
	before, got := s.live(dead), s.receiveAll(q)
	failed, err := q.Answer(s.t.Context(), "nack", native.Receipts(got), nil)
	require.NoError(s.t, err)
	require.Empty(s.t, failed)
	daemontest.Await(s.t, "the dead letters", func() bool { return s.live(dead) == before+len(got) })
	return got
}

func (s *fixture) live(q native.Queue) int {
	s.t.Helper()
	stats, err := q.Stats(s.t.Context())
	require.NoError(s.t, err)
	return stats.Live()
}

func (s *fixture) job(q native.Queue, kind string, request native.Fields) native.Job {
	s.t.Helper()
	job, err := q.RunJob(s.t.Context(), kind, request)
	require.NoError(s.t, err)
	return job
}

func (s *fixture) done(q native.Queue, kind string, request native.Fields, count int) native.Job {
	s.t.Helper()
	job := s.job(q, kind, request)
	require.Equal(s.t, "done", job.State, job.Error)
	require.Equal(s.t, count, job.Done)
	return job
}

func (s *fixture) requireIn(holder, asked native.Queue, id string) {
	s.t.Helper()
	m, err := asked.Follow(s.t.Context(), id)
	require.NoError(s.t, err)
	require.Equal(s.t, [2]string{id, holder.Name}, [2]string{m.ID, m.Queue})
}

func (s *fixture) requireUnknown(asked native.Queue, id string) {
	s.t.Helper()
	_, err := asked.Follow(s.t.Context(), id)
	require.Equal(s.t, "message_not_found", native.Code(err), err)
}

func (s *fixture) exported(q native.Queue) []native.Message {
	s.t.Helper()
	messages, err := q.Export(s.t.Context(), nil)
	require.NoError(s.t, err)
	return messages
}

func idsOf(messages []native.Message) (ids []string) {
	for _, m := range messages {
		ids = append(ids, m.ID)
	}
	return ids
}
