package hot

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	pollInterval    = 5 * time.Millisecond
	predecessorWait = 30 * time.Second
	stopWait        = 10 * time.Second

	// allocatorTuning has jemalloc give freed pages back within a second, not ten.
	allocatorTuning = "dirty_decay_ms:1000,muzzy_decay_ms:0"
)

//go:embed redis.conf
var redisSettings string

// process is one run of Redis.
type process struct {
	command *exec.Cmd
	log     *redisLog
	exited  chan struct{} // closed once Redis and any child of it have gone
}

func startProcess(ctx context.Context, o ServerOptions) (*process, error) {
	lock, err := lockFolder(ctx, o.Dir)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if err := cutBlankTails(o.Dir, o.Log); err != nil {
		return nil, err
	}
	if err := removeUnfinishedRewrites(o.Dir); err != nil {
		return nil, err
	}

	command := exec.Command(o.Program, "-") //nolint:noctx // terminate stops it, gently
	command.Dir = o.Dir
	command.Stdin = strings.NewReader(fmt.Sprintf("%smaxmemory %d\n", redisSettings, o.Memory))
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH"),
		"MALLOC_CONF=" + allocatorTuning, "JE_MALLOC_CONF=" + allocatorTuning} // none of tierq's secrets
	command.ExtraFiles = []*os.File{lock}
	// Its own process group keeps the terminal's Ctrl-C from it. If tierq dies it
	// gets SIGTERM, not SIGKILL, so that it takes a rewriting child along.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}

	p := &process{command: command, log: &redisLog{to: o.Log}, exited: make(chan struct{})}
	started := make(chan error)
	go p.run(started)
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", o.Program, err)
	}
	return p, nil
}

// lockFolder waits until no earlier Redis is using dir. Redis inherits the file,
// so the lock lasts exactly as long as it or its child does, whatever happens to
// tierq. Two of them appending to one file would ruin it.
func lockFolder(ctx context.Context, dir string) (*os.File, error) {
	lock, err := os.OpenFile(filepath.Join(dir, "redis.lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("lock the folder for Redis: %w", err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, predecessorWait, errors.New("another Redis is still using it"))
	defer cancel()
	for {
		err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return lock, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			select {
			case <-time.After(pollInterval):
				continue
			case <-ctx.Done():
				err = context.Cause(ctx)
			}
		}
		return nil, errors.Join(fmt.Errorf("lock %s: %w", dir, err), lock.Close())
	}
}

// run starts Redis, reports that on started, and waits for it to end.
func (p *process) run(started chan<- error) {
	// The death signal is sent when the starting thread ends, so keep that thread.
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
		p.log.follow(output)
	}()
	_ = p.command.Wait() // obituary reads the status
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
			return errors.New(p.obituary())
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pollInterval):
		}
	}
	return nil
}

// answersPing goes without the client library, which would log each failed dial
// and then pause for a second.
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
	case <-time.After(stopWait):
		p.killGroup()
		<-p.exited
		return fmt.Errorf("killed Redis, which had not stopped after %s", stopWait)
	}
}

// obituary says how a process that has exited ended, in its own words.
func (p *process) obituary() string {
	return strings.Join(append([]string{p.command.ProcessState.String()}, p.log.lastWarnings...), "; ")
}
