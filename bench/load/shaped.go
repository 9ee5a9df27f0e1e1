package load

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/tierq/tierq/bench/driver"
	"github.com/tierq/tierq/bench/shape"
	"github.com/tierq/tierq/client"
)

// The metrics of shapes.
const (
	PeakMemory     = "peak MiB"
	BystanderWait  = "longest call to another queue, ms"
	TotalCost      = "processor µs a message"
	DrainCost      = "processor µs a message drained"
	OwnWait        = "longest first receive, ms"
	IdleProcessor  = "idle, % of a core"
	WrittenPerSec  = "KiB written a second"
	RefusedOfAsked = "% refused clearly"
)

// shapeRun is a run of a shape, through the Go client.
type shapeRun struct {
	*run
	shape    shape.Shape
	messages *shape.Messages
	client   *client.Client
	profiler *profiler
	longest  time.Duration // the slowest call to the bystander queue
	order    *groupOrder
}

// Shaped is the workload that sends a shape's messages, moves them to its tier, and drains them.
func Shaped(s shape.Shape) Workload {
	return onShape(s, func(ctx context.Context, r *shapeRun) {
		r.phase(ctx, "create", r.createQueues)
		sending := r.phase(ctx, "fill", r.fill)
		moving := r.phase(ctx, "move", r.move)
		draining := r.phase(ctx, "drain", r.drain)
		r.note(TotalCost, microsEach(sending+moving+draining, s.Messages))
		r.note(DrainCost, microsEach(draining, s.Messages))
	})
}

// onShape makes a workload of a script. It adds the figures that every shape has: the longest
// call to a bystander, which is a queue outside the shape, and the server's peak memory.
func onShape(s shape.Shape, script func(context.Context, *shapeRun)) Workload {
	return Workload{Name: s.String(), needs: tierqOnly, measure: withPeakMemory(func(ctx context.Context, base *run) {
		r := &shapeRun{run: base, shape: s, messages: shape.NewMessages(s), profiler: &profiler{run: base}, order: newGroupOrder()}
		if r.client, r.err = client.New(r.tierq.URL(), client.Options{}); r.err != nil {
			return
		}
		defer r.client.Close()
		script(ctx, r)
		r.do("afterwards", func() error { return r.checkEmpty(ctx) })
		r.note(BystanderWait, r.longest.Seconds()*1e3)
	})}
}

// phase does work while it times calls to the bystander. It returns the processor time that the server used meanwhile.
func (r *shapeRun) phase(ctx context.Context, name string, work func(context.Context) error) time.Duration {
	return r.serverTime(ctx, name, func() error { return r.besideBystander(ctx, work) })
}

// serverTime runs work as a profiled step, and returns the processor time that the server used meanwhile.
func (r *shapeRun) serverTime(ctx context.Context, name string, work func() error) time.Duration {
	var used cost
	r.do(name, func() error {
		return r.profiler.during(ctx, name, func() (err error) {
			used, err = r.costOf(work)
			return err
		})
	})
	return used.server.Total
}

// besideBystander times calls to a queue that is not the shape's: a send, a receive and an ack in turn.
// The client's retries count, so a refusal of the bystander is a long wait.
func (r *shapeRun) besideBystander(ctx context.Context, work func(context.Context) error) error {
	q := r.client.Queue("bystander")
	if _, err := q.Put(ctx, client.Settings{}); err != nil {
		return err
	}
	var leased []client.Message
	calls := []func(context.Context) error{
		func(ctx context.Context) error {
			return errorOf(q.Send(ctx, client.Outgoing{Body: []byte("bystander")}))
		},
		func(ctx context.Context) (err error) {
			if leased, _, err = q.Receive(ctx, client.ReceiveOptions{}); err == nil && len(leased) != 1 {
				return errors.New("the bystander's message did not come back")
			}
			return err
		},
		func(ctx context.Context) error { return driver.AllAccepted(q.Ack(ctx, leased[0].Receipt)) },
	}
	turn := -1
	times, err := pacedDuring(ctx, func(ctx context.Context) error {
		turn++
		return calls[turn%len(calls)](ctx)
	}, work)
	for _, took := range times {
		r.longest = max(r.longest, took)
	}
	return err
}

// checkEmpty checks that every message came back intact, and that the queues which got messages are empty.
func (r *shapeRun) checkEmpty(ctx context.Context) error {
	if t, _ := r.ledger.status(); t.altered > 0 {
		return fmt.Errorf("%d messages came back altered", t.altered)
	} else if t.received < t.issued {
		return r.ledger.missing()
	}
	for i := range r.queuesInUse() {
		stats, err := r.queue(i).Stats(ctx)
		if err != nil {
			return err
		}
		if left := stats.Ready + stats.InFlight + stats.Delayed + stats.Damaged; left > 0 {
			return fmt.Errorf("queue %d still holds %d messages, though all were acknowledged", i, left)
		}
	}
	return nil
}

// isClearRefusal reports whether the server said that it has no room, and why.
func isClearRefusal(err error) bool {
	refusal, ok := errors.AsType[*client.Error](err)
	return ok && refusal.Detail != "" && refusal.Code != "" &&
		(refusal.Status == http.StatusTooManyRequests || refusal.Status == http.StatusServiceUnavailable && refusal.Code == "overloaded")
}
