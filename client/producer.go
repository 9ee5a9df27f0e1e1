package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/tierq/tierq/internal/wire"
)

// ErrClosed is the answer of a Producer after Close.
var ErrClosed = errors.New("the producer is closed")

const (
	defaultCalls = 3
	// A batch takes no more messages once it has batchBytes.
	batchBytes = 512 << 10
	// worthACall is how many messages it takes to start a call beside another.
	worthACall = 80
	// maxWaiting batches, and those in flight, are all that a Producer holds.
	maxWaiting = 4
)

// ProducerOptions set up a Producer. All may be left out.
type ProducerOptions struct {
	Calls int // in flight at once; 3 if zero
}

// Producer gathers single sends into batches. It has no timer: a message leaves at once if no call
// is in flight, and otherwise with all that arrive meanwhile. It is safe for concurrent use.
type Producer struct {
	queue    *Queue
	maxCalls int
	ctx      context.Context // of the calls, which belong to no one sender
	cancel   context.CancelFunc
	callers  sync.WaitGroup

	mu       sync.Mutex // guards the fields below
	waiting  []*batch   // oldest first; only the last takes messages
	flying   []*batch
	running  int           // goroutines in run
	room     chan struct{} // closed when waiting shrinks; nil while no one waits for that
	asyncErr error         // the first since the last Flush
	closed   bool
}

// Producer returns a producer for the queue. It holds no goroutine while it is idle.
func (q *Queue) Producer(options ProducerOptions) *Producer {
	ctx, cancel := context.WithCancel(context.Background())
	return &Producer{queue: q, maxCalls: cmp.Or(max(options.Calls, 0), defaultCalls), ctx: ctx, cancel: cancel}
}

// Send returns the message's id once it is on disk. If ctx ends first, it may yet be stored.
// Send keeps no reference to the message.
func (p *Producer) Send(ctx context.Context, m Outgoing) (string, error) {
	b, i, err := p.add(ctx, &m, nil)
	if err != nil {
		return "", err
	}
	select {
	case <-b.done:
		return b.result(i)
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// SendAsync copies the message and returns, waiting only if the producer is full. Messages are
// stored in the order of the calls; one that fails does not stop those after it. If SendAsync returns nil,
// done gets the outcome, in the same order. done may be nil, and must not call the producer.
func (p *Producer) SendAsync(ctx context.Context, m Outgoing, done func(id string, err error)) error {
	if done == nil {
		done = func(string, error) {}
	}
	_, _, err := p.add(ctx, &m, done)
	return err
}

// Flush waits for every message given so far. It returns the first failure of a SendAsync since the last Flush.
func (p *Producer) Flush(ctx context.Context) error {
	p.mu.Lock()
	open := slices.Concat(p.flying, p.waiting)
	p.mu.Unlock()
	for _, b := range open {
		select {
		case <-b.done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	err := p.asyncErr
	p.asyncErr = nil
	return err
}

// Close refuses new messages and flushes. If ctx ends first, the remaining messages fail.
func (p *Producer) Close(ctx context.Context) error {
	p.mu.Lock()
	p.closed = true
	p.announceRoom()
	p.mu.Unlock()
	err := p.Flush(ctx)
	p.cancel()
	p.callers.Wait()
	return err
}

// add puts m in the open batch, and returns its place.
func (p *Producer) add(ctx context.Context, m *Outgoing, done func(string, error)) (*batch, int, error) {
	if len(m.Body) > wire.MaxBytes {
		return nil, 0, errTooLarge()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	b, err := p.openBatch(ctx)
	if err != nil {
		return nil, 0, err
	}
	i := b.add(m, done)
	if p.running < p.maxCalls && p.running == len(p.flying) && p.mayStart() {
		p.running++
		p.callers.Go(p.run)
	}
	return b, i, nil
}

// openBatch releases the lock while it waits for room.
func (p *Producer) openBatch(ctx context.Context) (*batch, error) {
	for {
		switch n := len(p.waiting); {
		case p.closed:
			return nil, ErrClosed
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case n > 0 && !p.waiting[n-1].full():
			return p.waiting[n-1], nil
		case n < maxWaiting:
			p.waiting = append(p.waiting, newBatch())
			return p.waiting[n], nil
		}
		if p.room == nil {
			p.room = make(chan struct{})
		}
		room := p.room
		p.mu.Unlock()
		select {
		case <-room:
		case <-ctx.Done():
		}
		p.mu.Lock()
	}
}

func (p *Producer) announceRoom() {
	if p.room != nil {
		close(p.room)
		p.room = nil
	}
}

// mayStart keeps batches large and in order. A goroutine in Send has no later message,
// but one that used SendAsync may, so nothing overtakes a batch with such a message.
func (p *Producer) mayStart() bool {
	if len(p.waiting) == 0 || len(p.flying) == 0 {
		return len(p.waiting) > 0
	}
	next := p.waiting[0]
	return (next.count() >= worthACall || next.full()) && !slices.ContainsFunc(p.flying, (*batch).async)
}

// run sends batches until none may start.
func (p *Producer) run() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.mayStart() {
		b := p.waiting[0]
		p.waiting, p.flying = slices.Delete(p.waiting, 0, 1), append(p.flying, b)
		p.announceRoom()
		if p.running < p.maxCalls && p.mayStart() {
			p.running++
			p.callers.Go(p.run)
		}
		p.mu.Unlock()
		err := b.deliver(p.ctx, p.queue)
		p.mu.Lock()
		p.asyncErr = cmp.Or(p.asyncErr, err)
		p.flying = slices.DeleteFunc(p.flying, func(other *batch) bool { return other == b })
		close(b.done)
	}
	p.running--
}
