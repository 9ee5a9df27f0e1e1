package mover

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/test/corpus"
)

// BenchmarkDemotion moves 1 KiB messages, sent in batches, from Redis to RocksDB.
func BenchmarkDemotion(b *testing.B) {
	const messages = 50_000
	bodies := sampleBodies()
	for _, shape := range []struct{ queues, batch int }{{1, 100}, {1, 1}, {10_000, 5}} {
		b.Run(fmt.Sprintf("queues=%d/batch=%d", shape.queues, shape.batch), func(b *testing.B) {
			r := newRig(b, message.TierPolicy{HotBytes: 1 << 30})
			queues := make([]message.QueueID, shape.queues)
			for i := range queues {
				queues[i] = r.create(defaults)
			}
			for b.Loop() {
				b.StopTimer()
				r.fill(queues, messages/shape.queues, shape.batch, bodies)
				r.advance(DefaultPolicy().HotAge)
				r.publish()
				b.StartTimer()
				require.NoError(b, r.demoteDue(r.ctx, r.allQueues(), true))
			}
			require.Zero(b, r.budget.used)
			b.ReportMetric(float64(b.N*messages)/b.Elapsed().Seconds(), "msg/s")
		})
	}
}

// BenchmarkSendsWithNoConsumer is limited by demotion, and pays for the sends too.
func BenchmarkSendsWithNoConsumer(b *testing.B) {
	const messages = 100_000
	bodies := sampleBodies()
	r := newRig(b, defaults)
	q := r.create(defaults)
	r.run()
	r.fill([]message.QueueID{q}, 2*messages, 100, bodies)
	for b.Loop() {
		r.fill([]message.QueueID{q}, messages, 100, bodies)
	}
	b.ReportMetric(float64(b.N*messages)/b.Elapsed().Seconds(), "msg/s")
	layout := r.Layout(q)
	b.ReportMetric(float64(layout.Bytes[message.Warm])/float64(layout.WarmBelow), "warm-B/msg")
}

func sampleBodies() [][]byte {
	source := corpus.New(1)
	bodies := make([][]byte, 5000)
	for i := range bodies {
		bodies[i] = source.JSON(1024)
	}
	return bodies
}

func (r *rig) fill(queues []message.QueueID, each, batch int, bodies [][]byte) {
	var blocks []hot.Block
	sent := 0
	for _, q := range queues {
		next := r.viewOf(q).Next
		for range each / batch {
			block := message.Block{Queue: q}
			for range batch {
				block.Messages = append(block.Messages, message.Message{Seq: next, SentAt: r.now(), Body: bodies[sent%len(bodies)]})
				next, sent = next+1, sent+1
			}
			data := block.Encode(message.S2, nil)
			ref := hot.Ref{Queue: q, First: block.First(), Count: batch, SentAt: r.now(), Size: len(data)}
			if blocks = append(blocks, hot.Block{Ref: ref, Data: data}); sent%1000 == 0 {
				r.store(blocks...)
				blocks = nil
			}
		}
	}
}
