package mirror

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/internal/rocks"
)

var errOutage = errors.New("staged outage")

// register is what Redis holds.
type register struct {
	mu            sync.Mutex
	epoch, number uint64
	manifest      []byte
}

// A node is one process's way to the register and the bucket, with faults to order.
type node struct {
	cold.Objects
	*Copy
	db *rocks.DB

	register *register
	epoch    atomic.Uint64

	down                   atomic.Bool  // the bucket fails every request
	failedPuts, unsurePuts atomic.Int64 // this many fail before, or after, taking effect
	lostSwaps, unsureSwaps atomic.Int64
	opens                  atomic.Int64
	beforeOpen             atomic.Pointer[func(ctx context.Context, name string) error]
}

func due(faults *atomic.Int64) bool {
	n := faults.Load()
	return n > 0 && faults.CompareAndSwap(n, n-1)
}

func (n *node) Manifest(context.Context) ([]byte, error) {
	n.register.mu.Lock()
	defer n.register.mu.Unlock()
	return n.register.manifest, nil
}

func (n *node) SwapManifest(_ context.Context, number uint64, manifest []byte) error {
	r := n.register
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case due(&n.lostSwaps):
		return errOutage
	case n.epoch.Load() != r.epoch:
		return hot.ErrFenced
	case number != r.number+1 && (number != r.number || !bytes.Equal(manifest, r.manifest)):
		return hot.ErrBehind
	}
	if r.number, r.manifest = number, manifest; due(&n.unsureSwaps) {
		return errOutage
	}
	return nil
}

func (n *node) Put(ctx context.Context, name string, write func(io.Writer) error) error {
	if n.down.Load() || due(&n.failedPuts) {
		return errOutage
	}
	if err := n.Objects.Put(ctx, name, write); err != nil || !due(&n.unsurePuts) {
		return err
	}
	return errOutage
}

func (n *node) Open(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	if n.opens.Add(1); n.down.Load() {
		return nil, errOutage
	}
	if hook := n.beforeOpen.Swap(nil); hook != nil {
		if err := (*hook)(ctx, name); err != nil {
			return nil, err
		}
	}
	return n.Objects.Open(ctx, name, offset, length)
}

func (n *node) atNextOpen(hook func(ctx context.Context, name string) error) {
	n.beforeOpen.Store(&hook)
}

type rig struct {
	t        testing.TB
	objects  cold.Objects
	register register
	limits   limits
}

func newRig(t testing.TB) *rig {
	folder, err := cold.OpenFolder(t.TempDir())
	require.NoError(t, err)
	small := limits{logCount: 12, logBytes: 4 << 10, keptLog: 4, partBytes: 512, fetchBytes: 2 << 10, firstRetry: time.Millisecond, firstSweep: time.Hour}
	return &rig{t: t, objects: folder, limits: small}
}

func (r *rig) options(dir string) (*node, Options) {
	n := &node{Objects: r.objects, register: &r.register}
	return n, Options{Dir: dir, Store: "store", Objects: n, Pointer: n}
}

func (r *rig) open(dir string) *node {
	n, o := r.options(dir)
	c, err := Open(o)
	require.NoError(r.t, err)
	n.Copy, c.limits = c, r.limits
	r.t.Cleanup(func() { require.NoError(r.t, c.Close()) })
	return n
}

func (r *rig) fence() uint64 {
	r.register.mu.Lock()
	defer r.register.mu.Unlock()
	r.register.epoch++
	return r.register.epoch
}

func (r *rig) lead(n *node) *node {
	n.epoch.Store(r.fence())
	db, err := n.Lead(r.t.Context())
	require.NoError(r.t, err)
	n.db = db
	return n
}

func (r *rig) fresh() *node { return r.open(r.t.TempDir()) }

func (n *node) put(f rocks.Family, pairs ...string) error {
	var b rocks.Batch
	for pair := range slices.Chunk(pairs, 2) {
		b.Put(f, []byte(pair[0]), []byte(pair[1]))
	}
	return n.db.Write(&b)
}

func (n *node) delete(f rocks.Family, key string) error {
	var b rocks.Batch
	b.Delete(f, []byte(key))
	return n.db.Write(&b)
}

// settle leaves upkeep with nothing to do.
func (n *node) settle(t testing.TB) {
	require.NoError(t, n.leader.maintain(false))
	require.NoError(t, n.leader.maintain(false))
}

func (n *node) snapshot(t testing.TB) {
	n.leader.maintenance.Lock()
	defer n.leader.maintenance.Unlock()
	require.NoError(t, n.leader.takeSnapshot(t.Context(), false))
	require.NoError(t, n.leader.sweep(t.Context(), logFolder, snapshotFolder, manifestFolder))
}

// contents is a database as a map for each family.
type contents [2]map[string]string

func (c contents) clone() contents { return contents{maps.Clone(c[0]), maps.Clone(c[1])} }

func read(t testing.TB, db *rocks.DB) contents {
	all := contents{{}, {}}
	for f := range all {
		require.NoError(t, db.Scan(rocks.Family(f), nil, nil, func(key, value []byte) bool {
			all[f][string(key)] = string(value)
			return true
		}))
	}
	return all
}

func collect(t testing.TB, list iter.Seq2[string, error]) (names []string) {
	for name, err := range list {
		require.NoError(t, err)
		names = append(names, name)
	}
	return names
}

func (r *rig) names(folder string) []string {
	return collect(r.t, r.objects.List(r.t.Context(), folder))
}

// requireNoGarbage works out the live objects from the manifest and the locators, not from the packs' records.
func (r *rig) requireNoGarbage(n *node) {
	n.settle(r.t)
	n.leader.maintenance.Lock()
	defer n.leader.maintenance.Unlock()
	m, err := n.readManifest(r.t.Context())
	require.NoError(r.t, err)
	live := map[string]bool{}
	for part := range m.Snapshot.Sizes {
		live[m.Snapshot.ID.partName(part)] = true
	}
	for i, e := range m.Log {
		if live[savedName(m.first()+uint64(i))] = true; e.Size != 0 {
			live[m.idAt(m.first()+uint64(i)).name(logFolder)] = true
		}
	}
	require.NoError(r.t, scanRecords(n.db.Local(), locatorPrefix, endOf(locatorPrefix), func(_ []byte, at locator) error {
		live[at.Pack.name(packFolder)] = true
		return nil
	}))
	require.ElementsMatch(r.t, slices.Collect(maps.Keys(live)), r.names("mirror"))
}

// unanswered lets a copy lead, and so read blocks, without ever committing.
type unanswered struct{ Saved }

func (unanswered) SwapManifest(context.Context, uint64, []byte) error { return errOutage }

// readBucketAlone returns what is left of an owner's database if Redis and every disk are lost.
func (r *rig) readBucketAlone(owner *node) contents {
	owner.leader.maintenance.Lock()
	defer owner.leader.maintenance.Unlock()
	saved, err := LoadSaved(r.t.Context(), r.objects)
	require.NoError(r.t, err)
	c, err := Open(Options{Dir: r.t.TempDir(), Store: "store", Objects: r.objects, Pointer: unanswered{saved}})
	require.NoError(r.t, err)
	defer c.Close()
	db, err := c.Lead(r.t.Context())
	require.NoError(r.t, err)
	return read(r.t, db)
}
