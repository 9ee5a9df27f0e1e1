package load

import (
	"context"
	"fmt"
	"time"

	"github.com/tierq/tierq/bench/driver"
	"github.com/tierq/tierq/internal/wire"
)

const urgentSends = 200

// priorities archives a backlog in which neighbours differ in priority, and restarts so that nothing of it is in memory.
// It then times urgent messages behind the backlog, and the drain. The backlog has every priority but the highest.
func priorities(ctx context.Context, r *run) {
	r.useNative(func() *driver.Conn {
		conn := r.tierq.Connect("", "")
		conn.Shape = func(body []byte, m *wire.Outgoing) {
			n, _ := readStamp(body)
			m.Priority = int(n % wire.MaxPriority)
		}
		return conn
	})
	r.addRate("filled/s", func() (traffic, error) { return r.fill(ctx, r.Count) })
	r.do("archive", func() error { return r.move(ctx, "cold") })
	r.add("restart s", func() (float64, error) { return r.restart(ctx) })
	r.do("urgent", func() error {
		times, err := r.sendUrgent(ctx)
		if err == nil {
			r.note("first urgent ms", times[0].Seconds()*1e3)
			r.noteTimings("urgent", times)
		}
		return err
	})
	r.addRateAndCost(ctx, "drain", "cold drained/s", func() (traffic, error) { return r.drain(ctx, 0) })
}

// sendUrgent times messages of the highest priority, each from its send until a receive of one message has returned it.
func (r *run) sendUrgent(ctx context.Context) (timings, error) {
	conn := r.tierq.Connect("", "").Taking(1)
	defer conn.Close()
	conn.Shape = func(_ []byte, m *wire.Outgoing) { m.Priority = wire.MaxPriority }
	r.ledger.allow(urgentSends)
	return collectTimings(urgentSends, func(int) (time.Duration, error) {
		n, bodies := r.ledger.issueBodies(make([][]byte, 1))
		took, err := timed(func() error {
			if err := conn.Send(ctx, bodies); err != nil {
				return err
			}
			return conn.Receive(ctx, r.ledger.checkOff)
		})
		if err != nil {
			return 0, err
		}
		if !r.ledger.cameBack(n) {
			return 0, fmt.Errorf("the urgent message %d did not come first", n)
		}
		return took, conn.Ack(ctx)
	})
}
