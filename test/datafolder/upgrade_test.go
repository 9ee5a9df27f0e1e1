package datafolder

import (
	"net"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cluster/etcd"
	"github.com/tierq/tierq/cluster/link"
	"github.com/tierq/tierq/hot/hottest"
	"github.com/tierq/tierq/hot/redisproc"
	"github.com/tierq/tierq/internal/relay"
	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/s3test"
	"github.com/tierq/tierq/test/servertest"
)

// formerState is the Redis group of a cluster of the first release, whose nodes kept nothing that matters.
type formerState struct {
	RedisGroup   string     `json:",omitempty"`
	RedisServers []string   `json:",omitempty"`
	Keys         [][][]byte `json:",omitempty"` // the commands that make them
}

// A formerRedis is the primary of a group. Its other servers are down.
type formerRedis struct {
	*redisproc.Server
	url     string
	members *strings.Replacer // for the roster
}

// startFormerRedis gives the upgrade a user that cannot write.
func startFormerRedis(t *testing.T, state formerState, group string) formerRedis {
	redis, err := redisproc.Start(t.Context(), redisproc.Options{Dir: t.TempDir(), Settings: "user old on >p@ss ~* +@read +@connection +info\n"})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, redis.Close()) })
	listener, down := listen(t), daemontest.Loopback.Address(daemontest.FreePorts(t, 1))
	t.Cleanup(relay.ToSocket(listener, redis.Socket()))
	return formerRedis{
		redis, "redis+sentinel://old:p%40ss@" + down + "," + down + "/" + group,
		strings.NewReplacer(state.RedisServers[0], down, state.RedisServers[1], listener.Addr().String(), state.RedisServers[2], down),
	}
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return listener
}

// load writes all keys but those of one shard.
func (r formerRedis) load(t *testing.T, state formerState, without string) {
	client := hottest.Client(t, r.Server)
	for _, command := range state.Keys {
		var args []any
		for _, word := range command {
			args = append(args, word)
		}
		if !strings.Contains(string(command[1]), "/"+without+"-") {
			require.NoError(t, client.Do(t.Context(), args...).Err())
		}
	}
}

// upgrade moves the second shard into a Redis group of its own, and then takes the cluster through each way of an upgrade.
func (e engines) upgrade(t *testing.T, dir string, state clusterState, saved notes) {
	prefix, old := "/tierq/"+state.Name+"/", e.dialEtcd(t)
	first, second := startFormerRedis(t, state.formerState, state.RedisGroup), startFormerRedis(t, state.formerState, "second")
	shard, err := stored.Decode[directory.Shard](state.Records[prefix+"shard/s1"])
	require.NoError(t, err)
	shard.Group = "second"
	roster := string(state.Records[prefix+"roster/"+state.RedisGroup])
	state.Records[prefix+"shard/s1"] = stored.Encode(shard)
	state.Records[prefix+"roster/"+state.RedisGroup] = []byte(first.members.Replace(roster))
	state.Records[prefix+"roster/second"] = []byte(second.members.Replace(roster))
	state.Records[prefix+"pin/shop/"] = stored.Encode(directory.Pin{Tenant: "shop", Node: clustertest.NodeName(0)})
	e.loadEtcd(t, state)
	e.loadBucket(t, state.Name, dir)

	both := first.url + " " + second.url
	run := func(t *testing.T, want string, succeeds bool, more ...string) {
		t.Helper()
		output, err := daemontest.Command(t, append([]string{
			"cluster", "upgrade", "--cluster-name", state.Name, "--cluster-etcd", e.Etcd.URL(), "--cold-url", e.Bucket.URL(state.Name),
			"--root-token", clustertest.Token, "--cluster-redis",
		}, more...)...).CombinedOutput()
		require.Contains(t, string(output), want)
		require.Equal(t, succeeds, err == nil)
	}
	verify := func(t *testing.T, config server.Config) {
		srv := servertest.Start(t, config)
		s := newSample(t, srv.URL)
		_, err := s.client.Jobs(t.Context()) // asks every shard, so all are loaded
		require.NoError(t, err)
		require.Empty(t, e.Bucket.Keys(t, state.Name+"/"+state.Name+"/upgrade/"))
		status, err := s.client.Cluster(t.Context())
		require.NoError(t, err)
		require.Len(t, status.Pins, 1)
		run(t, "Nothing was changed", true, both)
		run(t, "can never serve it again", false, both, "--undo")
		srv.Restart()
		verifyCluster(t, srv, saved)
	}

	t.Run("refusals", func(t *testing.T) {
		require.ErrorContains(t, refusal(t, e.nodeConfig(t, state.Name, t.TempDir())), `run "tierq cluster upgrade"`)
		mistyped := e.nodeConfig(t, "elsewhere", t.TempDir())
		mistyped.Cluster.Etcd.Cluster = state.Name
		require.ErrorContains(t, refusal(t, mistyped), "it has a cluster of the first release")

		output, err := daemontest.Command(t, "serve", "--data-dir", t.TempDir(), "--cluster-etcd", e.Etcd.URL(), "--cluster-redis", both,
			"--cold-url", e.Bucket.URL(state.Name)).CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(output), `run "tierq cluster upgrade"`)

		_, err = old.Put(t.Context(), prefix+"member/awake", "")
		require.NoError(t, err)
		run(t, "stop every old node first", false, both)
		_, err = old.Delete(t.Context(), prefix+"member/awake")
		require.NoError(t, err)
		run(t, "it has been flushed", false, both)
		first.load(t, state.formerState, "s1")
		second.load(t, state.formerState, "s0")
		run(t, "the Redis group second, which cluster-redis lacks", false, first.url)
	})
	ownEtcd := func(t *testing.T) server.Config {
		config := e.nodeConfig(t, state.Name, t.TempDir())
		config.Cluster.Etcd.Endpoints, config.Cluster.StartEtcd = nil, etcd.Start
		return config
	}
	t.Run("undone", func(t *testing.T) {
		_, before := e.saveEtcd(t, state.Name)
		run(t, "Shards: 2", true, both)
		run(t, "Nothing was changed", true, both)
		_, fenced := e.saveEtcd(t, state.Name)
		identity, err := stored.Decode[directory.Identity](fenced[prefix+"identity"])
		require.NoError(t, err)
		require.Greater(t, identity.Format, 1, "an old node refuses to start")
		_, err = stored.Decode[directory.Pin](fenced[prefix+"pin/~upgraded"])
		require.ErrorContains(t, err, "cannot unmarshal", "an old node that was cut off cannot catch up")

		run(t, "The old nodes can start again", true, both, "--undo")
		_, after := e.saveEtcd(t, state.Name)
		require.Equal(t, before, after)
		require.Empty(t, e.Bucket.Keys(t, state.Name+"/"+state.Name+"/upgrade/"))
		require.ErrorContains(t, refusal(t, ownEtcd(t)), `run "tierq cluster upgrade"`)
	})
	t.Run("an old node starts meanwhile", func(t *testing.T) {
		former, err := directory.OpenFormer(t.Context(), directory.Options{Endpoints: e.Etcd.Endpoints(), Cluster: state.Name})
		require.NoError(t, err)
		defer former.Close()
		_, err = old.Put(t.Context(), prefix+"version", "")
		require.NoError(t, err)
		require.ErrorContains(t, former.Fence(t.Context()), "an old node has run meanwhile")
	})
	t.Run("into the nodes' own etcd", func(t *testing.T) {
		run(t, "Shards: 2", true, both)
		verify(t, ownEtcd(t))
	})
	t.Run("a hot tier is lost just after it was loaded", func(t *testing.T) {
		e.loadBucket(t, state.Name, dir)
		run(t, "Shards: 2", true, both)
		hotCopy := e.Bucket.Keys(t, state.Name+"/"+state.Name+"/upgrade/s0-")[0]
		require.NoError(t, e.Bucket.Client.RemoveObject(t.Context(), s3test.Bucket, hotCopy, minio.RemoveObjectOptions{}))
		srv := servertest.Start(t, ownEtcd(t))
		done, err := server.RecoverCluster(t.Context(), srv.Config, false, func(why string) { t.Log(why) })
		require.NoError(t, err)
		require.Equal(t, []string{"Redis has lost confirmed writes of shard s0."}, done.Found)
		require.NotEmpty(t, done.Queues)
		_, err = newSample(t, srv.URL).client.Jobs(t.Context()) // asks every shard
		require.NoError(t, err)
	})
	t.Run("with cluster-etcd kept", func(t *testing.T) {
		e.loadBucket(t, state.Name, dir) // this leaves what a run does that is killed just before its last write
		run(t, "Shards: 2", true, both)
		verify(t, e.nodeConfig(t, state.Name, t.TempDir()))
	})
}

// refusal is why a node that is its own only peer does not start.
func refusal(t *testing.T, config server.Config) error {
	listener := listen(t)
	config.Cluster = new(*config.Cluster)
	config.Cluster.URL, config.Cluster.Port = "http://"+listener.Addr().String(), link.Share(listener)
	config.Cluster.Peers = []string{config.Cluster.URL}
	defer config.Cluster.Port.Close()
	_, err := server.Open(t.Context(), config)
	return err
}
