//go:build faults

package faults

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/history"
	"github.com/tierq/tierq/test/native"
)

func TestFailingWritesAndSyncs(t *testing.T) {
	t.Parallel()
	r, disk := imageRig(t)
	r.mayExit = true
	const syncs, writes = "fsync,fdatasync", "write,pwrite64"
	r.endure(6**repeats,
		func(r *rig) { r.failCalls(r.PID(), syncs, "EIO", nil) },
		func(r *rig) { r.failCalls(r.PID(), writes, "EIO", r.logs(".log", "warm")) },
		func(r *rig) { r.failCalls(r.Redis().PID(), syncs, "EIO", nil) },
		func(r *rig) { r.failCalls(r.Redis().PID(), writes, "ENOSPC", r.logs(".aof", "hot")) },
		// A failed sync that was taken for a good one shows only after a power cut.
		func(r *rig) {
			r.failCalls(r.PID(), syncs, "EIO", nil)
			r.supervise()
			cutPower(r, disk)
		},
		func(r *rig) {
			r.failCalls(r.Redis().PID(), syncs, "EIO", nil)
			cutPower(r, disk)
		},
	)
}

func (r *rig) logs(extension, folder string) (paths []string) {
	for _, path := range r.files(folder) {
		if filepath.Ext(path) == extension {
			paths = append(paths, path)
		}
	}
	return paths
}

// failCalls makes a process's system calls fail for a while, on the given files or, with none, on any.
func (r *rig) failCalls(pid int, calls, errno string, files []string) {
	trace := filepath.Join(r.t.TempDir(), "trace")
	args := []string{
		"-f", "-qq", "-o", trace, "-p", fmt.Sprint(pid), "-e", "trace=" + calls,
		"-e", fmt.Sprintf("inject=%s:error=%s:when=%d+", calls, errno, 1+r.random.IntN(3)),
	}
	for _, path := range files {
		args = append(args, "-P", path)
	}
	strace := exec.Command("strace", args...)
	strace.Stderr = r.t.Output()
	require.NoError(r.t, strace.Start())
	defer func() {
		_ = strace.Process.Signal(syscall.SIGTERM) // it detaches; or it has ended with the process
		_ = strace.Wait()
	}()
	daemontest.Await(r.t, "a call to fail", func() bool {
		text, _ := os.ReadFile(trace) // strace may have yet to make it
		return strings.Contains(string(text), "(INJECTED)")
	})
	r.linger(300 * time.Millisecond)
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	r, disk := imageRig(t)
	r.mayExit = true
	r.endure(3**repeats,
		func(r *rig) {
			defer disk.Fill(32 * mib)()
			r.wantOnlySendsRefused()
		},
		// Another program takes every byte at once.
		func(r *rig) {
			defer disk.Fill(0)()
			r.linger(2 * time.Second)
		},
		func(r *rig) {
			free := disk.Fill(0)
			r.linger(time.Second)
			r.Kill()
			r.TryRestart() // it may refuse to start without room, but must harm nothing
			free()
		},
	)
}

// wantOnlySendsRefused waits for the early refusal, and then for consumers to get on in spite of it.
func (r *rig) wantOnlySendsRefused() {
	probe := r.client().Queue("standard")
	daemontest.Await(r.t, "sends to be refused", func() bool {
		return native.Code(r.load.Standard().Produce(r.t.Context(), history.NewBatch("probe", 1, 300))) == "disk_full"
	})
	before, err := probe.Stats(r.t.Context())
	require.NoError(r.t, err)
	require.Positive(r.t, before.Live())
	daemontest.Await(r.t, "a receive and an ack on the full disk", func() bool {
		messages, err := r.load.Standard().Consume(r.t.Context(), 10)
		require.NoError(r.t, err)
		return len(messages) > 0
	})
	require.NoError(r.t, r.load.Purged().Purge(r.t.Context()))
}
