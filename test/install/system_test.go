//go:build install

package install

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/daemontest"
)

const searchPath = "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

var debian = flag.String("debian", "", "keep the debootstrapped systems in this folder, and use them again if they are there")

// newRoot returns a Debian of the named release, with systemd and Redis, and without RocksDB.
func newRoot(t *testing.T, release string) string {
	t.Helper()
	require.Zero(t, os.Geteuid(), "this test boots a container, so it needs root")
	base := filepath.Join(cmp.Or(*debian, daemontest.Scratch()), release)
	if _, err := os.Stat(filepath.Join(base, "usr/bin/redis-server")); err != nil {
		// debootstrap leaves its mounts behind if it is interrupted.
		run(t, "", "unshare", "--mount", "debootstrap", "--variant=minbase", "--include=systemd,systemd-sysv,dbus,adduser,redis-server", release, base)
	}
	root := filepath.Join(t.TempDir(), "root")
	run(t, "", "cp", "-a", base, root)
	return root
}

// system is a booted container.
type system struct{ init string }

// boot starts systemd in root, with only a loopback network.
func boot(t *testing.T, root string) system {
	t.Helper()
	cmd := exec.Command("systemd-nspawn", "--quiet", "--boot", "--directory", root, "--private-network",
		"--register=no", "--keep-unit", "--link-journal=no", "--console=pipe")
	background(t, cmd, syscall.SIGTERM)
	var s system
	daemontest.Await(t, "systemd", func() bool {
		s.init = strings.TrimSpace(read(t, fmt.Sprintf("/proc/%d/task/%[1]d/children", cmd.Process.Pid)))
		name, _ := os.ReadFile("/proc/" + s.init + "/comm")
		return string(name) == "systemd\n"
	})
	s.await(t, "systemctl is-active multi-user.target")
	return s
}

func (s system) command(script string) *exec.Cmd {
	return exec.Command("nsenter", "--all", "--target", s.init, "env", "-i", searchPath, "sh", "-ec", script)
}

// sh runs a script as root, and returns its output.
func (s system) sh(t *testing.T, script string) string {
	t.Helper()
	return output(t, s.command(script))
}

func (s system) await(t *testing.T, script string) {
	t.Helper()
	daemontest.Await(t, script, func() bool { return s.command(script).Run() == nil })
}

// fill leaves one message in each tier.
func (s system) fill(t *testing.T, tierq, queue string) {
	t.Helper()
	s.await(t, tierq+" stats")
	stats := s.sh(t, strings.NewReplacer("tierq", tierq, "QUEUE", queue).Replace(`{
		tierq queues create QUEUE
		tierq send QUEUE first;  tierq move QUEUE --to cold
		tierq send QUEUE second; tierq move QUEUE --to warm
		tierq send QUEUE third; } >&2
		tierq stats QUEUE --json`))
	for _, tier := range []string{"hot", "warm", "cold"} {
		require.Contains(t, stats, `"`+tier+`":{"messages":1,`)
	}
}

// drain takes back what fill left.
func (s system) drain(t *testing.T, tierq, queue string) {
	t.Helper()
	s.await(t, tierq+" stats")
	require.Equal(t, "first\nsecond\nthird", s.sh(t, tierq+" receive --all "+queue))
}
