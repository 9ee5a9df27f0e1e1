package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cluster/mirror"
	"github.com/tierq/tierq/cold/bucket"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/recovery/backup"
	"github.com/tierq/tierq/recovery/check"
)

// A cut is some shards and the catalog at one instant, which one node reads from the bucket for a backup or a check.
//
// That node has one call open to each shard's owner, which lasts until it has read the shard. The owner calls back at each stage of
// its freeze, and the answer waits until every shard is there. So there is a moment at which all their queues are locked, and a
// message on its way between two shards is caught as a crash would leave it.
type cut struct {
	c       *Cluster
	id      string
	shards  map[string]*frozenShard
	at      time.Time
	catalog directory.Catalog

	mu      sync.Mutex // guards arrived
	arrived [inBucket + 1]int
	passed  [inBucket + 1]chan struct{}
}

// inBucket is the stage after the broker's own. A shard stays in it until it has been read.
const inBucket = broker.QueuesLocked + 1

// These bound the waits for other shards that hold something up.
var stageTimeouts = map[broker.Stage]time.Duration{broker.CheckpointsHeld: 5 * time.Second, broker.QueuesLocked: 2 * time.Second}

type frozenShard struct {
	manifest []byte
	read     chan struct{} // closed once it has been read
	released chan struct{} // closed once its owner has confirmed that it had the shard until then
}

type freezeArgs struct{ Node, Cut string }

type arrival struct {
	Cut, Shard string
	Stage      broker.Stage
	Manifest   []byte
}

var errCutRunning = fault.New(fault.Conflict, "another backup or check is running")

var freezeOp = newShardOp("freeze", untimed, func(ctx context.Context, v shardCall, a freezeArgs) (none, error) {
	if !backup.AwaitTurn(ctx, func() bool { return v.frozen.CompareAndSwap(false, true) }) {
		return none{}, errCutRunning
	}
	defer v.frozen.Store(false)
	ctx, cancel := v.untilHandover(ctx)
	defer cancel()
	var manifest []byte
	meet := func(stage broker.Stage) error {
		ctx := ctx
		if limit := stageTimeouts[stage]; limit != 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, limit)
			defer cancel()
		}
		_, err := meetOp.callNode(ctx, v.c, a.Node, arrival{a.Cut, v.shard, stage, manifest})
		return err
	}
	err := v.mover.WithFilesPinned(ctx, func() error {
		defer v.mirror.Pin()()
		_, err := v.broker.FreezeTogether(ctx, meet, func() error {
			manifest = v.mirror.Manifest()
			return nil
		})
		if err == nil {
			err = meet(inBucket)
		}
		if err == nil { // a later owner would not have kept the objects
			err = v.broker.Confirm(ctx)
		}
		return err
	})
	switch { // neither answer lets the caller try again by itself, since the other shards have gone on
	case err == nil:
		return none{}, nil
	case v.serving.Err() != nil:
		return none{}, fault.New(fault.Conflict, "it has moved to another node")
	}
	v.c.log.Warn("a shard's part in a backup or a check has ended", "shard", v.shard, "error", err)
	return none{}, fault.New(fault.Conflict, "node %s could not hold it still, or waited too long for another shard. Its log has the cause", v.c.Node())
})

// waitsForCut reports whether a move of the shard must wait for a backup or a check. A node that is stopping or drained does not.
func (s *shard) waitsForCut() bool {
	v, _ := s.state()
	return v != nil && v.frozen.Load() && !s.c.session.Self().Leaving && !slices.Contains(s.c.dir.Drained(), s.c.config.Node)
}

var meetOp = newNodeOp("meet", func(ctx context.Context, c *Cluster, a arrival, _ broker.Memory) (none, error) {
	if k := c.cut.Load(); k != nil && k.id == a.Cut && k.shards[a.Shard] != nil && a.Stage <= inBucket {
		return none{}, k.meet(ctx, a)
	}
	return none{}, fault.New(fault.Conflict, "the backup or check has ended")
})

func (k *cut) meet(ctx context.Context, a arrival) error {
	k.mu.Lock()
	k.shards[a.Shard].manifest = a.Manifest
	k.arrived[a.Stage]++
	isLast := k.arrived[a.Stage] == len(k.shards)
	k.mu.Unlock()
	if isLast {
		if a.Stage == broker.QueuesLocked {
			if err := k.readCatalog(ctx); err != nil {
				return err
			}
		}
		close(k.passed[a.Stage])
	}
	if a.Stage == inBucket {
		return awaitClosed(ctx, k.shards[a.Shard].read)
	}
	return awaitClosed(ctx, k.passed[a.Stage])
}

func (k *cut) readCatalog(ctx context.Context) error {
	err := k.c.dir.Sync(ctx)
	k.at, k.catalog = k.c.Now().UTC(), k.c.dir.Catalog()
	return err
}

func awaitClosed(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// withCut freezes the shards, and runs read, whose context ends if any of them fails or moves before it has been read.
func (c *Cluster) withCut(ctx context.Context, shards []string, read func(context.Context, *cut) error) error {
	k := &cut{c: c, id: rand.Text(), shards: map[string]*frozenShard{}}
	for stage := range k.passed {
		k.passed[stage] = make(chan struct{})
	}
	for _, name := range shards {
		k.shards[name] = &frozenShard{read: make(chan struct{}), released: make(chan struct{})}
	}
	if !backup.AwaitTurn(ctx, func() bool { return c.cut.CompareAndSwap(nil, k) }) {
		return errCutRunning
	}
	defer c.cut.Store(nil)
	var calls sync.WaitGroup
	defer calls.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	for name, shard := range k.shards {
		calls.Go(func() {
			if _, err := freezeOp.call(ctx, c, target{Shard: name}, freezeArgs{c.Node(), k.id}); err != nil {
				fail(explainFreeze(name, err))
			} else {
				close(shard.released)
			}
		})
	}
	var err error
	if len(shards) == 0 {
		err = k.readCatalog(ctx)
	} else {
		err = awaitClosed(ctx, k.passed[inBucket])
	}
	if err == nil { // another node may have added a data key
		err = c.Keyring().Reload(ctx)
	}
	if err != nil {
		return err
	}
	return read(ctx, k)
}

func explainFreeze(shard string, err error) error {
	cause := "its node is down, or does not answer"
	if refusal, ok := errors.AsType[*fault.Error](err); ok && refusal.Code == fault.Conflict {
		cause = refusal.Detail
	}
	return fault.New(fault.Conflict, "shard %s: %s", shard, cause)
}

// stagingDir has the one shard that a cut is reading.
func (c *Cluster) stagingDir() string { return filepath.Join(c.config.Dir, "backup.tmp") }

// stage downloads a shard's RocksDB, runs use, and lets the shard go. Its location is that of its folder in the bucket.
func (k *cut) stage(ctx context.Context, name string, use func(s backup.Shard, location string) error) (err error) {
	c, record, shard := k.c, k.c.dir.Shard(name), k.shards[name]
	store, objects, err := c.storesOf(record)
	if err != nil {
		return err
	}
	defer objects.Close()
	defer store.Close()
	s := backup.Shard{Name: name, Dir: c.stagingDir(), Cold: c.config.BucketReaders.Apply(objects)}
	options := mirror.Options{Dir: filepath.Join(s.Dir, "warm"), Store: record.Store, Objects: s.Cold, Memory: 1, Keyring: c.Keyring()}
	if err = os.MkdirAll(s.Dir, 0o700); err == nil {
		err = mirror.Export(ctx, options, shard.manifest, func(cause error) error {
			const listed = 100
			if f := (check.Finding{Kind: check.Damaged, Tier: message.Warm.String(), Detail: cause.Error()}); len(s.Lost) < listed {
				s.Lost = append(s.Lost, f)
			}
			return nil
		})
	}
	if err == nil {
		err = use(s, locationOf(objects))
	}
	if err = errors.Join(err, os.RemoveAll(s.Dir)); err != nil {
		err = fmt.Errorf("shard %s: %w", name, err)
	}
	// If the shard has moved, that explains any failure, and what looked like damage is none.
	close(shard.read)
	if moved := awaitClosed(ctx, shard.released); moved != nil {
		return moved
	}
	return err
}

// locationOf turns the name of an object into its URL.
func locationOf(objects *bucket.Bucket) string {
	return strings.TrimSuffix(objects.String(), "/") + "/"
}

// hasAll reports whether no shard was made between the start of the cut and its instant.
func (k *cut) hasAll() bool {
	return !slices.ContainsFunc(k.catalog.Shards, func(name string) bool { return k.shards[name] == nil })
}
