package crash

import (
	"context"
	"flag"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/daemontest"
	"github.com/tierq/tierq/test/history"
	"github.com/tierq/tierq/test/native"
)

var kills = flag.Int("kills", 4, "how many times each victim is killed under load")

var victims = map[string]func(*daemontest.Daemon){
	"daemon": func(d *daemontest.Daemon) {
		d.Kill()
		d.Restart() // at once, while its Redis may still be stopping
	},
	"redis": func(d *daemontest.Daemon) {
		d.Redis().Kill()
		d.AwaitReady()
	},
	"both": func(d *daemontest.Daemon) {
		redis := d.Redis()
		d.Signal(syscall.SIGSTOP) // or the first to die would let the other react
		redis.Kill()
		d.Kill()
		d.Restart()
	},
}

func TestKillUnderLoad(t *testing.T) {
	for name, kill := range victims {
		t.Run(name, func(t *testing.T) {
			d := daemontest.Start(t, daemontest.Options{})
			loads := []*load{
				startLoad(t, newRecorded(t, d.URL, "standard", history.Standard)),
				startLoad(t, newRecorded(t, d.URL, "ordered", history.FIFO)),
			}
			for range *kills {
				awaitProgress(t, loads)
				kill(d)
			}
			awaitProgress(t, loads)
			for _, l := range loads {
				l.stop()
			}
			for _, l := range loads {
				l.queue.drainAndCheck(t)
				t.Logf("%s: %+v, %d moves", l.queue.Name, l.queue.history.Totals(), l.moves.Load())
			}
			require.Zero(t, d.Stop())
		})
	}
}

// load is producers, consumers and an operator who moves messages, all ignoring outages.
type load struct {
	t       *testing.T
	queue   *recorded
	moves   atomic.Int64
	stopped atomic.Bool
	workers sync.WaitGroup
}

func startLoad(t *testing.T, q *recorded) *load {
	l := &load{t: t, queue: q}
	t.Cleanup(l.stop)
	// Producers outpace consumers, so that these read from every tier.
	for producer := range 3 {
		l.repeat(func(ctx context.Context, turn int) error {
			return q.send(ctx, fmt.Sprintf("group-%d-%d", producer, turn%4), 1+turn%20)
		})
	}
	for range 2 {
		l.repeat(func(ctx context.Context, turn int) (err error) {
			if turn%100 == 99 {
				_, err = q.receive(ctx, 3) // and let the leases lapse
			} else {
				_, err = q.consume(ctx, 10)
			}
			return err
		})
	}
	l.repeat(func(ctx context.Context, turn int) error {
		err := q.Move(ctx, []string{"warm", "warm", "cold"}[turn%3])
		if err == nil {
			l.moves.Add(1)
		}
		return err
	})
	return l
}

// repeat runs call until the load stops. An outage may break a connection or give a 503, and nothing else.
func (l *load) repeat(call func(ctx context.Context, turn int) error) {
	l.workers.Go(func() {
		for turn := 0; !l.stopped.Load(); turn++ {
			err := call(l.t.Context(), turn)
			switch native.Code(err) {
			case "", "unavailable", "unknown_outcome", "overloaded":
			default:
				l.t.Errorf("unexpected refusal: %v", err)
				return
			}
			if err != nil {
				time.Sleep(10 * time.Millisecond)
			}
		}
	})
}

func (l *load) stop() {
	l.stopped.Store(true)
	l.workers.Wait()
}

// awaitProgress returns once every kind of work has succeeded again on every queue.
func awaitProgress(t *testing.T, loads []*load) {
	t.Helper()
	var reached []func() bool
	for _, l := range loads {
		before, moves := l.queue.history.Totals(), l.moves.Load()
		reached = append(reached, func() bool {
			now := l.queue.history.Totals()
			return now.Sent >= before.Sent+500 && now.Acknowledged >= before.Acknowledged+200 && l.moves.Load() >= moves+3
		})
	}
	for i, done := range reached {
		daemontest.Await(t, "sends, acks and moves on "+loads[i].queue.Name, done)
	}
}
