package daemontest

import (
	"cmp"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Timeout bounds every wait. It can be long, since only a failing test waits for all of it.
const Timeout = time.Minute

// logsShown is how many of a daemon's latest runs a failing test prints the log of.
const logsShown = 5

// Options say how to run a daemon.
type Options struct {
	DataDir string   // default: a fresh folder
	Args    []string // further flags of "tierq serve"
	Env     []string // further variables, as NAME=value
	Program string   // default: the binary that Command runs
	Host    Host     // default: Loopback
	Port    int      // default: a new one at every start
}

// Daemon is "tierq serve" on one data folder, across any number of restarts.
// URL and LiveURL may be called from any goroutine; the rest belongs to the test's own.
type Daemon struct {
	Options // read at every start

	run
	url  atomic.Pointer[string]
	live atomic.Pointer[string] // the latest run's URL, until it exits
	runs int
}

// Start runs a daemon, and returns once it is ready.
func Start(t testing.TB, o Options) *Daemon {
	t.Helper()
	d := Launch(t, o)
	d.AwaitServing()
	return d
}

// Refusal runs a daemon that must exit with a failure instead of serving, and returns what it printed.
func Refusal(t testing.TB, o Options) string {
	t.Helper()
	d := Launch(t, o)
	require.False(t, d.awaitAddress(), "the daemon serves")
	require.Positive(t, d.Wait(), "exit status")
	return d.Log()
}

// Launch is Start without the wait. AwaitServing must follow.
func Launch(t testing.TB, o Options) *Daemon {
	t.Helper()
	if o.DataDir == "" {
		o.DataDir = t.TempDir()
	}
	o.Host = cmp.Or(o.Host, Loopback)
	d := &Daemon{Options: o, run: run{t: t}}
	d.spawn()
	return d
}

// spawn starts a run with a log of its own.
func (d *Daemon) spawn() {
	d.t.Helper()
	cmd, path := d.command(), filepath.Join(d.t.TempDir(), "tierq.log")
	cmd.Env, d.logPath = append(cmd.Env, d.Env...), path
	d.start(cmd, d.Host, func() { d.live.Store(nil) })
	d.runs++
	number := d.runs
	d.t.Cleanup(func() {
		if d.cmd == cmd && d.Running() {
			d.Signal(syscall.SIGCONT)
			d.Stop()
		}
		if text, _ := os.ReadFile(path); d.t.Failed() && number > d.runs-logsShown {
			d.t.Logf("log of daemon %d:\n%s", cmd.Process.Pid, text)
		}
	})
}

func (d *Daemon) command() *exec.Cmd {
	d.t.Helper()
	args := append([]string{"serve", "--data-dir", d.DataDir, "--listen", d.Host.Address(d.Port)}, d.Args...)
	if d.Program == "" {
		return Command(d.t, args...)
	}
	return command(d.t, d.Program, args)
}

var readyLine = regexp.MustCompile(`ready"?[ ,]"?url"?[=:]"?(https?://[\d.]+:\d+)\D`)

// awaitAddress reports whether the daemon announced its address before it exited.
func (d *Daemon) awaitAddress() bool {
	d.t.Helper()
	var found string
	Await(d.t, "the daemon to listen or exit", func() bool {
		if line := readyLine.FindStringSubmatch(d.Log()); line != nil {
			found = line[1]
		}
		return found != "" || !d.Running()
	})
	if found != "" {
		d.url.Store(&found)
		if d.live.Store(d.url.Load()); !d.Running() {
			d.live.Store(nil)
		}
	}
	return found != ""
}

// AwaitServing returns once the latest run listens and is ready.
func (d *Daemon) AwaitServing() {
	d.t.Helper()
	require.True(d.t, d.awaitAddress(), "the daemon exited at start")
	d.AwaitReady()
}

// AwaitReady returns once /readyz says yes.
func (d *Daemon) AwaitReady() {
	d.t.Helper()
	client := http.Client{Timeout: Timeout}
	Await(d.t, "the daemon to be ready", func() bool {
		require.True(d.t, d.Running(), "the daemon exited")
		response, err := client.Get(d.URL() + "/readyz")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	})
}

// URL is the base URL of the latest run.
func (d *Daemon) URL() string { return *d.url.Load() }

// LiveURL is URL while the daemon serves. Otherwise it is empty, since another program may have taken the port.
func (d *Daemon) LiveURL() string {
	if url := d.live.Load(); url != nil {
		return *url
	}
	return ""
}

// PID is the process id of the latest run.
func (d *Daemon) PID() int { return d.cmd.Process.Pid }

// Signal signals the daemon alone, not its children.
func (d *Daemon) Signal(s syscall.Signal) {
	d.t.Helper()
	if err := d.cmd.Process.Signal(s); !errors.Is(err, os.ErrProcessDone) {
		require.NoError(d.t, err)
	}
}

// Wait returns the exit status, or -1 if a signal ended the daemon.
func (d *Daemon) Wait() int {
	d.t.Helper()
	Await(d.t, "the daemon to exit", func() bool { return !d.Running() })
	return d.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM and returns the exit status.
func (d *Daemon) Stop() int {
	d.t.Helper()
	d.Signal(syscall.SIGTERM)
	return d.Wait()
}

// Kill is kill -9. It returns once the daemon is gone.
func (d *Daemon) Kill() {
	d.t.Helper()
	d.Signal(syscall.SIGKILL)
	d.Wait()
}

// Restart starts a daemon that has exited again, and returns once it is ready.
func (d *Daemon) Restart() {
	d.t.Helper()
	d.Respawn()
	d.AwaitServing()
}

// Respawn is Restart without the wait.
func (d *Daemon) Respawn() {
	d.t.Helper()
	require.False(d.t, d.Running(), "stop or kill the daemon first")
	d.spawn()
}

// TryRestart is Restart for a daemon that may refuse its data. It reports whether the daemon came to listen.
func (d *Daemon) TryRestart() bool {
	d.t.Helper()
	d.Respawn()
	return d.awaitAddress()
}

// Await polls until done returns true. It calls done on the caller's goroutine, so that done may fail the test.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Timeout); !done(); time.Sleep(10 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}
