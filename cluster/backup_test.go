package cluster_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/recovery/backup"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
	"github.com/tierq/tierq/test/s3test"
	"github.com/tierq/tierq/test/servertest"
)

func (r *rig) addEdited(edit func(*server.Config)) {
	config := r.nodeConfig(clustertest.NodeName(len(r.nodes)))
	edit(&config)
	started := servertest.Start(r.t, config)
	r.nodes, r.config.Peers = append(r.nodes, started), started.Config.Cluster.Peers
}

func dial(t *testing.T, url string) *client.Client {
	c, err := client.New(url, client.Options{Token: clustertest.Token})
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func text(body string) native.Outgoing { return native.Outgoing{Content: native.Content{Body: body}} }

func bodiesIn(messages []native.Message) (bodies []string) {
	for _, m := range messages {
		bodies = append(bodies, m.Body)
	}
	return bodies
}

func numbersBelow(n int) (bodies []string) {
	for i := range n {
		bodies = append(bodies, strconv.Itoa(i))
	}
	return bodies
}

// loseReplies lets the partitions of a queue take what other nodes' outboxes send, but never tells the outboxes.
func loseReplies(queue string, losing *atomic.Bool) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			body, _ := io.ReadAll(request.Body)
			request.Body = io.NopCloser(bytes.NewReader(body))
			if losing.Load() && strings.HasSuffix(request.URL.Path, "/take") && bytes.Contains(body, []byte(queue)) {
				next.ServeHTTP(httptest.NewRecorder(), request)
				panic(http.ErrAbortHandler)
			}
			next.ServeHTTP(w, request)
		})
	}
}

// failAll makes dead letters of one batch.
func failAll(ctx context.Context, q native.Queue) error {
	got, err := q.Receive(ctx, native.Fields{"max": 100})
	if err == nil && len(got.Messages) > 0 {
		_, err = q.Answer(ctx, "nack", native.Receipts(got.Messages), nil)
	}
	return err
}

func (r *rig) fillForBackup() (firstID, token string) {
	t, ctx := r.t, r.t.Context()
	tiers := r.queue("tiers", native.Fields{"encrypted": true, "tiers": native.ManualMoves()})
	for i, tier := range []string{"cold", "warm", "hot"} {
		_, err := tiers.Send(ctx, text(tier))
		if require.NoError(t, err); i < 2 {
			require.NoError(t, tiers.Move(ctx, tier))
		}
	}
	_, err := tiers.Receive(ctx, native.Fields{"max": 1})
	require.NoError(t, err)
	later := text("later")
	later.Delay, later.DedupID = new(600), "once"
	ids, err := tiers.Send(ctx, later)
	require.NoError(t, err)

	r.fill(r.queue("order.fifo", native.Fields{"fifo": true, "partitions": 2, "content_dedup": true}), 12, 4)
	topic := r.client().Topic("events")
	require.NoError(t, topic.Put(ctx, native.Fields{"partitions": 2}))
	require.NoError(t, topic.Subscribe(ctx, "audit", native.Fields{}))
	r.fill(topic, 12, 0)
	clock := r.queue("clock", native.Fields{})
	require.NoError(t, clock.Call(ctx, http.MethodPut, "/schedules/daily", native.Fields{"cron": "0 0 * * *", "message": native.Fields{"body": "tick"}}, nil))
	key, err := dial(t, r.URL()).CreateKey(ctx, client.KeyRequest{Tenant: "acme", Scopes: []string{"admin"}})
	require.NoError(t, err)
	_, err = dial(t, r.URL()).PutTenant(ctx, "acme", client.TenantQuota{Queues: new(7)})
	require.NoError(t, err)
	return ids[0], key.Token
}

// backUpUnderLoad returns how many sends had been confirmed when the backup began.
func (r *rig) backUpUnderLoad(to string) (confirmed int) {
	t := r.t
	r.queue("dead", native.Fields{"partitions": 3})
	work := r.queue("work", native.Fields{"partitions": 4, "dead_letter": native.Fields{"queue": "dead", "max_receives": 1}})
	var sent atomic.Int64
	var stop atomic.Bool
	var load sync.WaitGroup
	defer load.Wait()
	defer stop.Store(true)
	load.Go(func() {
		for !stop.Load() {
			_, err := work.Send(t.Context(), text(fmt.Sprint(sent.Load())))
			if sent.Add(1); !assert.NoError(t, err) {
				return
			}
		}
	})
	load.Go(func() {
		for !stop.Load() && assert.NoError(t, failAll(t.Context(), work)) {
			continue
		}
	})
	daemontest.Await(t, "dead letters", func() bool { return r.counts(r.client().Queue("dead")).Ready > 20 })
	confirmed = int(sent.Load())
	result, err := backup.Take(t.Context(), dial(t, r.nodes[0].URL), to, nil)
	require.NoError(t, err)
	last, err := dial(t, r.nodes[1].URL).LastBackup(t.Context())
	require.NoError(t, err)
	require.True(t, result.At.Equal(last), "every node knows of the backup")
	return confirmed
}

// A restored server has each partition under one of these names.
type restored struct {
	*testing.T
	native.Client
	names func(queue string) []string
}

func (s restored) browse(queues ...string) (all []native.Message) {
	for _, queue := range queues {
		for _, name := range s.names(queue) {
			messages, err := s.Queue(name).Export(s.Context(), nil)
			require.NoError(s, err)
			all = append(all, messages...)
		}
	}
	return all
}

func (s restored) requireAll(confirmed int, laterID, token string) {
	ctx := s.Context()
	// One client sent these in turn, to any shard. So a gap would show that the shards are of different instants.
	bodies := bodiesIn(s.browse("work", "dead"))
	require.GreaterOrEqual(s, len(bodies), confirmed)
	require.ElementsMatch(s, numbersBelow(len(bodies)), bodies)
	require.ElementsMatch(s, numbersBelow(8), bodiesIn(s.browse("stuck-dead")))
	require.Empty(s, s.browse("stuck"))
	require.ElementsMatch(s, numbersBelow(12), bodiesIn(s.browse("audit")))

	tiers := s.Queue("tiers")
	got, err := tiers.Receive(ctx, native.Fields{"max": 10})
	require.NoError(s, err)
	require.Empty(s, got.Messages, "it was restored paused")
	require.NoError(s, s.Call(ctx, http.MethodPost, "/v1/resume", native.Fields{}, nil))
	got, err = tiers.Receive(ctx, native.Fields{"max": 10})
	require.NoError(s, err)
	receives := map[string]int{}
	for _, m := range got.Messages {
		receives[m.Body] = m.Receives
	}
	require.Equal(s, map[string]int{"cold": 2, "warm": 1, "hot": 1}, receives)
	later, err := tiers.Get(ctx, laterID)
	require.NoError(s, err)
	require.Equal(s, "delayed", later.State)
	again := text("again")
	again.DedupID = "once"
	ids, err := tiers.Send(ctx, again)
	require.NoError(s, err)
	require.Equal(s, []string{laterID}, ids)

	groups := map[string][]string{}
	for _, name := range s.names("order.fifo") {
		for _, m := range (&rig{t: s.T}).drain(s.Queue(name)) {
			groups[m.Group] = append(groups[m.Group], m.Body)
		}
	}
	require.Equal(s, map[string][]string{"g0": {"0", "4", "8"}, "g1": {"1", "5", "9"}, "g2": {"2", "6", "10"}, "g3": {"3", "7", "11"}}, groups)
	_, err = s.Topic("events").Send(ctx, text("new"))
	require.NoError(s, err)
	require.Contains(s, bodiesIn((&rig{t: s.T}).drain(s.Queue("audit"))), "new")
	require.NoError(s, s.Queue("clock").Call(ctx, http.MethodGet, "/schedules/daily", nil, nil))

	theirs := native.Client{URL: s.URL, Token: token}
	require.Error(s, theirs.Queue("q").Put(ctx, native.Fields{}), "the key is suspended")
	_, err = dial(s.T, s.URL()).ResumeKeys(ctx)
	require.NoError(s, err)
	require.NoError(s, theirs.Queue("q").Put(ctx, native.Fields{}))
	var tenant struct{ Quota struct{ Queues int } }
	require.NoError(s, s.Call(ctx, http.MethodGet, "/v1/tenants/acme", nil, &tenant))
	require.Equal(s, 7, tenant.Quota.Queues)
}

func testBackup(t *testing.T, engines *shared) {
	r, ctx, dir := newRig(t, engines, 0), t.Context(), filepath.Join(t.TempDir(), "backup")
	var losing atomic.Bool
	for range 2 {
		r.addEdited(func(c *server.Config) { c.WrapPeers = loseReplies("stuck-dead", &losing) })
	}
	laterID, token := r.fillForBackup()
	r.queue("stuck-dead", native.Fields{"partitions": 4})
	stuck := r.queue("stuck", native.Fields{"partitions": 4, "dead_letter": native.Fields{"queue": "stuck-dead", "max_receives": 1}})
	r.settled()
	for i := range 8 {
		m := text(fmt.Sprint(i))
		m.DedupID = m.Body
		_, err := stuck.Send(ctx, m)
		require.NoError(t, err)
	}
	losing.Store(true)
	var failing sync.WaitGroup
	for range 4 {
		failing.Go(func() { assert.NoError(t, failAll(ctx, stuck)) })
	}
	for failing.Wait(); r.counts(stuck).Live() > 0; {
		require.NoError(t, failAll(ctx, stuck))
	}
	require.True(t, slices.ContainsFunc(r.status().Shards, func(s wire.Shard) bool { return s.Moving > 0 }))
	require.Equal(t, 8, r.counts(r.client().Queue("stuck-dead")).Ready, "so some are both in an outbox and in their target")
	confirmed := r.backUpUnderLoad(dir)
	losing.Store(false)
	catalogs, _ := filepath.Glob(filepath.Join(dir, "other", "*CATALOG"))
	catalog, err := os.ReadFile(catalogs[0])
	require.NoError(t, err)
	require.NotContains(t, string(catalog), "stuck-dead", "it is encrypted")

	t.Run("into a single node", func(t *testing.T) {
		config := server.RestoreConfig{From: dir, DataDir: filepath.Join(t.TempDir(), "data"), Paused: true, Now: r.clock.Now()}
		done, err := server.Restore(ctx, config)
		require.NoError(t, err)
		require.NoError(t, done.Report.Err())
		single := servertest.Start(t, server.Config{DataDir: config.DataDir, RootToken: clustertest.Token, Now: r.clock.Now})
		restored{t, native.Client{URL: func() string { return single.URL }, Token: clustertest.Token}, func(queue string) []string {
			names := []string{queue}
			for _, split := range done.Splits {
				if split.From.Name == queue {
					names = append(names, split.Name)
				}
			}
			return names
		}}.requireAll(confirmed, laterID, token)
	})
	t.Run("into a cluster", func(t *testing.T) {
		into := newRig(t, engines, 1)
		into.clock.Set(r.clock.Now())
		config := server.ImportConfig{Into: into.config.Engines, Config: server.Config{DataDir: t.TempDir(), RootToken: clustertest.Token, Now: r.clock.Now}}
		files, _ := filepath.Glob(filepath.Join(dir, "cold", "archives", "*", "*", "*", "*", "*", "*.age"))
		require.NoError(t, os.Rename(files[0], files[0]+".away"))
		_, err := server.RestoreCluster(ctx, config, dir, true)
		require.ErrorIs(t, err, backup.ErrDamaged)
		require.Empty(t, into.status().Shards)
		require.NoError(t, os.Rename(files[0]+".away", files[0]))

		_, err = server.RestoreCluster(ctx, config, dir, true)
		require.NoError(t, err)
		into.Settle()
		restored{t, into.client(), func(queue string) []string { return []string{queue} }}.requireAll(confirmed, laterID, token)
		_, err = server.RestoreCluster(ctx, config, dir, true)
		require.ErrorContains(t, err, "only into a new cluster")
		_, err = backup.Take(ctx, dial(t, into.URL()), dir, nil)
		require.ErrorContains(t, err, "another store")
	})
	t.Run("just after one is given up", func(t *testing.T) { r.backUpAsAnotherEnds(t, dir) })
	t.Run("while a shard moves", func(t *testing.T) { r.backUpWhileAShardMoves(t, dir) })
}

// stalled is a receiver that lets the cluster get no further than its first note, until meanwhile has run.
type stalled func()

func (meanwhile stalled) Write(p []byte) (int, error) {
	meanwhile()
	return len(p), nil
}

func (r *rig) backUpAsAnotherEnds(t *testing.T, dir string) {
	api, retried := dial(t, r.nodes[0].URL), make(chan error, 1)
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	err := r.nodes[0].Cluster.Backups().Send(ctx, wire.BackupRequest{}, func(string) io.Writer {
		return stalled(sync.OnceFunc(func() {
			giveUp()
			go func() {
				_, err := backup.Take(t.Context(), api, dir, nil)
				retried <- err
			}()
			time.Sleep(300 * time.Millisecond) //nolint:forbidigo // it bounds the wait for a refusal, which must not come
		}))
	})
	require.Error(t, err)
	require.NoError(t, <-retried)
}

func (r *rig) backUpWhileAShardMoves(t *testing.T, dir string) {
	ctx, api := t.Context(), dial(t, r.nodes[0].URL)
	err := r.nodes[0].Cluster.Backups().Send(ctx, wire.BackupRequest{}, func(string) io.Writer {
		return stalled(sync.OnceFunc(func() {
			_, err := backup.Take(ctx, dial(t, r.nodes[1].URL), dir, nil)
			require.ErrorContains(t, err, "another backup or check is running")
			require.NoError(t, api.Drain(ctx, clustertest.NodeName(1)))
			r.settled()
		}))
	})
	require.ErrorContains(t, err, "it has moved to another node")
	result, err := backup.Take(ctx, api, dir, nil)
	require.NoError(t, err)
	require.Less(t, result.SentFiles, len(result.Files), "the archive is not sent again")

	err = r.nodes[0].Cluster.Backups().Send(ctx, wire.BackupRequest{}, func(string) io.Writer {
		return stalled(sync.OnceFunc(func() {
			require.NoError(t, r.client().Call(ctx, http.MethodDelete, "/v1/cluster/drains/n1", nil, nil))
			time.Sleep(time.Second) //nolint:forbidigo // it bounds the wait for a move, which must not come
		}))
	})
	require.NoError(t, err, "rebalancing waits for the backup")
	require.Contains(t, slices.Collect(maps.Values(r.settled())), clustertest.NodeName(1))
}

func testCheck(t *testing.T, engines *shared) {
	r, ctx := newRig(t, engines, 0), t.Context()
	r.addEdited(func(c *server.Config) { c.ScrubRate = 1 << 30 })
	q, api := r.queue("q", native.Fields{"tiers": native.ManualMoves()}), dial(t, r.URL())
	for _, tier := range []string{"cold", "warm"} {
		r.fill(q, 3, 0)
		require.NoError(t, q.Move(ctx, tier))
	}
	check := func(mend bool) client.ShardCheck {
		found, err := api.CheckShard(ctx, r.status().Shards[0].Name, mend)
		require.NoError(t, err)
		return found
	}
	spoil := func(part string) (spoiled []string) {
		for _, key := range engines.Bucket.Keys(t, r.config.Etcd.Cluster+"/") {
			if strings.Contains(key, part) {
				_, err := engines.Bucket.Client.PutObject(ctx, s3test.Bucket, key, bytes.NewReader(make([]byte, 4096)), 4096, minio.PutObjectOptions{})
				require.NoError(t, err)
				spoiled = append(spoiled, key)
			}
		}
		require.NotEmpty(t, spoiled)
		return spoiled
	}
	sound := check(false)
	require.Empty(t, sound.Findings)
	require.EqualValues(t, 6, sound.Messages)

	spoil("/mirror/pack")
	found := check(false).Findings
	require.Contains(t, found[0].Text, "mirror/pack")
	require.EqualValues(t, 3, found[len(found)-1].Messages)
	_, err := backup.Take(ctx, api, t.TempDir(), nil)
	require.ErrorContains(t, err, "damaged files")
	require.NoError(t, r.nodes[0].Cluster.Scrub(ctx))
	require.Empty(t, check(false).Findings, "the scrub has stored the block again")

	spoil("/mirror/")
	require.Equal(t, "bad_index", check(false).Findings[0].Kind)
	require.Empty(t, check(true).Findings)

	segment := spoil(".jsonl.gz")[0]
	found = check(false).Findings
	require.Equal(t, "damaged", found[0].Kind)
	require.Contains(t, found[0].Files[0], segment)
	require.EqualValues(t, 3, found[0].Messages)
	r.clock.Advance(time.Minute)
	require.NoError(t, r.nodes[0].Cluster.Scrub(ctx))
	stats, err := q.Stats(ctx)
	require.NoError(t, err)
	require.Equal(t, 3, stats.Damaged)
	daemontest.Await(t, "the problem", func() bool { return strings.Contains(fmt.Sprint(r.nodes[0].Health.Local()), "scrub_found_damage") })
	var metrics []byte
	require.NoError(t, r.client().Call(ctx, http.MethodGet, "/metrics", nil, &metrics))
	require.Contains(t, string(metrics), "tierq_scrub_damaged_ranges_total 1")
}
