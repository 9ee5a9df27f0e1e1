package mover

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/hot/hottest"
	"github.com/tierq/tierq/hot/redisproc"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
)

// A rig is a Mover on real stores, and the simplest possible Owner.
type rig struct {
	*Mover
	t       testing.TB
	ctx     context.Context
	config  Config
	redis   *redisproc.Server
	dir     string
	objects *faultyFolder
	millis  atomic.Int64
	onStep  atomic.Pointer[func(Step) error]
	stop    func() // ends Run

	sending sync.Mutex // guards commits
	commits uint64

	state   sync.Mutex // guards the fields below, and Mover while it is replaced
	views   map[message.QueueID]*View
	changed map[message.QueueID]bool
	damage  []*message.DamageError
}

// faultyFolder lets a test stall or fail the archive's writes.
type faultyFolder struct {
	cold.Objects
	beforePut atomic.Pointer[func(context.Context) error]
}

func (f *faultyFolder) Put(ctx context.Context, name string, write func(io.Writer) error) error {
	if fault := f.beforePut.Load(); fault != nil {
		if err := (*fault)(ctx); err != nil {
			return err
		}
	}
	return f.Objects.Put(ctx, name, write)
}

var morning = time.Date(2030, 3, 4, 8, 10, 0, 0, time.UTC)

func newRig(t testing.TB, policy message.TierPolicy) *rig {
	r := &rig{
		t: t, ctx: t.Context(), redis: hottest.Start(t), dir: t.TempDir(), stop: func() {},
		views: map[message.QueueID]*View{}, changed: map[message.QueueID]bool{},
	}
	r.millis.Store(morning.UnixMilli())
	store := hottest.Open(t, r.redis, "test")
	_, err := store.Claim(r.ctx, "store", 0)
	require.NoError(t, err)
	db, err := rocks.Open(t.TempDir(), rocks.Options{Memory: 128 << 20})
	require.NoError(t, err)
	folder, err := cold.OpenFolder(r.dir)
	require.NoError(t, err)
	r.objects = &faultyFolder{Objects: folder}
	r.config = Config{
		Hot: store, DB: db, Policy: policy,
		Now: func() time.Time { return time.UnixMilli(r.millis.Load()) },
		Hook: func(step Step) error {
			if hook := r.onStep.Load(); hook != nil {
				return (*hook)(step)
			}
			return nil
		},
	}
	t.Cleanup(func() {
		r.stop()
		require.NoError(t, db.Close())
	})
	r.restart()
	return r
}

// restart replaces the Mover with a new one on the same stores.
func (r *rig) restart() {
	r.stop()
	r.onStep.Store(nil)
	r.config.Archive = cold.New(r.objects, 1<<20, nil)
	var views []View
	r.state.Lock()
	maps.DeleteFunc(r.views, func(_ message.QueueID, v *View) bool { return v.Deleted })
	for _, v := range r.views {
		views = append(views, frozen(v))
	}
	clear(r.changed)
	r.Mover = New(r.config)
	r.state.Unlock()
	require.NoError(r.t, r.Recover(r.ctx, r, views))
}

func (r *rig) run() {
	ctx, cancel := context.WithCancel(r.ctx)
	var workers sync.WaitGroup
	workers.Go(func() { r.Run(ctx) })
	r.stop = sync.OnceFunc(func() {
		cancel()
		workers.Wait()
	})
}

func frozen(v *View) View {
	c := *v
	c.Keep = v.Keep.Clone()
	return c
}

func (r *rig) Checkpoint(context.Context) error {
	r.state.Lock()
	defer r.state.Unlock()
	for id := range r.changed {
		r.Observe(frozen(r.views[id]))
	}
	clear(r.changed)
	return nil
}

func (r *rig) Damaged(d *message.DamageError) {
	r.state.Lock()
	defer r.state.Unlock()
	r.damage = append(r.damage, d)
}

func (r *rig) hookWith(hook func(Step) error) { r.onStep.Store(&hook) }
func (r *rig) advance(d time.Duration)        { r.millis.Add(d.Milliseconds()) }
func (r *rig) publish()                       { require.NoError(r.t, r.Checkpoint(r.ctx)) }
func (r *rig) catchUp()                       { require.NoError(r.t, r.CatchUp(r.ctx)) }

func (r *rig) move(q message.QueueID, to message.Tier) { require.NoError(r.t, r.Move(r.ctx, q, to)) }

func (r *rig) edit(q message.QueueID, change func(*View)) {
	r.state.Lock()
	defer r.state.Unlock()
	change(r.views[q])
	r.changed[q] = true
}

func (r *rig) create(policy message.TierPolicy) message.QueueID {
	id := message.NewQueueID()
	r.state.Lock()
	defer r.state.Unlock()
	r.views[id] = &View{Queue: message.QueueRef{ID: id, Tenant: "t", Name: "q"}, Keep: new(message.Set), Next: 1, Policy: policy}
	r.changed[id] = true
	return id
}

func (r *rig) ack(q message.QueueID, first, last message.Seq) {
	r.edit(q, func(v *View) { v.Keep.RemoveRange(first, last) })
}

func (r *rig) drop(q message.QueueID) {
	r.edit(q, func(v *View) { v.Deleted, v.Keep = true, new(message.Set) })
}

// bodyOf is about a kibibyte of hex, which halves when compressed.
func bodyOf(q message.QueueID, seq message.Seq) []byte {
	random := rand.New(rand.NewPCG(uint64(q), uint64(seq)))
	var body []byte
	for range 64 {
		body = fmt.Appendf(body, "%016x", random.Uint64())
	}
	return body
}

func (r *rig) send(q message.QueueID, count int) { r.sendAltered(q, count, func([]byte) {}) }

func (r *rig) sendAltered(q message.QueueID, count int, alter func(block []byte)) {
	block := message.Block{Queue: q}
	first := r.viewOf(q).Next
	for seq := first; len(block.Messages) < count; seq++ {
		block.Messages = append(block.Messages, message.Message{Seq: seq, SentAt: r.now(), Body: bodyOf(q, seq)})
	}
	data := block.Encode(message.S2, nil)
	alter(data)
	r.store(hot.Block{Ref: hot.Ref{Queue: q, First: first, Count: count, SentAt: r.now(), Size: len(data)}, Data: data})
}

func (r *rig) store(blocks ...hot.Block) {
	size := 0
	for _, b := range blocks {
		size += len(b.Data)
	}
	release, err := r.Admit(r.ctx, size)
	require.NoError(r.t, err)
	defer release()
	r.sending.Lock()
	defer r.sending.Unlock()
	r.commits++
	require.NoError(r.t, r.hot.Commit(r.ctx, hot.Commit{Number: r.commits, Blocks: blocks}))
	for _, b := range blocks {
		r.TrackHotBlocks(b.Ref)
		r.edit(b.Ref.Queue, func(v *View) {
			v.Keep.AddRange(b.Ref.First, b.Ref.Last())
			v.Next = b.Ref.Last() + 1
		})
	}
}

func (r *rig) viewOf(q message.QueueID) View {
	r.state.Lock()
	defer r.state.Unlock()
	return frozen(r.views[q])
}

func (r *rig) read(q message.QueueID, seq message.Seq) (message.Block, error) {
	return r.Read(r.ctx, message.ID{Queue: q, Seq: seq}, message.Horizon{}, ReadForward)
}

func (r *rig) wantTier(q message.QueueID, seq message.Seq, tier message.Tier) {
	r.t.Helper()
	require.Equal(r.t, tier, r.Layout(q).Tier(seq), "message %d", seq)
}

func (r *rig) eventually(condition func() bool) {
	r.t.Helper()
	require.Eventually(r.t, condition, 30*time.Second, 5*time.Millisecond)
}

// wantReadable reads every kept message from first through last.
func (r *rig) wantReadable(q message.QueueID, first, last message.Seq) {
	r.t.Helper()
	var block message.Block
	for _, seq := range r.viewOf(q).Keep.Slice(first, last, math.MaxInt) {
		if block.Find(seq) == nil {
			var err error
			block, err = r.read(q, seq)
			require.NoError(r.t, err, "message %d", seq)
		}
		require.Equal(r.t, bodyOf(q, seq), block.Find(seq).Body)
	}
}

func (r *rig) rangesOf(q message.QueueID, tier message.Tier) []index.Range {
	ranges, err := r.index.Newest(q, tier, math.MaxInt)
	require.NoError(r.t, err)
	slices.Reverse(ranges)
	return ranges
}

// files maps the name of each segment on disk to its size with its sidecar.
func (r *rig) files() map[string]int64 {
	sizes := map[string]int64{}
	require.NoError(r.t, fs.WalkDir(os.DirFS(r.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.HasPrefix(name, "archives/") {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			stem, _, _ := strings.Cut(filepath.Base(name), ".")
			sizes[filepath.Dir(name)+"/"+stem+".jsonl.gz"] += info.Size()
		}
		return err
	}))
	return sizes
}

// audit checks a mover that has caught up: every kept message reads back, and the stores match the index.
func (r *rig) audit() {
	r.t.Helper()
	for q := range r.views {
		r.wantReadable(q, 1, math.MaxInt64)
	}
	r.auditStores()
}

// auditStores checks that the tiers hold exactly what the layouts say, and nothing finished.
func (r *rig) auditStores() {
	t := r.t
	t.Helper()
	refs, err := r.hot.Refs(r.ctx)
	require.NoError(t, err)
	hotBytes, cost := map[message.QueueID]int64{}, int64(0)
	for _, ref := range refs {
		require.Contains(t, r.views, ref.Queue)
		require.Positive(t, r.views[ref.Queue].Keep.Count(ref.First, ref.Last()))
		r.wantTier(ref.Queue, ref.First, message.Hot)
		hotBytes[ref.Queue] += int64(ref.Size)
		cost += hotCost(ref.Size)
	}
	require.Equal(t, cost, r.budget.used)

	files, blockBytes, entries := map[string]int64{}, int64(0), 0
	for q, v := range r.views {
		bytes := [message.Tiers]int64{hotBytes[q]}
		for _, x := range slices.Concat(r.rangesOf(q, message.Warm), r.rangesOf(q, message.Cold)) {
			require.Positive(t, v.Keep.Count(x.First, x.Last))
			require.False(t, v.sparse(x), "%+v", x)
			require.False(t, awaitsRecompression(x), "%+v", x)
			require.True(t, sameDay(x.Oldest, x.Newest))
			r.wantTier(q, x.First, x.Tier)
			r.wantTier(q, x.Last, x.Tier)
			bytes[x.Tier] += x.Bytes
			if entries++; x.File == "" {
				blockBytes += x.Bytes
			} else {
				files[x.File] = x.Bytes
				entries++
			}
		}
		require.Equal(t, bytes, r.Layout(q).Bytes)
		if r.Layout(q).WarmBelow > 0 {
			entries++
		}
		require.False(t, v.Deleted && r.queue(q) != nil, "a deleted queue is remembered")
	}
	require.Equal(t, files, r.files())
	_, storedBytes := r.tally(rocks.Blocks)
	require.Equal(t, blockBytes, storedBytes)
	run, err := index.NewRanges(r.db).LastArchiveRun()
	require.NoError(t, err)
	if run.At != 0 {
		entries++
	}
	storedEntries, _ := r.tally(rocks.Index)
	require.Equal(t, entries, storedEntries, "the index holds an intent or an orphan")
}

func (r *rig) tally(family rocks.Family) (keys int, bytes int64) {
	require.NoError(r.t, r.db.Scan(family, []byte{0}, []byte(strings.Repeat("\xff", 20)), func(_, value []byte) bool {
		keys, bytes = keys+1, bytes+int64(len(value))
		return true
	}))
	return keys, bytes
}
