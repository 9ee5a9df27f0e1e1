package crash

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/history"
	"github.com/tierq/tierq/test/native"
	"github.com/tierq/tierq/test/servertest"
)

// tripwire fails one step, and from then on every step, until the node has restarted.
type tripwire struct {
	step mover.Step

	mu                sync.Mutex // guards the fields below
	tripped, disarmed bool
}

func (w *tripwire) hook(step mover.Step) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.tripped = w.tripped || step == w.step; w.tripped && !w.disarmed {
		return errors.New("crashed at " + string(w.step))
	}
	return nil
}

func (w *tripwire) down() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.tripped && !w.disarmed
}

func (w *tripwire) disarm() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.disarmed = true
}

func TestCrashAtEveryStep(t *testing.T) {
	for _, step := range mover.Steps {
		t.Run(string(step), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, step)
			queue := newRecorded(t, r.url, "ordered")
			r.log, r.produce, r.readers = queue.Queue.Queue, queue.Produce, []*recorded{queue}
			r.run()
		})
	}
}

// The tour is that of the slower of two subscriptions, since the other has always finished.
func TestCrashAtEveryStepOfATopic(t *testing.T) {
	for _, step := range mover.Steps {
		t.Run(string(step), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, step)
			topic := &history.Topic{Queue: native.Client{URL: r.url}.Topic("events")}
			require.NoError(t, topic.Put(t.Context(), native.Fields{"fifo": true}))
			for _, name := range []string{"slow", "quick"} {
				require.NoError(t, topic.Subscribe(t.Context(), name, native.Fields{}))
				reader := newRecorded(t, r.url, name)
				topic.Subscriptions = append(topic.Subscriptions, history.Subscription{Name: name, History: reader.History})
				r.readers = append(r.readers, reader)
			}
			r.log, r.produce = topic.Queue, topic.Produce
			r.run()
		})
	}
}

type rig struct {
	t    *testing.T
	dir  string
	wire *tripwire
	node *servertest.Server

	log     native.Queue // the queue or topic that stores the messages
	produce func(context.Context, []native.Outgoing) error
	readers []*recorded // the tour consumes from the first, and the others keep up with the sends
	live    int
}

func newRig(t *testing.T, step mover.Step) *rig {
	r := &rig{t: t, wire: &tripwire{step: step}, dir: t.TempDir()}
	r.node = servertest.Start(t, server.Config{DataDir: r.dir, Hook: r.wire.hook})
	return r
}

func (r *rig) url() string { return r.node.URL }

func (r *rig) run() {
	r.tourEveryMove()
	require.True(r.t, r.wire.disarmed, "the tour never reached the step")
	for _, reader := range r.readers {
		reader.drainAndCheck(r.t)
	}
	r.settle()
	r.wantNothingStored()
}

// tourEveryMove causes each kind of move, each while some messages are acknowledged and others are not.
func (r *rig) tourEveryMove() {
	r.send(40)
	r.consume(5)
	r.move("cold") // demote, archive
	r.send(40)
	r.move("cold") // merge
	r.consume(60)
	r.settle() // rewrite-segment
	r.send(40)
	r.move("warm")
	r.consume(15)
	r.settle() // reclaim the segment
	r.consume(30)
	r.settle() // rewrite-block
	r.send(10)
	r.survive(func() error { return r.log.Put(r.t.Context(), native.Fields{"tiers": native.Fields{"hot_bytes": 1}}) })
	r.settle() // demote verbatim, recompress
}

func (r *rig) send(n int) {
	require.NoError(r.t, r.produce(r.t.Context(), history.NewBatch("group", n, 300)))
	for _, reader := range r.readers[1:] {
		_, err := reader.Consume(r.t.Context(), n)
		require.NoError(r.t, err)
	}
	r.live += n
}

func (r *rig) consume(n int) {
	got, err := r.readers[0].Consume(r.t.Context(), n)
	require.NoError(r.t, err)
	require.Len(r.t, got, n)
	r.live -= n
}

func (r *rig) move(tier string) {
	r.survive(func() error { return r.log.Move(r.t.Context(), tier) })
}

func (r *rig) settle() {
	r.survive(func() error { return r.node.Broker.RunPending(r.t.Context()) })
}

// survive does work, and if the crash comes, restarts the node and does it again.
func (r *rig) survive(work func() error) {
	err := work()
	if r.wire.down() {
		r.node.Restart()
		r.wire.disarm()
		stats, statsErr := r.readers[0].Stats(r.t.Context())
		require.NoError(r.t, statsErr)
		require.Equal(r.t, r.live, stats.Ready)
		err = work()
	}
	require.NoError(r.t, err)
}

// wantNothingStored checks that the interrupted move left no copy behind, known to the index or not.
func (r *rig) wantNothingStored() {
	stats, err := r.log.Stats(r.t.Context())
	require.NoError(r.t, err)
	for name, tier := range stats.Tiers {
		require.Zero(r.t, tier, name)
	}
	require.NoError(r.t, fs.WalkDir(os.DirFS(filepath.Join(r.dir, "cold")), ".", func(path string, entry fs.DirEntry, err error) error {
		require.True(r.t, err != nil || entry.IsDir(), "cold/%s was left behind", path)
		return err
	}))
}
