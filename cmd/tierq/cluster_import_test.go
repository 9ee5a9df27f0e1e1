package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/require"
	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/hot/hottest"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/recovery/backup"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/s3test"
)

// importRig is a cluster of one node, and a single node to import into it.
type importRig struct {
	*testing.T
	cluster  *clustertest.Cluster
	single   *daemontest.Daemon
	from, to *client.Client
	flags    []string // of the import
}

func asDaemon(t *testing.T, args ...string) daemontest.Options {
	self, err := os.Executable()
	require.NoError(t, err)
	return daemontest.Options{Program: self, Args: args, Env: append(s3test.Env(), asTierq+"=1", "TIERQ_ROOT_TOKEN="+clustertest.Token)}
}

func newImportRig(t *testing.T, bucket *s3test.Server, singleArgs ...string) *importRig {
	r := &importRig{T: t, cluster: clustertest.Start(t, bucket, 1, asDaemon(t)), single: daemontest.Start(t, asDaemon(t, singleArgs...))}
	r.from, r.to = r.dial(r.single, clustertest.Token), r.dial(r.cluster.Nodes[0], clustertest.Token)
	r.flags = []string{
		"--from", r.single.DataDir, "--cluster-name", r.cluster.Name, "--cluster-peers", r.cluster.Peers[0],
		"--root-token", clustertest.Token, "--cold-url", bucket.URL(r.cluster.Name),
	}
	return r
}

func (r *importRig) dial(d *daemontest.Daemon, token string) *client.Client {
	c, err := client.New(d.URL(), client.Options{Token: token})
	require.NoError(r, err)
	r.Cleanup(c.Close)
	return c
}

func (r *importRig) line() string { return "cluster import " + strings.Join(r.flags, " ") }

func (r *importRig) refused(why string) {
	r.Helper()
	_, err := run(r.T, r.line())
	require.ErrorContains(r, err, why)
}

// importWith runs an import that tells progress of its stages.
func (r *importRig) importWith(ctx context.Context, progress backup.Progress) error {
	command := clusterImportCommand()
	command.Action = func(ctx context.Context, command *cli.Command) error {
		c, err := importSettings(command)
		require.NoError(r, err)
		c.Progress = progress
		_, err = server.Import(ctx, c)
		return err
	}
	return command.Run(ctx, append([]string{"import"}, r.flags...))
}

func (r *importRig) create(c *client.Client, name string, settings client.Settings) *client.Queue {
	_, err := c.Queue(name).Put(r.Context(), settings)
	require.NoError(r, err)
	return c.Queue(name)
}

func (r *importRig) send(q *client.Queue, messages ...client.Outgoing) []string {
	ids, err := q.Send(r.Context(), messages...)
	require.NoError(r, err)
	return ids
}

// fillTiers leaves n messages in each tier, and gives the bodies by id.
func (r *importRig) fillTiers(q *client.Queue, n, size int) map[string]string {
	bodies := map[string]string{}
	for _, tier := range []string{"cold", "warm", ""} {
		messages := make([]client.Outgoing, n)
		for i := range messages {
			messages[i].Body = make([]byte, size)
			rand.Read(messages[i].Body)
		}
		for i, id := range r.send(q, messages...) {
			bodies[id] = string(messages[i].Body)
		}
		if tier != "" {
			_, err := q.Move(r.Context(), tier)
			require.NoError(r, err)
		}
	}
	tiers := r.info(q).Stats.Tiers
	require.Equal(r, []int64{int64(n), int64(n), int64(n)}, []int64{tiers.Hot.Messages, tiers.Warm.Messages, tiers.Cold.Messages})
	return bodies
}

// fillTopic leaves a topic with two subscriptions, one of them ahead of the other. check reads them in the cluster.
func (r *importRig) fillTopic() (check func()) {
	ctx, bodies := r.Context(), map[string]string{}
	publish := func(c *client.Client, body string) string {
		ids, err := c.Topic("news").Publish(ctx, client.Outgoing{Body: []byte(body)})
		require.NoError(r, err)
		bodies[ids[0]] = body
		return ids[0]
	}
	topic := r.from.Topic("news")
	_, err := topic.Put(ctx, client.Settings{Partitions: new(2)})
	require.NoError(r, err)
	for _, name := range []string{"ahead", "behind"} {
		_, err := topic.Subscribe(ctx, name, client.Settings{})
		require.NoError(r, err)
	}
	old := publish(r.from, "old")
	r.settled(r.from.Queue("ahead").Ack(ctx, r.receive(r.from.Queue("ahead"), 1)[0].Receipt))
	_, err = topic.Move(ctx, "cold")
	require.NoError(r, err)
	publish(r.from, "recent")
	return func() {
		publish(r.to, "new")
		r.requireBodies(r.to.Queue("behind"), bodies)
		delete(bodies, old)
		r.requireBodies(r.to.Queue("ahead"), bodies)
	}
}

func (r *importRig) info(q *client.Queue) client.QueueInfo {
	info, err := q.Info(r.Context())
	require.NoError(r, err)
	return info
}

func (r *importRig) receive(q *client.Queue, n int) []client.Message {
	messages, _, err := q.Receive(r.Context(), client.ReceiveOptions{Max: n, Visibility: new(time.Hour)})
	require.NoError(r, err)
	return messages
}

func (r *importRig) requireBodies(q *client.Queue, want map[string]string) {
	r.Helper()
	seen := 0
	for messages := r.receive(q, 100); len(messages) > 0; messages = r.receive(q, 100) {
		for _, m := range messages {
			require.Zero(r, strings.Compare(want[m.ID], string(m.Body)), m.ID)
			seen++
		}
	}
	require.Len(r, want, seen)
}

func (r *importRig) settled(failures []client.Failure, err error) {
	r.Helper()
	require.NoError(r, err)
	require.Empty(r, failures)
}

// objects lists what imports have in the bucket.
func (r *importRig) objects() []string {
	return slices.DeleteFunc(r.cluster.Bucket.Keys(r.T, r.cluster.Name), func(key string) bool { return !strings.Contains(key, r.cluster.Name+"/i") })
}

// copies counts the folders that imports have in the bucket.
func (r *importRig) copies() int {
	folders := map[string]bool{}
	for _, key := range r.objects() {
		_, rest, _ := strings.Cut(key, r.cluster.Name+"/i")
		folder, _, _ := strings.Cut(rest, "/")
		folders[folder] = true
	}
	return len(folders)
}

// namespaces counts those that imports have in Redis.
func (r *importRig) namespaces() int {
	primary := clustertest.DialRedis(r.T, r.cluster.Nodes[0].DataDir)
	heads, err := primary.Keys(r.Context(), "tierq:{"+r.cluster.Name+"/i*}:head").Result()
	require.NoError(r, err)
	return len(heads)
}

func (r *importRig) corrupt(part string) {
	objects, store := r.objects(), r.cluster.Bucket.Client
	key := objects[slices.IndexFunc(objects, func(key string) bool { return strings.Contains(key, part) })]
	object, err := store.GetObject(r.Context(), s3test.Bucket, key, minio.GetObjectOptions{})
	require.NoError(r, err)
	data, err := io.ReadAll(object)
	require.NoError(r, err)
	data[len(data)/2]++
	_, err = store.PutObject(r.Context(), s3test.Bucket, key, bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{})
	require.NoError(r, err)
}

func TestClusterImport(t *testing.T) {
	for _, variable := range s3test.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	bucket := s3test.Start(t)
	t.Run("everything carries over", func(t *testing.T) { importEverything(newImportRig(t, bucket)) })
	t.Run("from a backup, and back", func(t *testing.T) { restoreBothWays(t, bucket) })
	t.Run("refusals", func(t *testing.T) { importRefusals(newImportRig(t, bucket)) })
	t.Run("interruptions, from an outside Redis and a bucket", func(t *testing.T) {
		url := hottest.Start(t).URL()
		r := newImportRig(t, bucket, "--redis-url", url, "--cold-url", bucket.URL("single"))
		importInterrupted(r, url)
	})
}

func importEverything(r *importRig) {
	ctx := r.Context()
	bodies := r.fillTiers(r.create(r.from, "tiers", client.Settings{Encrypted: new(true)}), 300, 10_000) // more than one batch
	r.create(r.from, "z-dead", client.Settings{})
	work := r.create(r.from, "work", client.Settings{
		History:    new(client.Seconds(3600)),
		DeadLetter: client.Removable[client.DeadLetter]{Given: true, Value: &client.DeadLetter{Queue: "z-dead", MaxReceives: 1}},
	})
	ids := r.send(work, client.Outgoing{Body: []byte("done")}, client.Outgoing{Body: []byte("held")},
		client.Outgoing{Body: []byte("failing")}, client.Outgoing{Body: []byte("later"), Delay: new(10 * time.Minute)})
	leased := r.receive(work, 3)
	r.settled(work.Ack(ctx, leased[0].Receipt))
	fifo := r.create(r.from, "order.fifo", client.Settings{FIFO: new(true)})
	first := client.Outgoing{Body: []byte("first"), Group: "g", DedupID: "1"}
	order := r.send(fifo, first, client.Outgoing{Body: []byte("second"), Group: "g", DedupID: "2"})
	head := r.receive(fifo, 1)[0]
	key, err := r.from.CreateKey(ctx, client.KeyRequest{Tenant: "acme", Scopes: []string{"admin"}, ExpiresAt: "2999-01-01"})
	require.NoError(r, err)
	theirs := r.fillTiers(r.create(r.dial(r.single, key.Token), "tiers", client.Settings{}), 1, 10)
	_, err = r.to.PutTenant(ctx, "acme", client.TenantQuota{Queues: new(7)})
	require.NoError(r, err)
	_, err = r.to.CreateKey(ctx, client.KeyRequest{Tenant: "acme", Scopes: []string{"read"}})
	require.NoError(r, err)
	checkTopic := r.fillTopic()
	before := r.info(work)
	r.single.Kill() // so the latest changes are only in the journal

	r.refused("a tenant named acme too")
	output := mustRun(r.T, r.line()+" --merge-tenants")
	require.Contains(r, output, "Queues: 8. Messages: 911. Keys: 1.")
	require.Contains(r, output, "Archive files: 6.")
	require.Contains(r, output, "already had the tenant acme")

	work, fifo = r.to.Queue("work"), r.to.Queue("order.fifo")
	after := r.info(work)
	for _, info := range []*client.QueueInfo{&before, &after} {
		info.Stats.Tiers, info.Placement = wire.Tiers{}, nil
	}
	require.Equal(r, before, after)
	require.Equal(r, []int64{2, 1, 1}, []int64{after.Stats.InFlight, after.Stats.Delayed, after.Stats.History})
	done, err := work.Message(ctx, ids[0])
	require.NoError(r, err)
	require.Equal(r, "acknowledged done", done.State+" "+string(done.Body))
	r.settled(work.Ack(ctx, leased[1].Receipt))
	r.settled(work.Nack(ctx, client.NackOptions{Delay: new(time.Duration(0))}, leased[2].Receipt))
	daemontest.Await(r, "the dead letter", func() bool {
		require.Empty(r, r.receive(work, 10))
		return r.info(r.to.Queue("z-dead")).Stats.Ready == 1
	})
	require.Equal(r, "failing", string(r.receive(r.to.Queue("z-dead"), 1)[0].Body))

	require.Equal(r, order[:1], r.send(fifo, first), "a repeat")
	require.Empty(r, r.receive(fifo, 10), "the group waits for its head")
	r.settled(fifo.Ack(ctx, head.Receipt))
	r.requireBodies(fifo, map[string]string{order[1]: "second"})
	r.requireBodies(r.to.Queue("tiers"), bodies)
	checkTopic()
	acme := r.dial(r.cluster.Nodes[0], key.Token)
	daemontest.Await(r, "the key", func() bool {
		who, err := acme.WhoAmI(ctx)
		return err == nil && who.ExpiresAt == key.ExpiresAt
	})
	r.requireBodies(acme.Queue("tiers"), theirs)

	require.NoError(r, fifo.Delete(ctx))
	require.Contains(r, mustRun(r.T, r.line()), "Already imported")
	_, err = fifo.Info(ctx)
	require.Error(r, err, "a second run brings nothing back")
	require.Equal(r, 1, r.copies())
	other := clustertest.Start(r.T, r.cluster.Bucket, 1, asDaemon(r.T))
	_, err = run(r.T, strings.NewReplacer(r.cluster.Name, other.Name, r.cluster.Peers[0], other.Peers[0]).Replace(r.line()))
	require.ErrorContains(r, err, "another cluster")

	mark := filepath.Join(r.single.DataDir, "IMPORTED")
	require.Contains(r, daemontest.Refusal(r, r.single.Options), mark)
	require.NoError(r, os.Remove(mark))
	r.single.Restart()
	r.requireBodies(r.dial(r.single, clustertest.Token).Queue("tiers"), bodies)
}

func importRefusals(r *importRig) {
	ctx := r.Context()
	q := r.create(r.from, "orders", client.Settings{})
	bodies := r.fillTiers(q, 100, 1000)
	r.create(r.from, "copies", client.Settings{})
	r.refused("in use")

	job, err := q.Replay(ctx, "copies", client.Filter{}, 1)
	require.NoError(r, err)
	r.single.Stop()
	r.refused("job " + job)
	r.single.Restart()
	require.NoError(r, r.dial(r.single, clustertest.Token).CancelJob(ctx, job))
	r.single.Stop()

	segments, err := filepath.Glob(filepath.Join(r.single.DataDir, "cold/archives/*/*/*/*/*/*.gz"))
	require.NoError(r, err)
	require.NoError(r, os.Rename(segments[0], segments[0]+".away"))
	r.refused("the store is damaged")
	require.NoError(r, os.Rename(segments[0]+".away", segments[0]))

	clash := r.create(r.to, "orders", client.Settings{})
	r.refused("nothing was copied: the cluster already has a queue named default/orders")
	require.Empty(r, r.objects())
	require.NoError(r, clash.Delete(ctx))

	at := func(when string, act func()) backup.Progress {
		return func(stage string, _ int64) io.Writer {
			if stage == when {
				act()
			}
			return io.Discard
		}
	}
	for part, why := range map[string]string{"/mirror/pack/": "checksum", "/archives/": "differs from the source's"} {
		err := r.importWith(ctx, at("verifying the copy", func() { r.corrupt(part) }))
		require.ErrorContains(r, err, "nothing was imported: verify the copy")
		require.ErrorContains(r, err, why)
		require.Empty(r, r.objects())
		require.Zero(r, r.namespaces())
		require.NoFileExists(r, filepath.Join(r.single.DataDir, "IMPORTED"))
	}

	err = r.importWith(ctx, at("publishing", func() { r.create(r.to, "orders", client.Settings{}) }))
	require.ErrorContains(r, err, "already has a queue named default/orders")
	require.Zero(r, r.info(clash).Stats.Ready)
	require.NoError(r, clash.Delete(ctx))
	mustRun(r.T, r.line())
	r.requireBodies(r.to.Queue("orders"), bodies)
}

// onWrite calls a function at each step of a stage.
type onWrite func()

func (f onWrite) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

func importInterrupted(r *importRig, redisURL string) {
	const queues = 70 // more than one step of publishing
	bodies := r.fillTiers(r.create(r.from, "orders", client.Settings{}), 300, 10_000)
	for i := range queues {
		r.send(r.create(r.from, fmt.Sprint("q", i), client.Settings{}), client.Outgoing{Body: []byte("one")})
	}
	r.single.Stop()
	r.refused("--from-redis-url")
	r.flags = append(r.flags, "--from-redis-url", redisURL)

	killed := shell(r.T, `tierq "$@"`)
	killed.Args = append(killed.Args, strings.Fields(r.line())...)
	require.NoError(r, killed.Start())
	daemontest.Await(r, "a part of the copy", func() bool { return len(r.objects()) > 1 })
	require.NoError(r, killed.Process.Kill())
	require.Error(r, killed.Wait())

	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	err := r.importWith(ctx, func(stage string, _ int64) io.Writer {
		if stage == "publishing" {
			return onWrite(cancel)
		}
		return io.Discard
	})
	require.ErrorContains(r, err, "Run the import again")
	require.Contains(r, daemontest.Refusal(r, r.single.Options), "was imported")
	deleted := 0
	for i := 0; i < queues && deleted == 0; i++ { // one that was published in part must still arrive whole
		if r.to.Queue(fmt.Sprint("q", i)).Delete(r.Context()) == nil {
			deleted++
		}
	}
	require.Equal(r, 1, deleted)

	require.Contains(r, mustRun(r.T, r.line()), "Queues: 71. Messages: 970.")
	require.Equal(r, []int{1, 1}, []int{r.copies(), r.namespaces()})
	r.requireBodies(r.to.Queue("orders"), bodies)
	for i := range queues {
		require.EqualValues(r, 1, r.info(r.to.Queue(fmt.Sprint("q", i))).Stats.Ready)
	}
	require.NoDirExists(r, filepath.Join(r.single.DataDir, "import.tmp"))
}
