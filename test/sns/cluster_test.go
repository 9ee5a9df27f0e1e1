//go:build faults

package sns

import (
	"testing"

	"github.com/tierq/tierq/test/awstest"
)

// TestAgainstACluster runs the whole suite again, on three nodes. "make test-cluster" runs it.
func TestAgainstACluster(t *testing.T) {
	awstest.RunAgainstACluster(t, map[string]func(*testing.T){"SNS": TestSNS, "KillAndRestart": TestKillAndRestart})
}
