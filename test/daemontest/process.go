package daemontest

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/await"
)

// ProcessOptions say how scripts/cluster is to run one process.
type ProcessOptions struct {
	Kind    string // etcd or s3
	Host    Host
	Address string   // where clients reach it
	Args    []string // those that follow the address
	Env     []string // further variables, as NAME=value
}

// Process is one process of etcd or SeaweedFS, on one folder and address across restarts.
type Process struct {
	ProcessOptions
	Dir string

	run
	frozen bool
}

// StartProcess starts a process and does not wait for it to serve. It is killed when the test ends.
func StartProcess(t testing.TB, o ProcessOptions) *Process {
	t.Helper()
	dir := t.TempDir()
	p := &Process{ProcessOptions: o, Dir: filepath.Join(dir, o.Kind), run: run{t: t, logPath: filepath.Join(dir, "log")}}
	p.spawn()
	t.Cleanup(p.Kill)
	return p
}

func (p *Process) spawn() {
	p.t.Helper()

	root, err := moduleRoot()
	require.NoError(p.t, err)
	cmd := exec.Command(filepath.Join(root, "scripts", "cluster"), append([]string{p.Kind, p.Dir, p.Address}, p.Args...)...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH")}, p.Env...)
	p.start(cmd, p.Host, func() {})
	p.frozen = false
}

// ReplicableRedis is a Redis that is new enough for a cluster. It is empty if the system's own is.
func ReplicableRedis(t testing.TB) string {
	root, err := moduleRoot()
	require.NoError(t, err)
	path, _ := exec.LookPath(filepath.Join(root, ".tools", "redis", "bin", "redis-server"))
	return path
}

// moduleRoot is the folder with go.mod, at or above the working directory.
func moduleRoot() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil; dir = filepath.Dir(dir) {
		if _, missing := os.Stat(filepath.Join(dir, "go.mod")); missing == nil || dir == filepath.Dir(dir) {
			return dir, missing
		}
	}
	return "", err
}

// Awake reports whether the process runs and is not frozen.
func (p *Process) Awake() bool { return p.Running() && !p.frozen }

// Kill is kill -9. It returns once the process is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may be gone already
	<-p.exited
}

// Freeze stops the process, with its connections left open.
func (p *Process) Freeze() {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(syscall.SIGSTOP))
	p.frozen = true
}

// Thaw undoes Freeze.
func (p *Process) Thaw() {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(syscall.SIGCONT))
	p.frozen = false
}

// Restart kills the process if it runs, and starts it again. It does not wait for it to serve.
func (p *Process) Restart() {
	p.t.Helper()
	p.Kill()
	p.spawn()
}

// Await repeats try until it succeeds. If the process exits or Timeout ends first, it fails the test with the log.
func (p *Process) Await(t testing.TB, what string, try func() error) {
	t.Helper()
	deadline := time.Now().Add(Timeout)
	for err := try(); err != nil; err = try() {
		if !p.Running() || time.Now().After(deadline) {
			log := p.Log()
			t.Fatalf("%s on %s did not %s: %v\n%s", p.Kind, p.Address, what, err, log[max(0, len(log)-4000):])
		}
		time.Sleep(50 * time.Millisecond) //nolint:forbidigo // it only paces the polling
	}
}

// run is the latest run of a Daemon or a Process.
type run struct {
	t       testing.TB
	logPath string
	cmd     *exec.Cmd
	exited  chan struct{}
}

// start appends cmd's output to the log. With a pipe instead of a file, Wait would also wait for cmd's children.
func (r *run) start(cmd *exec.Cmd, host Host, onExit func()) {
	r.t.Helper()
	log, err := os.OpenFile(r.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(r.t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	host.Place(cmd)
	require.NoError(r.t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the status is read from ProcessState
		onExit()
		close(exited)
	}()
	r.cmd, r.exited = cmd, exited
}

// Running reports whether the latest run has yet to exit.
func (r *run) Running() bool { return !await.Closed(r.exited) }

// Log is what the latest run of a Daemon has printed, or what all runs of a Process have.
func (r *run) Log() string {
	text, err := os.ReadFile(r.logPath)
	require.NoError(r.t, err)
	return string(text)
}
