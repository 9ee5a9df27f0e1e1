// Package redisproc runs the private Redis that tierq uses by default, and copies, salvages or converts that Redis's files.
//
// Invariant: at most one Redis uses a folder at a time, and neither it nor its children outlive tierq.
package redisproc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/tierq/tierq/internal/relay"
)

const (
	socketName     = "redis.sock"
	firstRestart   = 50 * time.Millisecond
	slowestRestart = 5 * time.Second
)

// Options describes a private Redis.
type Options struct {
	Dir     string // made if missing
	Program string // empty means redis-server or valkey-server, from PATH
	Memory  int64  // Redis's maxmemory, in bytes; zero means no limit
	Log     *slog.Logger

	Settings string // further lines of redis.conf
}

// Server is a private Redis, which is started again whenever it dies. It listens
// only on a Unix socket that no other user can open.
type Server struct {
	options Options
	folder  *os.File // held open, because a socket whose path is too long is reached through /proc/PID/fd
	socket  string
	pid     atomic.Int64

	stop    context.CancelFunc
	stopped chan struct{}
	stopErr error // set before stopped is closed
}

// Start starts Redis and waits until it has loaded its data. The context
// bounds only that wait.
func Start(ctx context.Context, o Options) (*Server, error) {
	s, err := newServer(o)
	if err != nil {
		return nil, err
	}
	first, err := s.launch(ctx)
	if err != nil {
		return nil, errors.Join(err, s.folder.Close())
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(s.stopped)
		s.stopErr = errors.Join(s.supervise(ctx, first), s.folder.Close())
	}()
	return s, nil
}

func newServer(o Options) (*Server, error) {
	var err error
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	if o.Program, err = findProgram(o.Program); err != nil {
		return nil, err
	}
	if o.Dir, err = filepath.Abs(o.Dir); err != nil {
		return nil, fmt.Errorf("find the folder for Redis: %w", err)
	}
	if err := os.MkdirAll(o.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("make the folder for Redis: %w", err)
	}
	folder, err := os.Open(o.Dir)
	if err != nil {
		return nil, fmt.Errorf("open the folder for Redis: %w", err)
	}
	return &Server{options: o, folder: folder, socket: relay.SocketIn(folder, socketName), stopped: make(chan struct{})}, nil
}

// findProgram returns an absolute path, since Redis starts in another folder.
func findProgram(program string) (string, error) {
	if program != "" {
		path, err := exec.LookPath(program)
		if err != nil {
			return "", fmt.Errorf("find the Redis program: %w", err)
		}
		return filepath.Abs(path)
	}
	for _, name := range []string{"redis-server", "valkey-server"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("neither redis-server nor valkey-server is on PATH: " +
		"install one (apt install redis-server), or set redis-program or redis-url")
}

// URL is the address to give to hot.Open. It stays the same across restarts.
func (s *Server) URL() string { return (&url.URL{Scheme: "unix", Path: s.socket}).String() }

// Socket is the path of Redis's socket. It stays the same across restarts.
func (s *Server) Socket() string { return s.socket }

// PID is the id of the Redis process started last.
func (s *Server) PID() int { return int(s.pid.Load()) }

// Close stops Redis and waits until it has gone. It may be called again.
func (s *Server) Close() error {
	s.stop()
	<-s.stopped
	return s.stopErr
}

// supervise keeps one Redis running until ctx ends.
func (s *Server) supervise(ctx context.Context, running *process) error {
	for {
		select {
		case <-ctx.Done():
			return running.terminate()
		case <-running.exited:
		}
		s.options.Log.Error("Redis stopped; starting it again", "cause", running.exitReason())
		if running = s.relaunch(ctx); running == nil {
			return nil
		}
		s.options.Log.Info("Redis is running again", "pid", s.PID())
	}
}

// relaunch tries until Redis runs. It returns nil if ctx ends first.
func (s *Server) relaunch(ctx context.Context) *process {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = firstRestart, slowestRestart
	running, _ := backoff.Retry(ctx, func() (*process, error) { return s.launch(ctx) },
		backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, pause time.Duration) {
			s.options.Log.Error("Redis did not start", "cause", err, "next_try_in", pause)
		}))
	return running
}

func (s *Server) launch(ctx context.Context) (*process, error) {
	p, err := startProcess(ctx, s.options)
	if err != nil {
		return nil, err
	}
	s.pid.Store(int64(p.command.Process.Pid))
	if err := p.awaitReady(ctx, s.socket); err != nil {
		return nil, errors.Join(explainFailedStart(s.options.Dir, err), p.terminate())
	}
	return p, nil
}
