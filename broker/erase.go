package broker

import (
	"context"
	"slices"

	"github.com/tierq/tierq/broker/jobs"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/message"
)

func (a access) Subscriptions() (subscriptions []jobs.Queue) {
	for _, s := range a.q.subscribers() {
		subscriptions = append(subscriptions, access{s.Queue})
	}
	return subscriptions
}

func (a access) Withdraw(ctx context.Context, seqs []message.Seq, dryRun bool) (had []message.Seq, err error) {
	q := a.q
	_, err = q.begin(ctx, func(_ message.Time, ch *journal.Change) error {
		q.changeLog(ch, func() {
			kept := slices.DeleteFunc(slices.Clone(seqs), func(seq message.Seq) bool { return !q.state.Keeps(seq) })
			unpulled := q.state.Unpulled(q.ref.ID, q.log.state, seqs)
			if had = slices.Concat(kept, unpulled); !dryRun {
				q.state.Remove(kept)
				q.log.state.Withdraw(q.ref.ID, unpulled)
			}
		})
		return nil
	})
	return had, err
}
