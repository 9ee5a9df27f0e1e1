package main

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/cluster"
	"github.com/tierq/tierq/cluster/loss"
	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
	"github.com/tierq/tierq/test/s3test"
)

// A ledger is what the clients of a queue or subscription have been told.
type ledger struct {
	to, from native.Queue
	sent     map[string]sentMessage // by id, since the last audit
	issued   map[string]bool        // every id ever
}

type sentMessage struct {
	native.Content
	tier             string
	confirmed, acked time.Time
}

func (l *ledger) send(t *testing.T, tier string) {
	for i := range 6 {
		m := native.Outgoing{Content: native.Content{Body: rand.Text(), Group: fmt.Sprint("g", i), Attributes: map[string]string{"tier": tier}}}
		m.DedupID = m.Body
		ids, err := l.to.Send(t.Context(), m)
		require.NoError(t, err)
		require.False(t, l.issued[ids[0]], "the id %s has meant another message", ids[0])
		l.issued[ids[0]], l.sent[ids[0]] = true, sentMessage{Content: m.Content, tier: tier, confirmed: time.Now()}
	}
	if tier != "hot" {
		require.NoError(t, l.to.Move(t.Context(), tier))
	}
}

// take receives and acknowledges.
func (l *ledger) take(t *testing.T, limit int) []native.Message {
	got, err := l.from.Receive(t.Context(), native.Fields{"max": limit})
	require.NoError(t, err)
	if len(got.Messages) > 0 {
		failed, err := l.from.Answer(t.Context(), "ack", native.Receipts(got.Messages), nil)
		require.NoError(t, err)
		require.Empty(t, failed)
	}
	return got.Messages
}

func (l *ledger) ackOne(t *testing.T) {
	id := l.take(t, 1)[0].ID
	m := l.sent[id]
	m.acked = time.Now()
	l.sent[id] = m
}

// audit empties the queue, and holds what it finds against the report. It returns how many messages are missing.
func (l *ledger) audit(t *testing.T, q loss.Queue) (missing int64) {
	l.send(t, "warm") // so that blocks and segments span the jump of the numbers
	l.send(t, "cold")
	for got := l.take(t, 100); len(got) > 0; got = l.take(t, 100) {
		for _, m := range got {
			sent := l.sent[m.ID]
			require.Equal(t, sent.Content, m.Content)
			require.True(t, sent.acked.IsZero() || !sent.acked.Before(q.AcksFrom), "%+v has returned, against %+v", sent, q)
			delete(l.sent, m.ID)
		}
	}
	for _, sent := range l.sent {
		if sent.acked.IsZero() {
			require.True(t, sent.tier == "hot" && !sent.confirmed.Before(q.SendsFrom), "%+v is missing, against %+v", sent, q)
			missing++
		}
	}
	require.LessOrEqual(t, q.Missing, missing)
	clear(l.sent)
	return missing
}

type recoveryRig struct {
	*clustertest.Cluster
	client  native.Client
	ledgers map[string]*ledger
	began   time.Time // of the last fill
}

// newRecoveryRig starts an encrypted cluster, and gives the commands its settings.
func newRecoveryRig(t *testing.T, bucket *s3test.Server, nodes int, args ...string) *recoveryRig {
	keyFile := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(keyFile, []byte(seal.NewKey()), 0o600))
	options := asDaemon(t, append(args, "--cluster-shards=2", "--encrypt=true", "--encryption-key-file", keyFile)...)
	r := &recoveryRig{Cluster: clustertest.Start(t, bucket, nodes, options), ledgers: map[string]*ledger{}}
	r.client = native.Client{URL: r.Nodes[0].URL, Token: clustertest.Token}
	for _, variable := range append(r.Env(), "TIERQ_ENCRYPTION_KEY_FILE="+keyFile, "TIERQ_CLUSTER_SHARDS=2", "TIERQ_URL="+r.Peers[0], "TIERQ_TOKEN="+clustertest.Token) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	wide, fifo, topic := r.client.Queue("wide"), r.client.Queue("jobs.fifo"), r.client.Topic("news")
	require.NoError(t, wide.Put(t.Context(), native.Fields{"partitions": 2}))
	require.NoError(t, fifo.Put(t.Context(), native.Fields{"fifo": true}))
	require.NoError(t, topic.Put(t.Context(), native.Fields{}))
	require.NoError(t, topic.Subscribe(t.Context(), "reader", native.Fields{}))
	for _, ends := range [][2]native.Queue{{wide, wide}, {fifo, fifo}, {topic, r.client.Queue("reader")}} {
		r.ledgers[ends[0].Name] = &ledger{to: ends[0], from: ends[1], sent: map[string]sentMessage{}, issued: map[string]bool{}}
	}
	return r
}

func (r *recoveryRig) fill(t *testing.T) {
	r.began = time.Now().Truncate(time.Millisecond)
	for _, tier := range []string{"cold", "warm", "hot"} {
		for _, l := range r.ledgers {
			l.send(t, tier)
			l.ackOne(t)
		}
	}
}

// wipe restarts nodes without a folder of their data, or all of it.
func (r *recoveryRig) wipe(t *testing.T, folder string, nodes ...*daemontest.Daemon) {
	for _, node := range nodes {
		node.Kill()
	}
	for _, node := range nodes {
		wipeFolder(t, filepath.Join(node.DataDir, folder))
		node.Respawn()
	}
	t.Cleanup(r.Kill)
}

func runRecovery(t *testing.T, flags ...string) (done cluster.Recovered) {
	t.Helper()
	var output bytes.Buffer
	require.NoError(t, runWith(t.Context(), nil, &output, t.Output(), append([]string{"cluster", "recover", "--json"}, flags...)...))
	require.NoError(t, json.Unmarshal(output.Bytes(), &done))
	return done
}

// recoverOnceProven repeats the command while it refuses because some node has yet to answer.
func recoverOnceProven(t *testing.T, flags ...string) cluster.Recovered {
	t.Helper()
	daemontest.Await(t, "a dry run to find the loss", func() bool {
		output, _ := run(t, "cluster recover --dry-run")
		return strings.Contains(output, "would lose at most")
	})
	return runRecovery(t, flags...)
}

func (r *recoveryRig) audit(t *testing.T, report loss.Report, keptHot bool) {
	r.AwaitServing()
	for name, l := range r.ledgers {
		i := slices.IndexFunc(report.Queues, func(q loss.Queue) bool { return q.Name == name })
		require.GreaterOrEqual(t, i, 0, name)
		q := report.Queues[i]
		require.Equal(t, keptHot, q.KeptHot, name)
		require.False(t, q.SendsFrom.Before(r.began), "the bound of %+v says nothing", q)
		require.Equal(t, keptHot, l.audit(t, q) == 0, name)
	}
}

func awaitLog(t *testing.T, node *daemontest.Daemon, text string) {
	t.Helper()
	daemontest.Await(t, "the log to say "+text, func() bool { return strings.Contains(node.Log(), text) })
}

func recoverFromTheBucketAlone(t *testing.T, bucket *s3test.Server) {
	r := newRecoveryRig(t, bucket, 3)
	key := newKey(t, "--tenant default --scope admin")
	late := r.client.Queue("late")
	require.NoError(t, late.Put(t.Context(), native.Fields{}))
	r.fill(t)
	require.Equal(t, "Found no loss. Nothing was changed.\n", mustRun(t, "cluster recover"))
	lease := func() native.Message {
		_, err := late.Send(t.Context(), native.Outgoing{Content: native.Content{Body: rand.Text()}})
		require.NoError(t, err)
		got, err := late.Receive(t.Context(), native.Fields{"max": 1})
		require.NoError(t, err)
		return got.Messages[0]
	}
	lost := lease()
	r.wipe(t, "", r.Nodes...)

	preview := recoverOnceProven(t, "--dry-run")
	t.Run("wrong settings change nothing", func(t *testing.T) {
		t.Setenv("TIERQ_ENCRYPTION_KEY_FILE", "")
		_, err := run(t, "cluster recover")
		require.ErrorIs(t, err, seal.ErrKey)
		_, err = run(t, "cluster recover --cluster-name other")
		require.ErrorContains(t, err, "has no cluster named")
	})
	awaitLog(t, r.Nodes[0], "tierq cluster recover")
	require.NotContains(t, r.Nodes[0].Log(), "msg=ready")

	done := runRecovery(t)
	require.Equal(t, preview.Queues, done.Queues)
	require.Equal(t, preview.CatalogAt, done.CatalogAt)
	require.False(t, done.CatalogAt.IsZero())
	r.audit(t, done.Report, false)
	require.NotEqual(t, lost.ID, lease().ID)
	failed, err := late.Answer(t.Context(), "ack", []string{lost.Receipt}, nil)
	require.NoError(t, err)
	stats, err := late.Stats(t.Context())
	require.NoError(t, err)
	require.Equal(t, 1, stats.InFlight, "an old receipt has acknowledged a new message: %v", failed)

	again := runRecovery(t)
	require.Empty(t, again.Found)
	require.Equal(t, done.Report, again.Report)
	withKey := native.Client{URL: r.Nodes[1].URL, Token: key.Token}.Queue("late")
	require.Error(t, withKey.Put(t.Context(), native.Fields{}))
	mustRun(t, "keys resume")
	require.NoError(t, withKey.Put(t.Context(), native.Fields{}))
}
