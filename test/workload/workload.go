// Package workload keeps a server busy with every kind of work while a test
// injects faults, and then checks what the clients were told.
//
// Invariant: it knows the server only as a Target, so the same load and the same
// checks serve one daemon or a cluster.
package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/history"
	"github.com/tierq/tierq/test/native"
)

// Target is the system under test.
type Target interface {
	// URL is where to send the next call, or empty while nothing serves. Any goroutine may ask.
	URL() string
	// Leftovers names what the tiers still store. It is asked when every queue is empty.
	Leftovers() []string
}

// Config shapes a load.
type Config struct {
	Seed          uint64
	Interval      time.Duration // each producer and consumer makes at most one call in this time
	UnsteadyClock bool          // deduplication windows may end early. Tell the load of each step with StepClock.

	Token      string               // the bearer token of every call
	Partitions int                  // of most of a cluster's queues, and zero for one node. Each batch is of one group, and so stays atomic.
	Observe    func(native.Outcome) // is told of every call, on its goroutine
	Settle     func()               // Finish calls it before it counts; it returns once no message is between two queues
}

// Totals count what the server confirmed. A published message counts as sent once for each queue that it goes to.
type Totals struct {
	Sent, Acknowledged, Nacked, Released, Extended int
	Moves, Purges, DeadLetters, Redrives           int
	Published, TopicMoves                          int
}

// Add sums two totals.
func (a Totals) Add(b Totals) Totals {
	return Totals{
		a.Sent + b.Sent, a.Acknowledged + b.Acknowledged, a.Nacked + b.Nacked, a.Released + b.Released, a.Extended + b.Extended,
		a.Moves + b.Moves, a.Purges + b.Purges, a.DeadLetters + b.DeadLetters, a.Redrives + b.Redrives,
		a.Published + b.Published, a.TopicMoves + b.TopicMoves,
	}
}

// lease is short, since a lease whose reply was lost holds up its FIFO group.
const lease = 250 * time.Millisecond

// dedupWindow outlasts any outage.
const dedupWindow = 2 * daemontest.Timeout

// Load is clients at work on five queues, and on two topics that feed five more. They ride out outages.
type Load struct {
	t      *testing.T
	target Target
	config Config
	seeds  *rand.Rand

	standard, ordered, purged, retried, dead *queue

	events, ledger               *topic
	filtered, lagging, forwarded *queue // fed by events
	sequenced, emptied           *queue // fed by ledger

	moves, purges, deadLetters, redrives, published, topicMoves atomic.Int64

	stopped atomic.Bool
	workers sync.WaitGroup
}

type queue struct {
	history.Queue
	floor    int64        // its consumers leave this many messages waiting
	tolerant bool         // its consumers do not fail on poison
	backlog  atomic.Int64 // as the watcher last saw it
	replies  atomic.Int64 // counts the receives that brought messages
}

// Start makes the queues, or takes over the empty ones of an earlier load, and sets the clients to work.
func Start(t *testing.T, target Target, c Config) *Load {
	t.Helper()
	l := &Load{t: t, target: target, config: c, seeds: rand.New(rand.NewPCG(c.Seed, 0))}
	l.standard = l.open("standard", history.New(history.Standard), history.Rules{Backoff: lease}, l.partitioned(native.Fields{}))
	l.ordered = l.open("ordered", history.New(history.FIFO), history.Rules{}, l.partitioned(native.Fields{"fifo": true}))
	l.purged = l.open("purged", history.New(history.FIFO), history.Rules{}, native.Fields{"fifo": true})
	l.purged.floor = 0
	l.dead = l.open("dead", history.NewWithTransfers(), history.Rules{}, native.Fields{})
	l.retried = l.open("retried", l.dead.History, history.Rules{MaxReceives: 2}, l.partitioned(native.Fields{}))
	l.openTopics()
	t.Cleanup(l.stop)
	l.sendPoison()
	l.startClients()
	return l
}

func (l *Load) partitioned(settings native.Fields) native.Fields {
	if l.config.Partitions > 0 {
		settings["partitions"] = l.config.Partitions
	}
	return settings
}

func (l *Load) client() native.Client {
	return native.Client{URL: l.target.URL, Token: l.config.Token, Observe: l.config.Observe}
}

func (l *Load) open(name string, h *history.History, rules history.Rules, settings native.Fields) *queue {
	q := l.newQueue(name, h, rules, settings)
	settings["dedup_window_seconds"] = dedupWindow.Seconds()
	require.NoError(l.t, q.Put(l.t.Context(), settings))
	return q
}

// newQueue adds what the rules say to the settings, with which the caller then creates the queue.
func (l *Load) newQueue(name string, h *history.History, rules history.Rules, settings native.Fields) *queue {
	rules.Visibility = lease
	if l.config.Partitions > 0 {
		rules.UnseenLease = lease
	}
	if wait := rules.Backoff.Seconds(); wait > 0 {
		settings["backoff"] = native.Fields{"initial_seconds": wait, "max_seconds": wait}
	}
	if rules.MaxReceives > 0 {
		settings["dead_letter"] = native.Fields{"queue": l.dead.Name, "max_receives": rules.MaxReceives}
	}
	return &queue{Queue: history.Queue{Queue: l.client().Queue(name), History: h, Rules: rules}, floor: shallow}
}

// byHistory lists the queues, with those that share a history together. The forwarded queue is the last.
func (l *Load) byHistory() [][]*queue {
	return [][]*queue{{l.standard}, {l.ordered}, {l.purged}, {l.retried, l.filtered, l.dead}, {l.lagging}, {l.sequenced}, {l.emptied}, {l.forwarded}}
}

// outages are the only refusals that a fault may cause.
var outages = []string{"unavailable", "unknown_outcome", "overloaded", "disk_full"}

// every starts a client that makes a call about once in each interval.
func (l *Load) every(interval time.Duration, call func(context.Context, *rand.Rand) error) {
	random := rand.New(rand.NewPCG(l.seeds.Uint64(), 0))
	l.workers.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for ; !l.stopped.Load(); <-ticker.C {
			if l.target.URL() == "" {
				continue
			}
			err := call(l.t.Context(), random)
			if code := native.Code(err); code != "" && !slices.Contains(outages, code) {
				l.t.Errorf("broken promise: a refusal that no outage explains: %v", err)
				return
			}
		}
	})
}

func (l *Load) stop() {
	l.stopped.Store(true)
	l.workers.Wait()
}

// Totals says what has been confirmed so far.
func (l *Load) Totals() Totals {
	totals := Totals{
		Moves: int(l.moves.Load()), Purges: int(l.purges.Load()),
		DeadLetters: int(l.deadLetters.Load()), Redrives: int(l.redrives.Load()),
		Published: int(l.published.Load()), TopicMoves: int(l.topicMoves.Load()),
	}
	for _, queues := range l.byHistory() {
		h := queues[0].History.Totals()
		totals = totals.Add(Totals{Sent: h.Sent, Acknowledged: h.Acknowledged, Nacked: h.Nacked, Released: h.Released, Extended: h.Extended})
	}
	return totals
}

// AwaitProgress returns once sends, publishes, acks and a move have succeeded again. It calls onPoll while it waits.
func (l *Load) AwaitProgress(onPoll func()) {
	l.t.Helper()
	before := l.Totals()
	l.await("sends, publishes, acks and moves to succeed", onPoll, func(now Totals) bool {
		return now.Sent >= before.Sent+150 && now.Published > before.Published &&
			now.Acknowledged >= before.Acknowledged+20 && now.Moves > before.Moves
	})
}

// AwaitVariety returns once every kind of work has succeeded at least once.
func (l *Load) AwaitVariety(onPoll func()) {
	l.t.Helper()
	l.await("every kind of work to succeed", onPoll, func(now Totals) bool {
		return min(now.Sent, now.Acknowledged, now.Nacked, now.Released, now.Extended,
			now.Moves, now.Purges, now.DeadLetters, now.Redrives, now.Published, now.TopicMoves) > 0
	})
}

// AwaitReplies returns once the standard and the FIFO queue have each answered count receives with messages.
func (l *Load) AwaitReplies(count int, onPoll func()) {
	l.t.Helper()
	const step = 50 // A wait times out only if the queue stalls, not if the machine is slow.
	for _, q := range []*queue{l.standard, l.ordered} {
		for goal := step; goal <= count; goal += step {
			l.await(fmt.Sprintf("%d replies of queue %s", goal, q.Name), onPoll, func(Totals) bool { return q.replies.Load() >= int64(goal) })
		}
	}
}

// StepClock runs step, which sets the server's clock.
func (l *Load) StepClock(step func()) { l.during((*history.History).ClockStep, step) }

// LoseShards runs fault, during which a cluster may serve only some partitions of a queue.
func (l *Load) LoseShards(fault func()) {
	l.during((*history.History).PartialOutage, func() { l.Crash(fault) })
}

// Crash runs fault, during which the server may stop without warning.
func (l *Load) Crash(fault func()) { l.during((*history.History).Crash, fault) }

func (l *Load) during(begin func(*history.History) (end func()), event func()) {
	for _, queues := range l.byHistory() {
		defer begin(queues[0].History)()
	}
	event()
}

func (l *Load) await(what string, onPoll func(), reached func(Totals) bool) {
	l.t.Helper()
	daemontest.Await(l.t, fmt.Sprintf("%s, from %+v", what, l.Totals()), func() bool {
		if l.t.Failed() {
			l.t.FailNow()
		}
		onPoll()
		return reached(l.Totals())
	})
}

// QueueNames lists the load's queues.
func (l *Load) QueueNames() (names []string) {
	for _, q := range slices.Concat(l.byHistory()...) {
		names = append(names, q.Name)
	}
	return names
}

// Standard is a queue of the load on which a test may send and consume too.
func (l *Load) Standard() history.Queue { return l.standard.Queue }

// Purged is the queue that the load purges, and a test may too.
func (l *Load) Purged() history.Queue { return l.purged.Queue }
