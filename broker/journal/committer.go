package journal

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/memory"
)

const (
	// Timeout is how long one attempt at a commit may take before callers are told that the outcome is unknown.
	Timeout = 5 * time.Second
	// commitOverhead is the memory that Redis spends on a commit beside its entries.
	commitOverhead = 128
	// lingerTime is how long a lazy change waits for another change to start a commit.
	lingerTime = 10 * time.Millisecond
)

// Commit is closed once the changes in it are durable. A nil Commit has no changes.
type Commit = <-chan struct{}

// group is the changes that one fsync will cover.
type group struct {
	blocks   []hot.Block
	entries  []byte
	releases []func()
	done     chan struct{}
	urgent   bool // the committer has been woken for it
}

// committer sends one commit at a time. The changes that arrive meanwhile form the next, so load alone makes groups.
type committer struct {
	lastCommit  atomic.Uint64
	averageTime atomic.Int64
	stalled     atomic.Bool
	wake        chan struct{}
	linger      *time.Timer

	mu       sync.Mutex    // guards the fields below
	open     *group        // takes new changes; nil if there are none
	newest   Commit        // open or not
	stall    chan struct{} // closed while Redis is not answering
	newBytes int64         // appended since the last checkpoint began
}

// Append adds a change to the open commit, and returns that commit. It never waits.
func (j *Journal) Append(c *Change) Commit {
	j.mu.Lock()
	defer j.mu.Unlock()
	size := int64(len(c.entries))
	if j.open == nil {
		size += commitOverhead
		j.open = &group{done: make(chan struct{})}
		j.newest = j.open.done
		if c.Lazy {
			j.linger.Reset(lingerTime)
		}
	}
	if !c.Lazy {
		j.sendSoon()
	}
	j.open.entries = append(j.open.entries, c.entries...)
	j.open.blocks = append(j.open.blocks, c.Blocks...)
	if c.Release != nil {
		j.open.releases, c.Release = append(j.open.releases, c.Release), nil
	}
	j.config.Memory.Add(memory.Journal, size)
	if j.newBytes += size; j.newBytes > maxRecoveryBytes || j.FullerThan(1, 4) {
		j.RequestCheckpoint()
	}
	return j.open.done
}

// sendSoon wakes the committer for the open commit. The caller holds mu.
func (c *committer) sendSoon() {
	if !c.open.urgent {
		c.open.urgent = true
		c.linger.Stop()
		await.Signal(c.wake)
	}
}

// Wait returns nil once a commit is durable. It fails with UnknownOutcome if ctx ends first, or if Redis stops answering.
func (j *Journal) Wait(ctx context.Context, commit Commit) error {
	if commit == nil || await.Closed(commit) {
		return nil
	}
	j.mu.Lock()
	stall := j.stall
	if j.open != nil && j.open.done == commit {
		j.sendSoon()
	}
	j.mu.Unlock()
	select {
	case <-commit:
		return nil
	case <-ctx.Done():
	case <-stall:
	case <-j.running.Done():
	}
	return fault.Transient(fault.UnknownOutcome, "storage has not confirmed the change, which may yet take effect: repeat the call", ctx.Err())
}

// Flush waits for every change that has been appended so far.
func (j *Journal) Flush(ctx context.Context) error { return j.Wait(ctx, j.Newest()) }

// Newest is the commit that has the latest change.
func (j *Journal) Newest() Commit {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.newest
}

// Committing returns an error while Redis is not confirming commits, and after Close or a failure.
func (j *Journal) Committing() error {
	if j.stalled.Load() || j.running.Err() != nil {
		return fault.Transient(fault.Unavailable, "the hot tier is not answering; nothing was changed", nil)
	}
	return nil
}

// LastCommit is the number of the last commit that Redis has confirmed.
func (j *Journal) LastCommit() uint64 { return j.lastCommit.Load() }

// CommitTime is a moving average of how long a commit takes.
func (j *Journal) CommitTime() time.Duration { return time.Duration(j.averageTime.Load()) }

func (j *Journal) commitLoop() {
	for {
		select {
		case <-j.running.Done():
			return
		case <-j.wake:
		case <-j.linger.C:
		}
		j.mu.Lock()
		next := j.open
		j.open = nil
		j.mu.Unlock()
		if next == nil {
			continue
		}
		began := time.Now()
		if err := j.send(next); err != nil {
			if j.running.Err() == nil {
				j.Fail(err)
			}
			return
		}
		j.publish(next, began)
	}
}

// publish lets everyone know that a group is durable. Its blocks can be read before any caller learns of them.
func (j *Journal) publish(g *group, began time.Time) {
	for _, block := range g.blocks {
		j.config.Stored(block.Ref)
	}
	for _, release := range g.releases {
		release()
	}
	j.lastCommit.Add(1)
	close(g.done)
	took := time.Since(began)
	j.averageTime.Add(int64(took-j.CommitTime()) / 8)
	if j.config.Committed != nil {
		j.config.Committed(took)
	}
}

// send repeats a commit until Redis confirms it or refuses it for good. Redis ignores the repeat of a commit that it has.
func (j *Journal) send(g *group) error {
	request := hot.Commit{Number: j.LastCommit() + 1, Blocks: g.blocks, Records: j.config.Index.Keyring().Protect(g.entries)}
	attempt := func() (struct{}, error) {
		ctx, cancel := context.WithTimeout(j.running, Timeout)
		defer cancel()
		err := j.config.Hot.Commit(ctx, request)
		if errors.Is(err, hot.ErrFenced) || errors.Is(err, hot.ErrBehind) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}
	began := time.Now()
	if _, err := attempt(); err == nil {
		return nil
	}
	// A private Redis restarts within about a second, and callers need not hear of so short an outage.
	const quietTime = 2 * time.Second
	pauses := &backoff.ExponentialBackOff{InitialInterval: 10 * time.Millisecond, Multiplier: 2, MaxInterval: 200 * time.Millisecond}
	j.setStalled(time.Since(began) > quietTime, errors.New("no reply"))
	_, err := backoff.Retry(j.running, attempt, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) { j.setStalled(time.Since(began) > quietTime, err) }))
	if err == nil {
		j.setStalled(false, nil)
	}
	return err
}

func (j *Journal) setStalled(stalled bool, cause error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.stalled.Swap(stalled) == stalled {
		return
	}
	if stalled {
		close(j.stall)
		j.config.Log.Error("Redis is not confirming commits: refusing calls until it does", "error", cause)
	} else {
		j.stall = make(chan struct{})
		j.config.Log.Info("Redis is confirming commits again")
	}
}
