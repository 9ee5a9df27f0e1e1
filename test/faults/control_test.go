//go:build faults

package faults

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/history"
)

// loss is what the suite prints when it catches a loss.
const loss = `broken promise.*(damaged|refuses its own data|exited)|confirmed message lost|acknowledged message returned`

// lossInSubscription is what the suite prints when a subscription of the standard topic has lost messages.
const lossInSubscription = `queue (lagging|filtered) has \d+ damaged|damaged messages in queue (lagging|filtered)`

// secondCopy is what the suite prints when SNS has put a message into its queue twice.
const secondCopy = `queue forwarded: \d+ broken promises:\s+(ids and messages do not pair|acknowledged message returned)`

// TestControls shows that the suite can fail: it runs it against binaries that each have one flaw.
// The evidence tells a catch of that flaw from a failure for some other reason.
func TestControls(t *testing.T) {
	t.Parallel()
	for flaw, c := range map[string]struct{ test, evidence string }{
		"redis-unsynced":   {"TestPowerCuts", loss},
		"rocksdb-unsynced": {"TestPowerCuts", loss},
		"archive-unsynced": {"TestPowerCuts", loss},
		"early-drop":       {"TestCrashes", loss},
		"early-reclaim":    {"TestDeliveryRules", lossInSubscription},
		"forward-twice":    {"TestDeliveryRules", secondCopy},
		"short-lease":      {"TestDeliveryRules", history.ErrSharedLease.Error()},
		"counted-release":  {"TestDeliveryRules", history.ErrMiscounted.Error()},
		"short-delay":      {"TestDeliveryRules", history.ErrEarly.Error()},
		"retries-first":    {"TestDeliveryRules", history.ErrStarved.Error()},
	} {
		t.Run(flaw, func(t *testing.T) {
			t.Parallel()
			self, err := os.Executable()
			require.NoError(t, err)
			output, err := exec.Command(self, "-test.run=^"+c.test+"$", "-crashes=100", "-cuts=50",
				"-sabotage="+flaw, "-rigged="+rigged(t), fmt.Sprint("-seed=", *seed)).CombinedOutput()
			require.Error(t, err, "%s passed in spite of the flaw", c.test)
			caught := regexp.MustCompile(c.evidence).Find(output)
			require.NotNil(t, caught, "%s failed for another reason:\n%s", c.test, output)
			t.Logf("caught: %s", caught)
		})
	}
}
