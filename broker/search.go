package broker

import (
	"context"

	"github.com/tierq/tierq/message"
)

func (a access) BeginSearch(ctx context.Context, seq message.Seq) (end func(), err error) {
	return a.q.b.mover.BeginSearch(ctx, a.tierOf(seq))
}

func (a access) Sift(ctx context.Context, sieve message.Sieve) (message.Sifted, error) {
	if a.tierOf(sieve.Start()) != message.Cold {
		return message.Sifted{}, nil
	}
	if err := a.q.b.cache.BeginRead(ctx, message.Cold); err != nil {
		return message.Sifted{}, err
	}
	defer a.q.b.cache.EndRead(message.Cold)
	return a.q.b.mover.Sift(ctx, a.q.LogID(), sieve), nil
}

func (a access) tierOf(seq message.Seq) message.Tier {
	return a.q.b.mover.Layout(a.q.LogID()).Tier(seq)
}
