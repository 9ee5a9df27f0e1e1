package main

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/s3test"
)

// The nodes get nothing but the peers, the token and the bucket.
func TestTheSameCommandMakesACluster(t *testing.T) {
	bucket, port := s3test.Start(t), daemontest.FreePorts(t, 4)
	url := func(i int) string { return "http://" + daemontest.Loopback.Address(port+i) }
	name := func(i int) string { return fmt.Sprint("127.0.0.1-", port+i) }
	options := func(i int) daemontest.Options {
		o := asDaemon(t, "--cluster-peers", strings.Join([]string{url(0), url(1), url(2)}, ","), "--cold-url", bucket.URL("same"))
		o.Port, o.Env = port+i, append(o.Env, "TIERQ_REDIS_PROGRAM="+daemontest.ReplicableRedis(t))
		return o
	}
	c := &clustertest.Cluster{Nodes: make([]*daemontest.Daemon, 3)}
	awaitWhole := func(voters, servers []string) {
		t.Helper()
		daemontest.Await(t, "a whole cluster", func() bool {
			status := runJSON[client.Cluster](t, "cluster status --json")
			var voting []string
			for _, node := range status.Nodes {
				if node.Etcd && node.Answering {
					voting = append(voting, node.Name)
				}
			}
			return slices.Equal(voting, voters) && slices.Equal(slices.Sorted(slices.Values(status.RedisGroups[0].InSync)), servers)
		})
	}
	t.Setenv("TIERQ_URL", url(1))
	t.Setenv("TIERQ_TOKEN", clustertest.Token)

	c.Nodes[2] = daemontest.Launch(t, options(2))
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusServiceUnavailable} {
		daemontest.Await(t, "a lone node to answer "+path, func() bool {
			reply, err := http.Get(url(2) + path)
			return err == nil && reply.Body.Close() == nil && reply.StatusCode == want
		})
	}
	c.Nodes[1] = daemontest.Start(t, options(1))
	mustRun(t, "queues create q")
	mustRun(t, "send q first")

	stranger := options(0)
	stranger.Env = append(stranger.Env, "TIERQ_ROOT_TOKEN=the-token-of-another-cluster")
	require.Contains(t, daemontest.Refusal(t, stranger), "another root-token")
	c.Nodes[0] = daemontest.Start(t, options(0))
	all := []string{name(0), name(1), name(2)}
	awaitWhole(all, all)

	for _, node := range c.Nodes[1:] { // one of them is the founder
		node.Kill()
		wipeFolder(t, node.DataDir)
		node.Restart()
		awaitWhole(all, all)
	}
	c.Nodes = append(c.Nodes, daemontest.Start(t, options(3)))
	mustRun(t, "send q second --url "+url(3))
	require.Zero(t, c.Nodes[0].Stop())
	mustRun(t, "cluster remove "+name(0))
	awaitWhole(all[1:], []string{name(1), name(2), name(3)})
	require.Equal(t, "first\nsecond\n", mustRun(t, "receive q --max 2"))

	c.Kill()
	t.Run("the bucket alone brings one back", func(t *testing.T) { recoverFromTheBucketAlone(t, bucket) }) // an S3 server is slow to start
}

// wipeFolder tries again while the Redis of a killed node is still writing there.
func wipeFolder(t *testing.T, folder string) {
	t.Helper()
	daemontest.Await(t, "a folder to be wiped", func() bool { return os.RemoveAll(folder) == nil })
}
