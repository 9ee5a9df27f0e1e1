//go:build faults

package awstest

import (
	"testing"

	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/daemontest"
)

// RunAgainstACluster runs tests with three nodes for each server that they start.
func RunAgainstACluster(t *testing.T, tests map[string]func(*testing.T)) {
	engines := clustertest.Start(t)
	single := deploy
	t.Cleanup(func() { deploy = single })
	deploy = func(t *testing.T, env []string) Deployment {
		return threeNodes(engines.Nodes(t, 3, daemontest.Options{Env: append(env, "TIERQ_CLUSTER_SHARDS=6")}).Nodes)
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) { t.Run("alone", test) }) // each is parallel, and ten clusters at once are too many
	}
}

// threeNodes is called through its first node, which has to forward for two queues in three.
type threeNodes []*daemontest.Daemon

func (c threeNodes) URL() string { return c[0].URL() }

func (c threeNodes) Kill() {
	for _, node := range c {
		node.Kill()
	}
}

func (c threeNodes) Restart() {
	for _, node := range c {
		node.Restart()
	}
}
