//go:build faults

package faults

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/daemontest"
)

var riggedPath = flag.String("rigged", "", "a rigged binary that is already built")

// A patch changes one source file for the rigged build alone, so a released binary has no such switch.
type patch struct{ file, before, after string }

// patches call on the files in testdata/rigged, each of which joins the package that it is named for.
var patches = []patch{
	{"internal/rocks/db.go", "SetSync(true)", "SetSync(syncing)"},
	{"cold/folder.go", "err = file.Sync()", "err = syncUnlessRigged(file)"},
	{"mover/move.go", "defer m.commitMu.Unlock()", "defer m.commitMu.Unlock(); m.dropEarlyIfRigged(mv)"},
	{"internal/node/node.go", "withDefaults() Config {", "withDefaults() Config { c.Now = steppedClock();"},
	{"broker/clock.go", "t.Sub(start)", "time.Since(booted)"},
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
	replace, err := overlay()
	if err != nil {
		return "", err
	}
	listing, err := json.Marshal(struct{ Replace map[string]string }{replace})
	list, program := filepath.Join(daemontest.Scratch(), "overlay.json"), filepath.Join(daemontest.Scratch(), "tierq-rigged")
	if err := errors.Join(err, os.WriteFile(list, listing, 0o600)); err != nil {
		return "", err
	}
	return program, daemontest.Build(program, "-overlay", list)
})

// overlay maps paths in the module to the files that stand in for them.
func overlay() (map[string]string, error) {
	here, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	root, replace := filepath.Join(here, "..", ".."), map[string]string{}
	for _, dir := range []string{"hot", "internal/rocks", "cold", "mover", "internal/node", "broker"} {
		replace[filepath.Join(root, dir, "rigged.go")] = filepath.Join(here, "testdata", "rigged", filepath.Base(dir)+".go")
	}
	for i, p := range patches {
		original, changed := filepath.Join(root, p.file), filepath.Join(daemontest.Scratch(), fmt.Sprint("patched", i))
		source, err := os.ReadFile(original)
		if err != nil {
			return nil, err
		}
		if strings.Count(string(source), p.before) != 1 {
			return nil, fmt.Errorf("%s no longer holds %q exactly once: update the patch", p.file, p.before)
		}
		if err := os.WriteFile(changed, []byte(strings.Replace(string(source), p.before, p.after, 1)), 0o600); err != nil {
			return nil, err
		}
		replace[original] = changed
	}
	return replace, nil
}
