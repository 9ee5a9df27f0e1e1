// Package load holds the workloads, each written once for every driver.
//
// Invariant: a run yields figures only if every message sent came back unaltered, or was
// counted by a purge, and the server then reported an empty queue.
package load

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/tierq/tierq/bench/driver"
	"github.com/tierq/tierq/bench/process"
	"github.com/tierq/tierq/bench/report"
)

// MaxCount is the most messages in a run.
const MaxCount = math.MaxInt32

// Options shape a run.
type Options struct {
	Batch, Producers, Consumers int
	Subscriptions               int           // those of a topic that are consumed, each by Consumers
	Crowd                       int           // all the subscriptions of a crowded topic
	ReceiveBatch                int           // zero: Batch
	Riding                      bool          // acknowledgements are sent with the next receive, not in a call of their own
	Memory                      string        // tierq's --memory; empty: its default
	Nodes                       int           // those of a tierq cluster; zero: three
	Settle                      time.Duration // how long the disk's use must hold still before it is read
	Count                       int           // messages to send; zero leaves it to the workload
	Duration                    time.Duration // how long a steady run without a Count sends
	Profile                     string        // a folder for the run's profiles; empty: none
	Patience                    time.Duration // after this long without a new message, the rest count as lost
}

// Workload is a named use of a queue. The first of its metrics is the one that systems are compared by.
type Workload struct {
	Name    string
	measure func(context.Context, *run)
	needs   needs
	count   int // the default for Options.Count
}

// needs is what a workload asks of a system.
type needs int

const (
	anyQueue needs = iota
	tierqOnly
	tierqWithKeys
	anyTopic
	tierqTopics
)

// RunsOn says whether d can run the workload.
func (w Workload) RunsOn(d driver.Driver) bool {
	_, isTierq := d.(driver.Tierq)
	_, fansOut := d.(driver.FanOut)
	_, hasTopics := d.(driver.Topics)
	return map[needs]bool{anyQueue: true, tierqOnly: isTierq, tierqWithKeys: isTierq, anyTopic: fansOut, tierqTopics: hasTopics}[w.needs]
}

// Workloads lists every workload.
var Workloads = []Workload{
	{"steady", steady, anyQueue, 0},
	{"drain", fillAndDrain, anyQueue, 1_000_000},
	{"slow", slowConsumers, anyQueue, 1_000_000},
	{"cold", coldDrain, tierqOnly, 1_000_000},
	{"backlog", withPeakMemory(backlog), anyQueue, 1_000_000},
	{"neighbour", neighbour, tierqWithKeys, 0},
	{"idle", idle, anyQueue, 0},
	{"fifo", fifo, tierqOnly, 0},
	{"tiers", withPeakMemory(tiers), tierqOnly, 1_000_000},
	{"delayed", withPeakMemory(delayed), tierqOnly, 1_000_000},
	{"priorities", withPeakMemory(priorities), tierqOnly, 1_000_000},
	{"polls", withPeakMemory(polls), tierqOnly, 10_000},
	{"archive", archive, tierqOnly, 500_000},
	{"search", withPeakMemory(search), tierqOnly, 1_000_000},
	{"wide", withPeakMemory(wide), tierqOnly, 200_000},
	{"fan-out", withPeakMemory(fanOut), anyTopic, 100_000},
	{"topic-disk", topicDisk, tierqTopics, 300_000},
	{"crowd", withPeakMemory(crowd), tierqTopics, 100_000},
	{"behind", withPeakMemory(behind), tierqTopics, 1_000_000},
	{"filtered", withPeakMemory(filtered), tierqTopics, 100_000},
}

// run is one workload on one fresh server.
type run struct {
	Options
	figures
	driver   driver.Driver
	tierq    driver.Tierq  // nil for a peer
	fanOut   driver.FanOut // nil for a system without a topic
	topics   driver.Topics // nil but for the Go client
	readers  []*run        // the subscriptions that are consumed, if any
	server   *process.Group
	dataDir  string
	ledger   *ledger
	handling time.Duration // how long a consumer works on a batch while the producers are sending
}

// Run measures d on a new folder under parent, and leaves neither processes nor files behind.
func (w Workload) Run(ctx context.Context, d driver.Driver, bodies *Bodies, o Options, parent string) (_ []report.Metric, err error) {
	if !w.RunsOn(d) {
		return nil, fmt.Errorf("%s does not run on this system", w.Name)
	}
	tierq, isTierq := d.(driver.Tierq)
	if isTierq {
		setup := driver.Setup{Memory: o.Memory, Nodes: o.Nodes}
		if w.needs == tierqWithKeys {
			setup.RootToken = rand.Text() + rand.Text()
		}
		tierq.Configure(setup)
	}
	if err := clearProfiles(o.Profile); err != nil {
		return nil, err
	}
	o.Count = cmp.Or(o.Count, w.count)
	dir, err := os.MkdirTemp(parent, "tierq-bench-")
	if err != nil {
		return nil, err
	}
	r := &run{
		Options: o,
		driver:  d,
		tierq:   tierq,
		server:  process.NewGroup(filepath.Join(dir, "server.log")),
		dataDir: filepath.Join(dir, "data"),
		ledger:  &ledger{bodies: bodies, limit: MaxCount},
	}
	r.fanOut, _ = d.(driver.FanOut)
	r.topics, _ = d.(driver.Topics)
	defer func() {
		if err != nil && ctx.Err() == nil {
			err = fmt.Errorf("%w\nthe server's log ends:\n%s", err, r.server.LogTail())
		}
		err = errors.Join(err, r.server.Kill(), os.RemoveAll(dir))
	}()
	if err := os.Mkdir(r.dataDir, 0o700); err != nil {
		return nil, err
	}
	if err := d.Start(ctx, r.server, r.dataDir); err != nil {
		return nil, fmt.Errorf("start: %w", err)
	}
	if w.measure(ctx, r); r.err != nil {
		return nil, r.err
	}
	t, _ := r.ledger.status()
	for _, follower := range r.ledger.followers {
		followed, _ := follower.status()
		t.received, t.duplicates = t.received+followed.received-follower.from, t.duplicates+followed.duplicates
	}
	r.note("messages", float64(t.received))
	r.note("duplicates", float64(t.duplicates))
	return r.metrics, r.awaitEmpty(ctx)
}

// awaitEmpty checks that the acknowledgements took effect. It waits, because some servers apply them in the background.
func (r *run) awaitEmpty(ctx context.Context) error {
	for deadline := time.Now().Add(r.Patience); ; time.Sleep(50 * time.Millisecond) {
		depth, err := r.driver.Depth(ctx)
		if err != nil || depth == 0 {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the queue still holds %d messages, though all were acknowledged", depth)
		}
	}
}
