//go:build faults

package sqs

import (
	"testing"

	"github.com/tierq/tierq/test/awstest"
)

// TestAgainstACluster runs the whole suite again, on three nodes. "make test-cluster" runs it.
func TestAgainstACluster(t *testing.T) {
	awstest.RunAgainstACluster(t, map[string]func(*testing.T){
		"Access": TestAccess, "Scripts": TestScripts, "Celery": TestCelery, "AWSCLI": TestAWSCLI, "DeadLetters": TestDeadLetters,
		"KillAndRestart": TestKillAndRestart, "FIFOQueues": TestFIFOQueues, "StandardQueues": TestStandardQueues,
		"Queues": TestQueues, "PublicURL": TestPublicURL,
	})
}
