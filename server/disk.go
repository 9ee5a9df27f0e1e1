package server

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover/diskguard"
)

const (
	diskPoll = 250 * time.Millisecond
	// With more than ampleDisk free, Redis's own rewrites of its log, which begin at 256 MiB, come soon enough.
	ampleDisk = 2 << 30
	// minRewriteGain is the least disk space that a rewrite of Redis's log must free.
	minRewriteGain = 1 << 20
	// rewriteRetry is the pause after a failed rewrite.
	rewriteRetry = 5 * time.Second
)

// tierFolders has the folder of each tier, or "" for a tier that is not on this machine's disks.
type tierFolders = [message.Tiers]string

func (c Config) localTiers() (folders tierFolders) {
	folders[message.Warm] = c.path(warmDir)
	if c.ColdURL == "" {
		folders[message.Cold] = c.path(coldDir)
	}
	if c.RedisURL == "" {
		folders[message.Hot] = c.path(hotDir)
	}
	return folders
}

func (n *Node) openDiskGuard(folders tierFolders) (err error) {
	c := n.config
	n.Disk, err = diskguard.Open(diskguard.Config{
		Root: c.DataDir, Folders: folders, Reserve: c.DiskReserve, Memory: c.Memory, Measure: c.MeasureDisk, Log: c.Log,
	})
	return err
}

// every calls step at once, and again after each pause, until the node is closed.
func (n *Node) every(pause time.Duration, step func(context.Context)) {
	n.runUntilClosed(func(ctx context.Context) {
		for alive := true; alive; alive = await.Pause(ctx, pause, nil) {
			step(ctx)
		}
	})
}

// guardDisk keeps the disk guard up to date. It returns where tendLog is to put the size that Redis's log would have after a rewrite.
// The two loops are separate, so that a Redis that hangs cannot stop the guard from releasing its ballast.
func (n *Node) guardDisk(mustReopen func() bool) (rewritten *atomic.Int64) {
	rewritten = new(atomic.Int64)
	n.every(diskPoll, func(context.Context) { n.Disk.Update(diskguard.Needs{Rewrite: rewritten.Load(), Reopen: mustReopen()}) })
	return rewritten
}

// redisLog is the append-only file of the node's Redis.
type redisLog interface {
	LogSize(context.Context) (hot.LogSize, error)
	ShrinkLog(context.Context) error
}

// tendLog rewrites Redis's log before it takes the space that is left.
func (n *Node) tendLog(store redisLog, rewritten *atomic.Int64) {
	n.every(diskPoll, func(ctx context.Context) {
		if free, low := n.Disk.FreeSpace(message.Hot); free > ampleDisk && !low {
			return
		}
		size, err := store.LogSize(ctx)
		if err != nil {
			return // the committer reports a Redis that does not answer
		}
		rewritten.Store(size.Rewritten)
		if free, low := n.Disk.FreeSpace(message.Hot); !worthRewriting(size, free, low) {
			return
		}
		if err := store.ShrinkLog(ctx); err != nil && ctx.Err() == nil {
			n.config.Log.Warn("could not shrink Redis's log", "error", err)
			await.Pause(ctx, rewriteRetry-diskPoll, nil)
		}
	})
}

// worthRewriting reports whether a rewrite of the log would fit on the disk and free enough. The less space is free, the smaller
// the gain that is enough.
func worthRewriting(size hot.LogSize, free int64, low bool) bool {
	enough := max(size.Rewritten, free/4)
	if low {
		enough = min(size.Rewritten/4, free/8)
	}
	return size.Now-size.Rewritten > max(enough, minRewriteGain) && size.Rewritten+minRewriteGain < free
}
