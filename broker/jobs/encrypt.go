package jobs

import (
	"context"
	"errors"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/queue"
)

// An encryption converts what a queue stored before it was encrypted. It rewrites the messages and the errors of their nacks, and
// then becomes the last stage of an erasure, which clears the plain bytes from the stores.
//
// It changes no delivery state, so it runs beside any other job.

// StartEncryption starts the job in the commit that turns on the encryption of a locked queue.
func (r Runner) StartEncryption(now message.Time, state *queue.Queue) {
	ref := r.q.Ref()
	j := Job{
		ID: NewID(), Kind: KindEncrypt, State: Running, Tenant: ref.Tenant, Queue: ref.Name, QueueID: ref.ID,
		StartedAt: now, From: 1, Below: state.NextSeq(), Total: state.Kept().Len(),
	}
	r.q.SaveJob(j)
	r.m.launch(r.q, j)
}

func (r Runner) encryptStep(ctx context.Context, j Job) (more bool, err error) {
	switch {
	case j.Erasure != nil && j.Erasure.Stage == index.ClearingStores:
		return r.eraseStep(ctx, j)
	case !r.q.Settings().Encrypted:
		return false, context.Canceled
	case j.From < j.Below:
		err = r.encryptMessages(ctx, j)
	default:
		err = r.encryptErrors(ctx, j)
	}
	return true, keepTrying("the encryption", err)
}

func (r Runner) encryptMessages(ctx context.Context, j Job) error {
	next, damage := r.m.config.Mover.Encrypt(ctx, j.QueueID, j.From, j.Below)
	if damage != nil && !errors.Is(damage, mover.ErrMayRemain) {
		return damage
	}
	return r.q.Do(ctx, func(_ message.Time, state *queue.Queue) error {
		return r.updateLocked(j.ID, func(j *Job) {
			j.From, j.Done = next, j.Total-state.Kept().Count(next, j.Below-1)
			if damage != nil {
				j.Erasure = &index.Erasure{Shortfall: index.Shortfall{Code: string(fault.Damaged), Cause: damage.Error()}}
			}
		})
	})
}

// encryptErrors saves no progress, since the rows that it rewrites are durable only with the next checkpoint.
func (r Runner) encryptErrors(ctx context.Context, j Job) error {
	for _, q := range append(r.q.Subscriptions(), r.q) {
		if err := q.RewriteErrors(ctx); err != nil && !errors.Is(err, fault.ErrDeleted) {
			return err
		}
	}
	if err := r.m.config.Journal.Checkpoint(ctx); err != nil {
		return err
	}
	clearing := &index.Erasure{Stage: index.ClearingStores, Parts: []index.ErasurePart{{Queue: j.QueueID, Below: j.Below, Aliased: true}}}
	if j.Erasure != nil {
		clearing.Shortfall = j.Erasure.Shortfall
	}
	return r.update(ctx, j.ID, func(j *Job) { j.Erasure, j.Done = clearing, j.Total })
}
