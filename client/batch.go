package client

import (
	"cmp"
	"context"

	"github.com/tierq/tierq/internal/wire"
)

// A batch holds the messages of one call that a Producer makes. They are encoded as they arrive.
type batch struct {
	packed    []byte
	offsets   []int // message i is packed[offsets[i]:offsets[i+1]]
	callbacks []callback

	done chan struct{} // closed once the fields below are set
	ids  []string
	errs []error // nil if all were stored
}

// callback is the done function of a SendAsync.
type callback struct {
	index int
	done  func(id string, err error)
}

func newBatch() *batch {
	const typicalCount = 128
	return &batch{packed: takeBuffer(), offsets: make([]int, 1, typicalCount), done: make(chan struct{})}
}

func (b *batch) count() int  { return len(b.offsets) - 1 }
func (b *batch) full() bool  { return b.count() == MaxBatch || len(b.packed) >= batchBytes }
func (b *batch) async() bool { return len(b.callbacks) > 0 }

func (b *batch) add(m *Outgoing, done func(string, error)) (index int) {
	index = b.count()
	b.packed = m.pack(b.packed)
	b.offsets = append(b.offsets, len(b.packed))
	if done != nil {
		b.callbacks = append(b.callbacks, callback{index, done})
	}
	return index
}

func (b *batch) result(i int) (string, error) {
	if b.errs != nil {
		return b.ids[i], b.errs[i]
	}
	return b.ids[i], nil
}

// deliver sends the batch and runs its callbacks. It returns the first error that it passed to a callback.
func (b *batch) deliver(ctx context.Context, q *store) (first error) {
	b.ids = make([]string, b.count())
	b.send(ctx, q, 0, b.count())
	recycle(b.packed)
	for _, c := range b.callbacks {
		id, err := b.result(c.index)
		c.done(id, err)
		first = cmp.Or(first, err)
	}
	return first
}

// send stores a range of the batch's messages. If the server refuses the range as invalid or too large, it has stored none
// of them, so send tries each half in order, until only the bad messages fail.
func (b *batch) send(ctx context.Context, q *store, from, to int) {
	body := append(wire.BeginSend(takeBuffer(), to-from), b.packed[b.offsets[from]:b.offsets[to]]...)
	sent, err := q.sendPacked(ctx, "", body, to-from)
	switch code := CodeOf(err); {
	case err == nil:
		copy(b.ids[from:], sent.IDs)
	case to-from > 1 && (code == "invalid_request" || code == "too_large"):
		middle := (from + to) / 2
		b.send(ctx, q, from, middle)
		b.send(ctx, q, middle, to)
	default:
		if b.errs == nil {
			b.errs = make([]error, b.count())
		}
		for i := from; i < to; i++ {
			b.errs[i] = err
		}
	}
}
