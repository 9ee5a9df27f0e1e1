package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/tierq/tierq/internal/wire"
)

// ErrClosed is returned by a Producer after Close.
var ErrClosed = errors.New("the producer is closed")

const (
	defaultCalls = 3
	// A batch takes no more messages once it has batchBytes.
	batchBytes = 512 << 10
	// minConcurrentBatch is how many messages a batch needs before it is sent while another call is in flight.
	minConcurrentBatch = 80
	// maxWaiting is how many batches may wait for a call. Beyond that, senders block.
	maxWaiting = 4
)

// ProducerOptions set up a Producer. All may be left out.
type ProducerOptions struct {
	Calls int // in flight at once; 3 if zero
}

// Producer gathers single sends into batches. It has no timer: a message leaves at once if no call
// is in flight, and otherwise with all that arrive meanwhile. It is safe for concurrent use.
type Producer struct {
	store    *store
	maxCalls int
	ctx      context.Context // the context of the calls, since a call serves many senders
	cancel   context.CancelFunc
	callers  sync.WaitGroup

	mu       sync.Mutex // guards the fields below
	waiting  []*batch   // oldest first; only the last takes messages
	inFlight []*batch
	running  int           // goroutines in run
	room     chan struct{} // closed when waiting shrinks; nil while no one waits for that
	asyncErr error         // the first failure of a SendAsync since the last Flush
	closed   bool
}

// Producer returns a producer that sends to the queue, or publishes to the topic. It holds no goroutine while it is idle.
func (q *store) Producer(options ProducerOptions) *Producer {
	ctx, cancel := context.WithCancel(context.Background())
	return &Producer{store: q, maxCalls: cmp.Or(max(options.Calls, 0), defaultCalls), ctx: ctx, cancel: cancel}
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
	open := slices.Concat(p.inFlight, p.waiting)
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
	p.wakeSenders()
	p.mu.Unlock()
	err := p.Flush(ctx)
	p.cancel()
	p.callers.Wait()
	return err
}

// add puts m in the open batch, and returns that batch and the message's index in it.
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
	if p.running < p.maxCalls && p.running == len(p.inFlight) && p.mayStart() {
		p.running++
		p.callers.Go(p.run)
	}
	return b, i, nil
}

// openBatch returns the batch that takes new messages. The caller holds p.mu, which openBatch releases while it waits for room.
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

func (p *Producer) wakeSenders() {
	if p.room != nil {
		close(p.room)
		p.room = nil
	}
}

// mayStart reports whether the oldest waiting batch may be sent now. Beside another call, it must be large. It also must not
// overtake a batch with a message from SendAsync, whose caller may have a later message in it. A caller of Send never has one.
func (p *Producer) mayStart() bool {
	if len(p.waiting) == 0 || len(p.inFlight) == 0 {
		return len(p.waiting) > 0
	}
	next := p.waiting[0]
	return (next.count() >= minConcurrentBatch || next.full()) && !slices.ContainsFunc(p.inFlight, (*batch).async)
}

// run sends batches until none may start.
func (p *Producer) run() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.mayStart() {
		b := p.waiting[0]
		p.waiting, p.inFlight = slices.Delete(p.waiting, 0, 1), append(p.inFlight, b)
		p.wakeSenders()
		if p.running < p.maxCalls && p.mayStart() {
			p.running++
			p.callers.Go(p.run)
		}
		p.mu.Unlock()
		err := b.deliver(p.ctx, p.store)
		p.mu.Lock()
		p.asyncErr = cmp.Or(p.asyncErr, err)
		p.inFlight = slices.DeleteFunc(p.inFlight, func(other *batch) bool { return other == b })
		close(b.done)
	}
	p.running--
}
