//go:build faults

package faults

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
	"github.com/tierq/tierq/test/workload"
)

// rig is one daemon as the workload's target, and the means to harm it.
type rig struct {
	*daemontest.Daemon
	t        *testing.T
	random   *rand.Rand
	config   workload.Config
	load     *workload.Load
	redisURL string
	mayExit  bool // the fault may make the daemon stop itself; the rig then restarts it, as a supervisor would
}

// newRig starts a daemon whose own policies move messages too, besides the moves that the load asks for.
func newRig(t *testing.T, o daemontest.Options) *rig {
	t.Helper()
	o.Args = append(o.Args, "--memory=160MiB", "--hot-age=1s", "--warm-age=2s", "--archive-schedule=@every 1s")
	if *encrypt {
		o.Env = append(o.Env, "TIERQ_ENCRYPT=true")
	}
	if *sabotage != "" {
		o.Program, o.Env = rigged(t), append(o.Env, "RIGGED_FLAW="+*sabotage)
	}
	r := &rig{Daemon: daemontest.Start(t, o), t: t, random: randomFor(t), config: workload.Config{Interval: 15 * time.Millisecond}}
	r.redisURL = "unix://" + filepath.Join(r.DataDir, "hot", "redis.sock")
	return r
}

func (r *rig) URL() string { return r.LiveURL() }

// A fault harms the rig, and returns once the harm has ended.
type fault func(*rig)

// faultsPerRound bounds the history that is held in memory.
const faultsPerRound = 50

// endure strikes count times under load, with each fault in turn, in a random order. Between
// two strikes every kind of call must succeed again. Each round ends with a drain and the checks.
func (r *rig) endure(count int, faults ...fault) {
	began := time.Now()
	var totals workload.Totals
	for struck := 0; struck < count; {
		r.startLoad()
		for end := min(count, struck+faultsPerRound); struck < end; struck++ {
			if struck%len(faults) == 0 {
				r.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
			}
			r.linger(100 * time.Millisecond)
			r.load.Crash(func() {
				faults[struck%len(faults)](r)
				r.load.AwaitProgress(r.supervise)
			})
		}
		totals = totals.Add(r.finishLoad())
	}
	r.stopAndInspect()
	r.t.Logf("%d faults in %s; confirmed: %+v", count, time.Since(began).Round(time.Second), totals)
}

func (r *rig) startLoad() {
	r.config.Seed = r.random.Uint64()
	r.load = workload.Start(r.t, r, r.config)
	r.load.AwaitProgress(r.supervise)
}

func (r *rig) finishLoad() workload.Totals {
	r.load.AwaitVariety(r.supervise)
	return r.load.Finish()
}

// linger lets a random time pass, so that faults land at every point of the work.
func (r *rig) linger(longest time.Duration) {
	time.Sleep(time.Duration(r.random.Int64N(int64(longest))))
}

func (r *rig) supervise() {
	if !r.Running() {
		require.True(r.t, r.mayExit, "broken promise: the daemon exited")
		r.restart()
	}
}

func (r *rig) restart() {
	require.True(r.t, r.TryRestart(), "broken promise: the daemon refuses its own data")
	r.AwaitReady()
}

// freeze stops the daemon and its Redis, so that neither can react to what happens to the other.
func (r *rig) freeze() (kill func()) {
	child := r.Redis()
	r.Signal(syscall.SIGSTOP)
	child.Signal(syscall.SIGSTOP)
	return func() {
		child.Kill()
		r.Kill()
	}
}

func (r *rig) withRedis(use func(*redis.Client)) {
	options, err := redis.ParseURL(r.redisURL)
	require.NoError(r.t, err)
	client := redis.NewClient(options)
	defer client.Close()
	use(client)
}

// Leftovers looks in Redis and the archive. RocksDB can be opened only after a stop.
func (r *rig) Leftovers() (left []string) {
	const prefix = "tierq:{main}:"
	r.withRedis(func(client *redis.Client) {
		keys, err := client.Keys(r.t.Context(), "*").Result()
		require.NoError(r.t, err)
		for _, key := range keys {
			if !slices.Contains([]string{"head", "journal"}, strings.TrimPrefix(key, prefix)) {
				left = append(left, fmt.Sprintf("Redis key %q", key))
			}
		}
	})
	return append(left, r.files("cold")...)
}

// files lists the regular files under a folder of the data folder, while the daemon may be changing it.
func (r *rig) files(folder string) (paths []string) {
	require.NoError(r.t, filepath.WalkDir(filepath.Join(r.DataDir, folder), func(path string, entry fs.DirEntry, err error) error {
		if errors.Is(err, os.ErrNotExist) {
			return nil
		}
		if err == nil && entry.Type().IsRegular() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// stopAndInspect stops a daemon whose queues are empty, and looks for blocks that RocksDB still holds.
func (r *rig) stopAndInspect() {
	require.Zero(r.t, r.Stop(), "exit status")
	db, err := rocks.Open(filepath.Join(r.DataDir, "warm"), rocks.Options{})
	require.NoError(r.t, err)
	defer db.Close()
	require.NoError(r.t, db.Scan(rocks.Blocks, nil, nil, func(key, _ []byte) bool {
		r.t.Errorf("broken promise: orphan block %x in RocksDB", key)
		return false
	}))
}

func (r *rig) client() native.Client { return native.Client{URL: r.URL} }
