//go:build faults

package awstest

import (
	"testing"

	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/s3test"
)

// RunAgainstACluster runs tests with three nodes for each server that they start.
func RunAgainstACluster(t *testing.T, tests map[string]func(*testing.T)) {
	bucket := s3test.Start(t)
	single := deploy
	t.Cleanup(func() { deploy = single })
	deploy = func(t *testing.T, env []string) Deployment {
		return threeNodes{clustertest.Start(t, bucket, 3, daemontest.Options{Env: append(env, "TIERQ_CLUSTER_SHARDS=6")})}
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) { t.Run("alone", test) }) // each is parallel, and ten clusters at once are too many
	}
}

// threeNodes is called through its first node, which has to forward for two queues in three.
type threeNodes struct{ *clustertest.Cluster }

func (c threeNodes) URL() string { return c.Nodes[0].URL() }
