package redisproc

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/tierq/tierq/internal/await"
)

const (
	pollInterval = 5 * time.Millisecond
	lockTimeout  = 30 * time.Second
	stopTimeout  = 10 * time.Second

	// allocatorTuning has jemalloc give freed pages back within a second, not ten.
	allocatorTuning = "dirty_decay_ms:1000,muzzy_decay_ms:0"
)

//go:embed redis.conf
var redisSettings string

// process is one run of Redis.
type process struct {
	command *exec.Cmd
	log     *slog.Logger
	exited  chan struct{} // closed once Redis and any child of it have gone

	lastWarnings []string // the lines that could explain an exit; read only after exited is closed
}

func startProcess(ctx context.Context, o Options) (*process, error) {
	lock, err := lockFolder(ctx, o.Dir)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if err := trimZeroTails(o.Dir, o.Log); err != nil {
		return nil, err
	}
	if err := removeUnfinishedRewrites(o.Dir); err != nil {
		return nil, err
	}

	command := exec.Command(o.Program, "-") //nolint:noctx // a context would kill it; terminate lets it stop cleanly
	command.Dir = o.Dir
	command.Stdin = strings.NewReader(fmt.Sprintf("%smaxmemory %d\n%s", redisSettings, o.Memory, o.Settings))
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH"),
		"MALLOC_CONF=" + allocatorTuning, "JE_MALLOC_CONF=" + allocatorTuning} // the rest of the environment may hold tierq's secrets
	command.ExtraFiles = []*os.File{lock}
	// A process group of its own keeps the terminal's Ctrl-C from reaching Redis. If tierq dies, Redis gets SIGTERM rather than
	// SIGKILL, so that it also stops any child that is rewriting its files.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}

	p := &process{command: command, log: o.Log, exited: make(chan struct{})}
	started := make(chan error)
	go p.run(started)
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", o.Program, err)
	}
	return p, nil
}

// lockFolder waits until no earlier Redis is using dir, since two of them appending to one file would corrupt it. Redis inherits
// the locked file, so the lock lasts exactly as long as Redis or its child does, whatever happens to tierq.
func lockFolder(ctx context.Context, dir string) (*os.File, error) {
	lock, err := os.OpenFile(filepath.Join(dir, "redis.lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("lock the folder for Redis: %w", err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, lockTimeout, errors.New("another Redis is still using it"))
	defer cancel()
	for {
		err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return lock, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			if await.Pause(ctx, pollInterval, nil) {
				continue
			}
			err = context.Cause(ctx)
		}
		return nil, errors.Join(fmt.Errorf("lock %s: %w", dir, err), lock.Close())
	}
}

// run starts Redis, reports that on started, and waits for it to end.
func (p *process) run(started chan<- error) {
	// Linux sends Pdeathsig when the thread that started the process ends, so this goroutine must keep its thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(p.exited)

	output, input, err := os.Pipe()
	if err != nil {
		started <- err
		return
	}
	defer output.Close()
	p.command.Stdout, p.command.Stderr = input, input
	err = p.command.Start()
	_ = input.Close() // Redis has its own copy
	started <- err
	if err != nil {
		return
	}
	logEnded := make(chan struct{})
	go func() {
		defer close(logEnded)
		p.followOutput(output)
	}()
	_ = p.command.Wait() // exitReason reads the status
	p.killGroup()        // a killed Redis leaves its rewriting child behind
	_ = output.SetReadDeadline(time.Now().Add(time.Second))
	<-logEnded
}

func (p *process) killGroup() {
	_ = syscall.Kill(-p.command.Process.Pid, syscall.SIGKILL) // fails only if the group is empty
}

// awaitReady returns once Redis has loaded its data, however long that takes.
func (p *process) awaitReady(ctx context.Context, socket string) error {
	for !answersPing(ctx, socket) {
		select {
		case <-p.exited:
			return errors.New(p.exitReason())
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pollInterval):
		}
	}
	return nil
}

// answersPing does not use go-redis, which would log each failed dial and then pause for a second.
func answersPing(ctx context.Context, socket string) bool {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second)) // a failure here or in the write shows in the read
	_, _ = io.WriteString(conn, "PING\r\n")
	reply, _ := bufio.NewReader(conn).ReadString('\n')
	return reply == "+PONG\r\n"
}

// terminate asks Redis to stop, kills it if it will not, and waits.
func (p *process) terminate() error {
	_ = p.command.Process.Signal(syscall.SIGTERM) // fails only if it has gone
	select {
	case <-p.exited:
		return nil
	case <-time.After(stopTimeout):
		p.killGroup()
		<-p.exited
		return fmt.Errorf("killed Redis, which had not stopped after %s", stopTimeout)
	}
}

// exitReason returns the exit status of a process that has ended, followed by its last warnings.
func (p *process) exitReason() string {
	return strings.Join(append([]string{p.command.ProcessState.String()}, p.lastWarnings...), "; ")
}

const warningsKept = 6

// logLine splits "pid:role date time level text". The level of a warning is #.
var logLine = regexp.MustCompile(`^\d+:\w \d+ \w+ \d+ [\d:.]+ ([.*#-]) (.*)`)

// routineWarning matches what Redis logs as a warning on every start or stop.
var routineWarning = regexp.MustCompile(`^(oO0O|Redis version|Reading config from stdin|Configuration loaded|Server initialized|WARNING)`)

// followOutput passes the output of Redis to tierq's debug log, and keeps its last warnings.
func (p *process) followOutput(output io.Reader) {
	for lines := bufio.NewScanner(output); lines.Scan(); {
		p.record(strings.TrimSpace(lines.Text()))
	}
	_, _ = io.Copy(io.Discard, output) // after an overlong line, Redis must still not block
}

func (p *process) record(text string) {
	level := "#" // errors in the settings are printed bare
	if parts := logLine.FindStringSubmatch(text); parts != nil {
		level, text = parts[1], parts[2]
	}
	if text == "" {
		return
	}
	p.log.Debug("Redis log", "line", text)
	if level == "#" && !routineWarning.MatchString(text) {
		p.lastWarnings = append(p.lastWarnings, text)
		p.lastWarnings = p.lastWarnings[max(0, len(p.lastWarnings)-warningsKept):]
	}
}
