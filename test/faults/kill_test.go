//go:build faults

package faults

import (
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/daemontest"
)

func TestCrashes(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]string{"default": nil, "encrypted": {"--encrypt=true"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			newRig(t, daemontest.Options{Args: args}).endure(*crashes/2, killDaemon, killRedis, killBoth, killInRecovery, killRedisTwice, killInRewrite)
		})
	}
}

func killDaemon(r *rig) {
	r.Kill()
	r.restart() // at once, while its Redis may still be stopping
}

func killRedis(r *rig) { r.Redis().Kill() }

func killBoth(r *rig) {
	r.freeze()()
	r.restart()
}

// recovery is about how long a start takes.
const recovery = 120 * time.Millisecond

func killInRecovery(r *rig) {
	r.Kill()
	r.Respawn()
	r.linger(recovery)
	killDaemon(r)
}

// killRedisTwice aims the second kill at a Redis that is loading, or taking a repeated commit.
func killRedisTwice(r *rig) {
	killRedis(r)
	next := r.Redis()
	r.linger(recovery / 4)
	next.Kill()
}

func killInRewrite(r *rig) {
	startRewrite(r)
	killBoth(r)
}

// startRewrite has Redis replace its append-only file, which it would otherwise do only after 256 MiB.
func startRewrite(r *rig) {
	r.withRedis(func(client *redis.Client) {
		if err := client.BgRewriteAOF(r.t.Context()).Err(); err != nil {
			require.ErrorContains(r.t, err, "already in progress")
		}
	})
	r.linger(150 * time.Millisecond)
}

func TestPauses(t *testing.T) {
	t.Parallel()
	pause := func(signal func(syscall.Signal), wait func()) {
		signal(syscall.SIGSTOP)
		defer signal(syscall.SIGCONT)
		wait()
	}
	newRig(t, daemontest.Options{}).endure(3**repeats,
		func(r *rig) { pause(r.Signal, func() { r.linger(time.Second) }) },
		func(r *rig) { pause(r.Redis().Signal, func() { r.linger(time.Second) }) },
		// Long enough for a commit to time out, so that Redis wakes to it and to its repeat.
		func(r *rig) { pause(r.Redis().Signal, r.awaitRefusals) },
	)
}

// awaitRefusals returns once the daemon says that it is not ready.
func (r *rig) awaitRefusals() {
	daemontest.Await(r.t, "the daemon to refuse calls", func() bool {
		return r.client().Call(r.t.Context(), "GET", "/readyz", nil, nil) != nil
	})
}
