// Package process runs the servers under test and measures them through /proc.
//
// Invariant: it signals only processes that it started and their descendants,
// and none of them outlives the benchmark.
package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

const (
	pollInterval = 10 * time.Millisecond
	readyWait    = 10 * time.Minute // some servers read their whole backlog at start
	logTailBytes = 2000
)

// Group is the processes of one server, across restarts.
type Group struct {
	logPath string

	mu       sync.Mutex // guards children
	children []child
}

type child struct {
	command *exec.Cmd
	exited  chan struct{}
}

// NewGroup returns an empty group whose output goes to logPath.
func NewGroup(logPath string) *Group { return &Group{logPath: logPath} }

// Start runs command and returns once ready succeeds.
func (g *Group) Start(ctx context.Context, command *exec.Cmd, ready func() error) error {
	log, err := os.OpenFile(g.logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	command.Stdout, command.Stderr = log, log
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	if err := command.Start(); err != nil {
		return err
	}
	c := child{command: command, exited: make(chan struct{})}
	go func() {
		_ = command.Wait() // await reads the status
		close(c.exited)
	}()
	g.mu.Lock()
	g.children = append(g.children, c)
	g.mu.Unlock()
	return c.await(ctx, ready)
}

func (c child) await(ctx context.Context, ready func() error) error {
	ctx, cancel := context.WithTimeout(ctx, readyWait)
	defer cancel()
	for {
		err := ready()
		if err == nil {
			return nil
		}
		select {
		case <-c.exited:
			return fmt.Errorf("%s ended before it was ready: %s", c.command.Path, c.command.ProcessState)
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready: %w", c.command.Path, errors.Join(ctx.Err(), err))
		case <-time.After(pollInterval):
		}
	}
}

// Kill is kill -9 of every process and descendant. It returns once they are gone.
func (g *Group) Kill() error {
	members, err := g.members()
	for _, m := range members { // parents first, so that none restarts a child
		if running(m) {
			_ = syscall.Kill(m.PID, syscall.SIGKILL) // fails only if it has just gone
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, c := range g.children {
		_ = c.command.Process.Kill() // in case /proc could not be read
		<-c.exited
	}
	g.children = nil
	for _, m := range members {
		for running(m) {
			time.Sleep(pollInterval)
		}
	}
	return err
}

// LogTail is the end of what the processes have printed.
func (g *Group) LogTail() string {
	text, err := os.ReadFile(g.logPath)
	if err != nil {
		return err.Error()
	}
	return string(text[max(0, len(text)-logTailBytes):])
}
