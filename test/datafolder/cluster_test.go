package datafolder

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tierq/tierq/cluster"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cold/bucket"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/s3test"
	"github.com/tierq/tierq/test/servertest"
)

// A cluster's archive has these beside the notes.
const (
	stateFile  = "engines.json"
	objectsDir = "bucket"
)

// clusterState is what etcd held when the cluster's only node was lost. The rest of an archive is that node's data folder.
type clusterState struct {
	Name     string
	Revision int64
	Records  map[string][]byte // those that no lease would have ended

	formerState
}

func TestMain(m *testing.M) { daemontest.Main(m) }

func TestEveryClusterOpensWhole(t *testing.T) {
	e := engines{Bucket: s3test.Start(t), Etcd: clustertest.StartEtcd(t, daemontest.Loopback)}
	eachArchive(t, "cluster", e.generate, func(t *testing.T, dir string) {
		state, saved := takeJSON[clusterState](t, filepath.Join(dir, stateFile)), takeJSON[notes](t, filepath.Join(dir, notesFile))
		if state.RedisGroup != "" {
			e.upgrade(t, dir, state, saved)
			return
		}
		e.loadEtcd(t, state)
		e.loadBucket(t, state.Name, dir)
		verifyCluster(t, servertest.Start(t, e.nodeConfig(t, state.Name, dir)), saved)
	})
}

func verifyCluster(t *testing.T, srv *servertest.Server, saved notes) {
	s := newSample(t, srv.URL)
	s.notes = saved
	s.verify(leasesKept, srv.Clock.Advance)
}

type engines struct {
	Bucket *s3test.Server
	Etcd   *clustertest.Etcd
}

func (e engines) nodeConfig(t *testing.T, name, dir string) server.Config {
	location, err := bucket.Parse(e.Bucket.URL(name))
	require.NoError(t, err)
	return server.Config{DataDir: dir, RootToken: clustertest.Token, RedisProgram: daemontest.ReplicableRedis(t), Cluster: &cluster.Config{
		Node:    clustertest.NodeName(0),
		Engines: cluster.Engines{Etcd: directory.Options{Endpoints: e.Etcd.Endpoints(), Cluster: name}, Bucket: location, Shards: 2},
	}}
}

// generate stops the bucket half way, so that no checkpoint covers the rest of the journal.
func (e engines) generate(t *testing.T, archive string) {
	state, dir := clusterState{Name: strings.TrimSuffix(filepath.Base(archive), archiveSuffix)}, t.TempDir()
	srv := servertest.Start(t, e.nodeConfig(t, state.Name, dir))
	s := newSample(t, srv.URL)
	s.writeCheckpointed()
	srv.Restart()
	_, err := s.client.Jobs(t.Context()) // asks every shard, so all are open again
	require.NoError(t, err)
	e.Bucket.Set(s3test.Down)
	s.writeJournaled()
	state.Revision, state.Records = e.saveEtcd(t, state.Name)
	for _, key := range e.Bucket.Keys(t, state.Name+"/") {
		require.NoError(t, e.Bucket.Client.FGetObject(t.Context(), s3test.Bucket, key, filepath.Join(dir, objectsDir, key), minio.GetObjectOptions{}))
	}
	writeJSON(t, filepath.Join(dir, stateFile), state)
	s.writeNotes(dir)
	pack(t, dir, archive)
	s.requireRunningJobs()
	e.Bucket.Set(s3test.Up)
}

func (e engines) dialEtcd(t *testing.T) *clientv3.Client {
	etcd, err := clientv3.New(clientv3.Config{Endpoints: e.Etcd.Endpoints(), DialTimeout: time.Minute})
	require.NoError(t, err)
	t.Cleanup(func() { etcd.Close() })
	return etcd
}

func (e engines) saveEtcd(t *testing.T, name string) (revision int64, records map[string][]byte) {
	reply, err := e.dialEtcd(t).Get(t.Context(), "/tierq/"+name+"/", clientv3.WithPrefix())
	require.NoError(t, err)
	records = map[string][]byte{}
	for _, record := range reply.Kvs {
		if record.Lease == 0 {
			records[string(record.Key)] = record.Value
		}
	}
	return reply.Header.Revision, records
}

// loadEtcd writes until etcd has passed the saved revision, since Redis refuses an owner with a lower one.
func (e engines) loadEtcd(t *testing.T, state clusterState) {
	etcd := e.dialEtcd(t)
	for revision := int64(0); revision <= state.Revision; {
		for key, value := range state.Records {
			reply, err := etcd.Put(t.Context(), key, string(value))
			require.NoError(t, err)
			revision = reply.Header.Revision
		}
	}
}

// loadBucket replaces the objects of a cluster with those of an unpacked archive.
func (e engines) loadBucket(t *testing.T, name, dir string) {
	for _, key := range e.Bucket.Keys(t, name+"/") {
		require.NoError(t, e.Bucket.Client.RemoveObject(t.Context(), s3test.Bucket, key, minio.RemoveObjectOptions{}))
	}
	objects := filepath.Join(dir, objectsDir)
	require.NoError(t, fs.WalkDir(os.DirFS(objects), ".", func(key string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			_, err = e.Bucket.Client.FPutObject(t.Context(), s3test.Bucket, key, filepath.Join(objects, key), minio.PutObjectOptions{})
		}
		return err
	}))
}
