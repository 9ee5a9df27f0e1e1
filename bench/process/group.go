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
	"path/filepath"
	"slices"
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

	mu       sync.Mutex // guards the fields below
	children []child
	litter   []string
}

type child struct {
	command *exec.Cmd
	isNode  bool
	exited  chan struct{}
}

// NewGroup returns an empty group whose output goes to logPath.
func NewGroup(logPath string) *Group { return &Group{logPath: logPath} }

// Start runs command and returns once ready succeeds.
func (g *Group) Start(ctx context.Context, command *exec.Cmd, ready func() error) error {
	if err := g.launch(child{command: command}); err != nil {
		return err
	}
	return g.Await(ctx, ready)
}

// StartNodes runs the nodes of a server together, since they may wait for each other. It returns once ready succeeds.
func (g *Group) StartNodes(ctx context.Context, commands []*exec.Cmd, ready func() error) error {
	for _, command := range commands {
		if err := g.launch(child{command: command, isNode: true}); err != nil {
			return err
		}
	}
	return g.Await(ctx, ready)
}

func (g *Group) launch(c child) error {
	log, err := os.OpenFile(g.logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	c.command.Stdout, c.command.Stderr = log, log
	c.command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	if err := c.command.Start(); err != nil {
		return err
	}
	c.exited = make(chan struct{})
	go func() {
		_ = c.command.Wait() // Await reads the status
		close(c.exited)
	}()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.children = append(g.children, c)
	return nil
}

// Await repeats ready until it succeeds, or until one of the group's commands ends.
func (g *Group) Await(ctx context.Context, ready func() error) error {
	ctx, cancel := context.WithTimeout(ctx, readyWait)
	defer cancel()
	for {
		err := ready()
		if err == nil {
			return nil
		}
		for _, c := range g.started() {
			if c.hasExited() {
				return fmt.Errorf("%s ended before the server was ready: %s", c.command.Path, c.command.ProcessState)
			}
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("the server is not ready: %w", errors.Join(ctx.Err(), err))
		case <-time.After(pollInterval):
		}
	}
}

func (g *Group) started() []child {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.children)
}

func (c child) hasExited() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}

// RemoveAfterKill has the next Kill delete the files that match a pattern, for a server that keeps some outside its folder.
func (g *Group) RemoveAfterKill(pattern string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.litter = append(g.litter, pattern)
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
	for _, pattern := range g.litter {
		paths, _ := filepath.Glob(pattern) // a malformed pattern matches nothing
		for _, path := range paths {
			err = errors.Join(err, os.Remove(path))
		}
	}
	g.litter = nil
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
