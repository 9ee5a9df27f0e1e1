//go:build faults

package faults

import (
	"flag"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/daemontest"
)

var riggedPath = flag.String("rigged", "", "a rigged binary that is already built")

// patches call on the files in testdata/rigged, each of which joins the package that it is named for.
var patches = []daemontest.Patch{
	{File: "internal/rocks/db.go", Before: "SetSync(true)", After: "SetSync(syncing)"},
	{File: "cold/folder.go", Before: "err = file.Sync()", After: "err = syncUnlessRigged(file)"},
	{File: "mover/move.go", Before: "defer m.commitMu.Unlock()", After: "defer m.commitMu.Unlock(); m.dropEarlyIfRigged(mv)"},
	{File: "server/server.go", Before: "withDefaults() Config {", After: "withDefaults() Config { c.Now = steppedClock();"},
	{File: "broker/clock.go", Before: "t.Sub(start)", After: "time.Since(booted)"},
	{File: "broker/settle.go", Before: "q.state.Release(decrypted)", After: "q.releaseUnlessRigged(decrypted)"},
	{File: "queue/receive.go", Before: "now.Add(visibility)", After: `now.Add(shortenedBy("short-lease", visibility))`},
	{File: "queue/settle.go", Before: "wait = *delay", After: `wait = shortenedBy("short-delay", *delay)`},
	{File: "broker/topic.go", Before: "q.state.Reclaim(progress)", After: "q.state.Reclaim(progress); q.state.ReclaimEarlyIfRigged(progress)"},
	{File: "queue/queue.go", Before: "Forwarded(seqs []message.Seq) {", After: "Forwarded(seqs []message.Seq) { seqs = allUnlessRigged(seqs);"},
	{File: "queue/schedule.go", Before: "(ln.turn + i)", After: "(ln.turnUnlessRigged() + i)"},
}

// rigged is a binary that takes a flaw from RIGGED_FLAW, and its clock's error from the file that RIGGED_CLOCK names.
func rigged(t *testing.T) string {
	t.Helper()
	path, err := buildRigged()
	require.NoError(t, err)
	return path
}

var buildRigged = sync.OnceValues(func() (string, error) {
	if *riggedPath != "" {
		return *riggedPath, nil
	}
	added := map[string]string{}
	for _, dir := range []string{"hot/redisproc", "hot/redisconn", "internal/rocks", "cold", "mover", "server", "broker", "queue"} {
		added[dir+"/rigged.go"] = "test/faults/testdata/rigged/" + filepath.Base(dir) + ".go"
	}
	return daemontest.BuildPatched(patches, added)
})
