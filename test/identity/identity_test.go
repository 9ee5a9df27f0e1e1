package identity

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/jobs"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/recovery/repair"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/native"
	"github.com/tierq/tierq/test/servertest"
)

func startNode(t *testing.T) (*servertest.Server, *fixture) {
	s := servertest.Start(t, server.Config{RootToken: clustertest.Token})
	client := native.Client{URL: func() string { return s.URL }, Token: clustertest.Token}
	return s, &fixture{t: t, Server: Server{Client: client, Advance: s.Advance, Restart: s.Restart, Partitions: 1}}
}

func TestOneNode(t *testing.T) {
	_, s := startNode(t)
	Run(t, s.Server)
	erasureCoversATopic(s, true) // a cluster has a test of its own for a group
}

func TestARebuiltIndexKeepsIDsAndTTLs(t *testing.T) {
	node, s := startNode(t)
	node.Stop()
	node.Clock.Set(time.Now()) // a rebuilt store is stamped by the system's clock, and nothing expires if the server's is years ahead
	node.Restart()
	q, moved := s.queue("q", native.Fields{}), s.queue("moved", native.Fields{})
	ids := s.send(q, withTTL("expires", 3), text("lasts"))
	s.done(q, "redrives", native.Fields{"into": moved.Name}, 2)
	require.NoError(t, moved.Move(t.Context(), "cold"))
	node.Stop()
	require.NoError(t, os.RemoveAll(filepath.Join(node.Config.DataDir, "warm")))
	options := repair.Options{Approve: func(repair.Plan) error { return nil }, Notify: func(repair.Note) {}}
	require.NoError(t, server.Repair(t.Context(), node.Config, options))
	node.Restart()

	s.requireIn(moved, moved, ids[0])
	s.Advance(3 * time.Second)
	require.NoError(t, moved.Act(t.Context(), "resume"))
	require.Equal(t, ids[1:], idsOf(s.receiveAll(moved)))
}

// The first release stored an erasure with its own queue's numbers and no parts, and had a fixture for dead letters.
func TestAnErasureOfTheFirstReleaseResumes(t *testing.T) {
	node, s := startNode(t)
	dead := s.queue("dead", native.Fields{})
	q := s.queue("q", deadLettersTo(dead))
	s.send(q, text("erased"), text("spared"))
	s.fail(q, dead)
	source, err := node.Broker.Queue(broker.DefaultTenant, q.Name)
	require.NoError(t, err)
	started, err := source.StartErasure(t.Context(), jobs.NewID(), index.Erasure{Stage: 1, Seqs: []message.Seq{1}})
	require.NoError(t, err)
	job, err := s.Client.AwaitJob(t.Context(), started.ID)
	require.NoError(t, err)
	require.Equal(t, "done", job.State, job.Error)
	s.requireOnlySpared(1, dead)
}
