package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/memory"
	"github.com/tierq/tierq/internal/rocks"
)

const (
	checkpointEvery = time.Second
	// maxRecoveryBytes of new entries bring the next checkpoint forward, which bounds the time of a restart.
	maxRecoveryBytes = 8 << 20
	// heartbeat is how often an idle store records the time, so that a start can tell how long it was stopped.
	heartbeat = time.Hour
)

// A Snapshot adds the state that has changed since the last checkpoint to cp. It must cover every change that was
// appended before the call. It may cover later ones too, provided that the owner skips those during Recover.
// It returns nil if nothing has changed, and otherwise a function that is told whether cp became durable.
type Snapshot func(cp *index.Checkpoint) (finish func(durable bool))

type checkpointer struct {
	requested chan struct{}

	checkpointing sync.Mutex // held for a whole checkpoint; guards the next two
	meta          index.Meta // of the last checkpoint
	untrimmed     int64      // bytes of entries that a checkpoint has taken up, but that are still in Redis

	resultMu  sync.Mutex    // guards the rest
	attempted chan struct{} // closed when the next attempt ends; nil while nobody waits
	lastError error
	began     time.Time // of the attempt in progress, or zero
}

// Meta identifies the store, and says how far its last checkpoint reaches.
func (j *Journal) Meta() index.Meta {
	j.checkpointing.Lock()
	defer j.checkpointing.Unlock()
	return j.meta
}

// RequestCheckpoint has CheckpointLoop write the next checkpoint at once.
func (j *Journal) RequestCheckpoint() { await.Signal(j.requested) }

// CheckpointLoop writes a checkpoint every second, and on request, until ctx ends.
func (j *Journal) CheckpointLoop(ctx context.Context) {
	ticker := time.NewTicker(checkpointEvery)
	defer ticker.Stop()
	for failing := false; ; {
		requested := j.requested
		if failing { // each attempt encodes all that has changed, so do not repeat it at the callers' pace
			requested = nil
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-requested:
		}
		err := j.Checkpoint(ctx)
		if errors.Is(err, rocks.ErrUncertain) {
			j.Fail(err)
		}
		if err != nil && !failing && ctx.Err() == nil {
			j.config.Log.Error("cannot write a checkpoint: trying again", "error", err)
		}
		failing = err != nil
	}
}

// Checkpoint stores what has changed in RocksDB, and trims the entries that this covers from Redis.
func (j *Journal) Checkpoint(ctx context.Context) error {
	return j.CheckpointAndHold(ctx, j.config.Snapshot, func(index.Meta) error { return nil })
}

// CheckpointAndHold writes a checkpoint of the given snapshot, and then runs use before any other checkpoint can begin.
func (j *Journal) CheckpointAndHold(ctx context.Context, snapshot Snapshot, use func(index.Meta) error) error {
	j.checkpointing.Lock()
	defer j.checkpointing.Unlock()
	j.noteBegan(time.Now())
	meta, err := j.writeCheckpoint(ctx, snapshot)
	j.noteBegan(time.Time{})
	if ctx.Err() == nil { // a caller that gives up says nothing about the storage
		j.publishResult(err)
	}
	if err != nil {
		return err
	}
	return use(meta)
}

// Empty removes from Redis every entry that has been appended so far, even those that an earlier run failed to trim.
func (j *Journal) Empty(ctx context.Context) error {
	if err := j.Flush(ctx); err != nil {
		return err
	}
	return j.CheckpointAndHold(ctx, j.config.Snapshot, func(meta index.Meta) error { return j.config.Hot.Trim(ctx, meta.Through) })
}

func (j *Journal) writeCheckpoint(ctx context.Context, snapshot Snapshot) (index.Meta, error) {
	meta := j.meta
	meta.Through, meta.At = j.LastCommit(), j.config.Now() // before the snapshot, which therefore covers these commits
	j.mu.Lock()
	j.untrimmed, j.newBytes = j.untrimmed+j.newBytes, 0
	j.mu.Unlock()
	var cp index.Checkpoint
	finish := snapshot(&cp)
	if finish == nil && j.untrimmed == 0 && meta.Through == j.meta.Through && meta.At.Sub(j.meta.At).Abs() < heartbeat {
		return meta, nil
	}
	// The snapshot may have changes that are not durable yet, and RocksDB must never be ahead of Redis.
	err := cmp.Or(j.Flush(ctx), j.Err())
	if err == nil {
		meta.Seen = j.LastCommit()
		err = j.config.Index.Write(&cp, meta)
	}
	if finish != nil {
		finish(err == nil)
	}
	if err != nil {
		return meta, fmt.Errorf("checkpoint: %w", err)
	}
	j.meta = meta
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	if err := j.config.Hot.Trim(ctx, meta.Through); err != nil {
		return meta, fmt.Errorf("trim the journal: %w", err)
	}
	j.config.Memory.Add(memory.Journal, -j.untrimmed)
	j.untrimmed = 0
	return meta, nil
}

// AwaitCheckpoint requests a checkpoint, and returns nil once one has been attempted. It fails at once if the last attempt failed.
func (j *Journal) AwaitCheckpoint(ctx context.Context, deadline time.Time) error {
	attempted := j.nextAttempt()
	if err := j.checkpointError(); err != nil {
		return err
	}
	j.RequestCheckpoint()
	select {
	case <-attempted:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Until(deadline)):
	case <-j.running.Done():
	}
	return fault.Transient(fault.Unavailable, "checkpoints are not keeping up; nothing was changed", nil)
}

func (c *checkpointer) nextAttempt() <-chan struct{} {
	c.resultMu.Lock()
	defer c.resultMu.Unlock()
	if c.attempted == nil {
		c.attempted = make(chan struct{})
	}
	return c.attempted
}

func (c *checkpointer) publishResult(err error) {
	c.resultMu.Lock()
	defer c.resultMu.Unlock()
	if c.lastError = err; c.attempted != nil {
		close(c.attempted)
		c.attempted = nil
	}
}

// checkpointError is nil unless the last checkpoint failed.
func (c *checkpointer) checkpointError() error {
	c.resultMu.Lock()
	defer c.resultMu.Unlock()
	if c.lastError == nil {
		return nil
	}
	return fault.Transient(fault.Unavailable,
		"the server cannot write checkpoints, and has no room for more changes until it can; nothing was changed. Its log has the cause", c.lastError)
}
