package broker

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/hot/hottest"
	"github.com/tierq/tierq/internal/health"
	"github.com/tierq/tierq/internal/memory"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/queue"
)

// brittle is a database whose writes can be made to fail, as a cluster's do while the bucket is down.
type brittle struct {
	rocks.Local
	down atomic.Bool
}

func (b *brittle) Write(batch *rocks.Batch) error {
	if b.down.Load() {
		return errors.New("the bucket is down")
	}
	return b.Local.Write(batch)
}

func (*brittle) EraseDeleted(context.Context, []rocks.Span) error { return nil }

// rig is a broker on real stores, with a small budget.
type rig struct {
	*Broker
	t       *testing.T
	storage *brittle
	open    func()
	usurper *hot.Store   // a second connection to Redis
	now     atomic.Int64 // in milliseconds; zero: the real time
}

func newRig(t *testing.T, accountant *memory.Accountant) *rig {
	db, err := rocks.Open(t.TempDir(), rocks.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	r := &rig{t: t, storage: &brittle{Local: db.Local()}}
	db.SetMirror(r.storage)
	redis := hottest.Start(t)
	store := hottest.Open(t, redis, "")
	r.usurper = hottest.Open(t, redis, "")
	now := func() time.Time { return time.UnixMilli(cmp.Or(r.now.Load(), time.Now().UnixMilli())) }
	files, err := cold.OpenFolder(t.TempDir())
	require.NoError(t, err)
	r.open = func() {
		tiers := mover.New(mover.Config{Hot: store, DB: db, Archive: cold.New(files, 1<<20, nil)})
		r.Broker, err = Open(t.Context(), Config{Hot: store, DB: db, Mover: tiers, Memory: accountant, Now: now})
		require.NoError(t, err)
	}
	r.open()
	t.Cleanup(func() {
		require.NoError(t, r.Close())
		for u := range memory.Uses {
			require.Zero(t, accountant.Used(u), "%s after closing", u)
		}
	})
	return r
}

func (r *rig) put(name string, edit func(*queue.Settings)) (*Queue, error) {
	q, _, err := r.PutQueue(r.t.Context(), DefaultTenant, name, func(s *queue.Settings, _ bool) error {
		edit(s)
		return nil
	})
	return q, err
}

func (r *rig) create(name string) *Queue {
	q, err := r.put(name, func(*queue.Settings) {})
	require.NoError(r.t, err)
	return q
}

// send gives each message a group of its own, numbered from first.
func (r *rig) send(q *Queue, first, n int, delay time.Duration) error {
	messages := make([]message.Message, n)
	for i := range messages {
		messages[i] = message.Message{Group: strconv.Itoa(first + i), Delay: delay}
	}
	_, err := q.Send(r.t.Context(), messages, "")
	return err
}

func (r *rig) receive(q *Queue, limit int) (receipts []string) {
	deliveries, _, err := q.Receive(r.t.Context(), ReceiveRequest{Max: limit, Visibility: new(time.Hour)})
	require.NoError(r.t, err)
	for _, d := range deliveries {
		receipts = append(receipts, d.Receipt)
	}
	return receipts
}

func (r *rig) requireWithin(u memory.Use, slack int64) {
	r.t.Helper()
	require.LessOrEqual(r.t, r.memory.Used(u), r.memory.Ceiling(u)+slack, u.String())
}

func TestAQueueThatDoesNotFitIsRefused(t *testing.T) {
	r := newRig(t, memory.New(200*queueBytes, 1<<20))
	var (
		queues []*Queue
		err    error
	)
	for err == nil {
		var q *Queue
		if q, err = r.put(strconv.Itoa(len(queues)), func(*queue.Settings) {}); err == nil {
			queues = append(queues, q)
		}
		require.Less(t, len(queues), 200)
	}
	require.Equal(t, fault.OverQuota, fault.CodeOf(err))
	require.ErrorContains(t, err, "memory has no room for another queue")
	_, err = r.put("0", func(s *queue.Settings) { s.Extra = map[string]string{"policy": strings.Repeat("x", 10_000)} })
	require.ErrorContains(t, err, "memory has no room for larger tags")
	require.NoError(t, r.send(queues[0], 0, 1, 0))
	require.Len(t, r.receive(queues[0], 1), 1)
	require.Empty(t, r.expiry.due(r.Now()), "an idle queue costs the background nothing")

	for _, q := range queues[len(queues)/2:] {
		require.NoError(t, q.Delete(t.Context()))
	}
	r.create("another")
}

func TestGroupsOfAllQueuesStayWithinTheBudget(t *testing.T) {
	r := newRig(t, memory.New(8<<20, 4<<20))
	for i := range 12 {
		q, delay := r.create(strconv.Itoa(i)), time.Duration(0)
		if i%4 == 0 {
			q, delay = r.create(strconv.Itoa(i)+".fifo"), time.Hour
		}
		for first := 0; first < 17_000; first += MaxBatch {
			require.NoError(t, r.send(q, first, MaxBatch, delay))
			r.requireWithin(memory.Groups, 0)
		}
		require.NoError(t, r.send(q, -1, 1, 0))
		require.Len(t, r.receive(q, 1), 1)
		r.requireWithin(memory.Groups, 0)
	}
}

func TestNacksWithLongErrorsWaitForCheckpoints(t *testing.T) {
	r := newRig(t, memory.New(32<<20, 4<<20))
	const oneCall = MaxBatch * 4 * MaxReason
	for _, q := range []*Queue{r.create("a"), r.create("b")} {
		for range 8 {
			require.NoError(t, r.send(q, 0, MaxBatch, 0))
			_, err := q.Nack(t.Context(), r.receive(q, MaxBatch), new(time.Hour), strings.Repeat("x", MaxReason))
			require.NoError(t, err)
			r.requireWithin(memory.Rows, oneCall)
		}
	}
}

func TestTheJournalStopsGrowingWhileCheckpointsFail(t *testing.T) {
	const journal = 64 << 10
	r := newRig(t, memory.New(32<<20, journal))
	q := r.create("work")
	r.storage.down.Store(true)
	var err error
	sent := -100
	for ; err == nil; sent += 100 {
		require.Less(t, sent, journal)
		err = r.send(q, 0, 100, 0)
	}
	require.Equal(t, fault.Unavailable, fault.CodeOf(err))
	require.ErrorContains(t, err, "cannot write checkpoints")
	require.Equal(t, health.CheckpointsFailing, r.Findings()[0].Code)

	leased := 0
	for ; r.Ready() == nil; leased++ { // consumers go on for a while longer
		require.Len(t, r.receive(q, 1), 1)
	}
	require.Positive(t, leased)
	r.requireWithin(memory.Journal, 1<<10)
	require.Equal(t, health.JournalFull, r.Findings()[0].Code)

	r.storage.down.Store(false)
	require.Eventually(t, func() bool { return r.Ready() == nil }, time.Minute, 10*time.Millisecond)
	info, err := q.Info(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, []int{sent - leased, leased}, []int{int(info.Stats.Ready), int(info.Stats.InFlight)})
}

func TestAPanicUnderAQueuesLockStopsTheBrokerAndLosesNothing(t *testing.T) {
	r := newRig(t, memory.New(32<<20, 1<<20))
	q := r.create("work")
	require.NoError(t, r.send(q, 0, 3, 0))
	require.PanicsWithValue(t, "a bug", func() {
		_ = q.do(t.Context(), func(message.Time, *journal.Change) error {
			q.state.Purge()
			panic("a bug")
		})
	})
	<-r.Failed()
	require.ErrorContains(t, r.Err(), "a bug")
	require.Equal(t, health.StorageFault, r.Findings()[0].Code)
	require.Equal(t, fault.Unavailable, fault.CodeOf(r.Ready()))
	require.Equal(t, fault.Unavailable, fault.CodeOf(r.send(q, 0, 1, 0)))
	require.Len(t, r.Survey().Queues, 1, "the lock is free")

	require.NoError(t, r.Close())
	r.open()
	require.Len(t, r.receive(r.create("work"), 10), 3)
}

func TestALapsedLastLeaseIsDeadLetteredWithoutAReceive(t *testing.T) {
	r := newRig(t, memory.New(32<<20, 1<<20))
	dead := r.create("dead")
	q, err := r.put("work", func(s *queue.Settings) { s.DeadLetter = queue.DeadLetter{Queue: "dead", MaxReceives: 1} })
	require.NoError(t, err)
	require.NoError(t, r.send(q, 0, 600, 0))
	_, _, err = q.Receive(t.Context(), ReceiveRequest{Max: MaxBatch, Visibility: new(50 * time.Millisecond)})
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		info, err := dead.Info(t.Context())
		return err == nil && info.Stats.Ready == 600
	}, time.Minute, 10*time.Millisecond)
}

func TestATTLWithinTheQueuesDelayIsRefused(t *testing.T) {
	settings := queue.DefaultSettings()
	settings.Delay = 6 * time.Second
	err := CheckSend(&settings, []message.Message{{Delay: QueueDelay, TTL: 3 * time.Second}}, "")
	require.ErrorContains(t, err, "ttl_seconds counts from the send, so it must be more than the queue's delay_seconds, which is 6")
}
