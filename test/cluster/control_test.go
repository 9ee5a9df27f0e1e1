//go:build faults

package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/daemontest"
)

// A control is a flaw, with the fault that brings it out.
type control struct {
	fault   string
	patches []daemontest.Patch
}

var controls = map[string]control{
	// A write is confirmed once the primary has it.
	"no-waitaof": {"cut", []daemontest.Patch{
		{File: "hot/redisgroup/write.go", Before: "replicas, pipe := p.replicas(),", After: "p.Members, p.Joining = nil, nil; replicas, pipe := p.replicas(),"},
		{File: "hot/redisgroup/write.go", Before: `pipe.Do(ctx, "WAITAOF", 1, len(replicas), replicaTimeout.Milliseconds()/2)`, After: `pipe.Do(ctx, "EVAL", "return {1, 0}", 0)`},
	}},
	// A server outside the roster becomes the primary if no other has more recent data.
	"outsider": {"stale", []daemontest.Patch{
		{File: "hot/redisgroup/follow.go", Before: "candidates := r.Members", After: "if !slices.Contains(r.Members, k.Node) { r.Floor = 0 }; candidates := r.Members"},
	}},
	"unfenced": {"no-etcd", []daemontest.Patch{
		// Redis takes anyone for the owner,
		{File: "hot/lua/prelude.lua", Before: "if h[2] == ARGV[2] then", After: "if h[2] then"},
		// and confirms a commit whose number the other owner has used.
		{File: "hot/lua/commit.lua", Before: "return 'superseded'", After: "return 'ok'"},
		// A lease never ends once it is held. Joining needs it to start out as not held.
		{File: "cluster/directory/session.go", Before: "func (s *Session) Held() bool {", After: "func (s *Session) Held() bool { if !s.heldUntil.Load().IsZero() { return true };"},
	}},
}

// flawedProgram is the binary that -flaw asks for. It is empty if that is the usual one.
func flawedProgram(t *testing.T) string {
	if *flaw == "" {
		return ""
	}
	require.Contains(t, controls, *flaw, "-flaw")
	program, err := daemontest.BuildPatched(controls[*flaw].patches, nil)
	require.NoError(t, err)
	return program
}

// evidence is what the checks print when they catch a loss, as against the suite failing for a reason of its own.
var evidence = regexp.MustCompile(`broken promise.*(damaged|has lost data)|confirmed message lost|acknowledged message returned|ids and messages do not pair`)

// TestControls shows that the suite can fail: it runs it against binaries that each have one flaw.
func TestControls(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	require.NoError(t, err)
	for name, c := range controls {
		t.Run(name, func(t *testing.T) {
			// A new mount namespace would keep the disks of TestFaults mounted through their power cuts.
			cmd := exec.Command("unshare", "--net", self, "-test.run=^TestFaults$", "-nodes=3",
				"-flaw="+name, "-faults="+c.fault, "-strikes=5", "-check-every=1", fmt.Sprint("-seed=", *seed))
			daemontest.Loopback.Place(cmd)
			output, err := cmd.CombinedOutput()
			require.Error(t, err, "the suite passed in spite of the flaw")
			require.True(t, evidence.Match(output), "the suite failed for another reason:\n%s", output)
			t.Logf("caught: %s", evidence.Find(output))
		})
	}
}
