package load

import (
	"context"
	"fmt"
	"strconv"
	"sync"

	"github.com/tierq/tierq/bench/driver"
	"github.com/tierq/tierq/bench/report"
	"github.com/tierq/tierq/internal/wire"
)

const fifoGroups = 10_000

// fifo is steady on a FIFO queue, with a group and a dedup id on every message.
func fifo(ctx context.Context, r *run) ([]report.Metric, error) {
	const queue = "bench.fifo"
	if err := r.create(ctx, queue, wire.Settings{}); err != nil {
		return nil, err
	}
	order := &groupOrder{last: map[string]uint32{}}
	share := max(1, fifoGroups/r.Producers)
	var opened int
	r.useNative(func() *driver.Conn {
		// No two connections share a group, so a group's numbers are sent in rising order.
		first, sent := opened*share, 0
		opened++
		conn := r.tierq.Connect(queue, "")
		conn.Inspect = order.check
		conn.Shape = func(body []byte, m *wire.Outgoing) {
			m.Group, m.DedupID = strconv.Itoa(first+sent%share), string(body[len(head):stampEnd])
			sent++
		}
		return conn
	})
	return steady(ctx, r)
}

func (r *run) create(ctx context.Context, queue string, settings wire.Settings) error {
	conn := r.tierq.Connect(queue, "")
	defer conn.Close()
	return conn.Create(ctx, settings)
}

// groupOrder checks that each group's numbers never fall.
type groupOrder struct {
	mu   sync.Mutex // guards last
	last map[string]uint32
}

func (o *groupOrder) check(body []byte, group string) error {
	n, _ := readStamp(body) // the ledger notices an altered one
	if group == "" {
		return fmt.Errorf("message %d came back with no group", n)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if last := o.last[group]; n < last {
		return fmt.Errorf("group %s delivered message %d after %d", group, n, last)
	}
	o.last[group] = n
	return nil
}
