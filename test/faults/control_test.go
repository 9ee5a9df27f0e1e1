//go:build faults

package faults

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

// evidence is what the suite prints when it catches a loss, as against failing for a reason of its own.
var evidence = regexp.MustCompile(`broken promise.*(damaged|refuses its own data|exited)|confirmed message lost|acknowledged message returned`)

// TestControls shows that the suite can fail: it runs it against binaries that each have one flaw.
func TestControls(t *testing.T) {
	t.Parallel()
	for flaw, test := range map[string]string{
		"redis-unsynced":   "TestPowerCuts",
		"rocksdb-unsynced": "TestPowerCuts",
		"archive-unsynced": "TestPowerCuts",
		"early-drop":       "TestCrashes",
	} {
		t.Run(flaw, func(t *testing.T) {
			self, err := os.Executable()
			require.NoError(t, err)
			output, err := exec.Command(self, "-test.run=^"+test+"$", "-crashes=100", "-cuts=50",
				"-sabotage="+flaw, "-rigged="+rigged(t), fmt.Sprint("-seed=", *seed)).CombinedOutput()
			require.Error(t, err, "%s passed in spite of the flaw", test)
			require.Regexp(t, evidence, string(output))
			t.Logf("caught: %s", evidence.Find(output))
		})
	}
}
