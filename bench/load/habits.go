package load

import (
	"context"
	"math/rand/v2"

	"github.com/tierq/tierq/bench/driver"
)

const (
	// shuffledReceipts is how many an out-of-order consumer holds.
	shuffledReceipts = 1000
	// neglectEvery is how often a neglectful consumer leaves a message unacknowledged.
	neglectEvery = 100
)

// habitual is a driver whose consumers acknowledge in a way of their own.
type habitual struct {
	native
	habit func(*driver.Conn) driver.Consumer
}

func (d habitual) Consumer(_ context.Context, batch int) (driver.Consumer, error) {
	return d.habit(d.open().Taking(batch)), nil
}

// shuffler holds many receipts, and acknowledges random ones of them.
type shuffler struct {
	*driver.Conn
	held []string
}

func (s *shuffler) Receive(ctx context.Context, visit func([]byte)) error {
	if err := s.Conn.Receive(ctx, visit); err != nil {
		return err
	}
	if len(s.Next.Ack) == 0 {
		return s.Ack(ctx)
	}
	for len(s.held) < shuffledReceipts && len(s.Next.Ack) > 0 {
		s.held, s.Next.Ack = append(s.held, s.Next.Ack[0]), s.Next.Ack[1:]
	}
	for i := range s.Next.Ack {
		j := rand.IntN(len(s.held))
		s.Next.Ack[i], s.held[j] = s.held[j], s.Next.Ack[i]
	}
	return nil
}

func (s *shuffler) Ack(ctx context.Context) error {
	s.Next.Ack, s.held = append(s.Next.Ack, s.held...), nil
	return s.Conn.Ack(ctx)
}

// neglecter never acknowledges some messages, which pins the oldest end of the queue.
type neglecter struct {
	*driver.Conn
	seen      int
	neglected []string
}

func (n *neglecter) Receive(ctx context.Context, visit func([]byte)) error {
	err := n.Conn.Receive(ctx, visit)
	kept := n.Next.Ack[:0]
	for _, receipt := range n.Next.Ack {
		if n.seen%neglectEvery == 0 {
			n.neglected = append(n.neglected, receipt)
		} else {
			kept = append(kept, receipt)
		}
		n.seen++
	}
	n.Next.Ack = kept
	return err
}
