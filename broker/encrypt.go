package broker

import (
	"context"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/message"
)

// encrypts reports whether the queue's messages are to be encrypted. A subscription's topic decides that.
func (q *Queue) encrypts() bool { return q.log.settings.Load().Encrypted }

func isPlain(m message.Message) bool { return !m.Encrypted }

// prepareKey makes the first data key if one is needed. It must succeed before a queue's settings or a message ask for encryption.
func (b *Broker) prepareKey(ctx context.Context, isNeeded bool) error {
	if !isNeeded {
		return nil
	}
	if err := b.index.Keyring().Ensure(ctx); err != nil {
		return fault.Transient(fault.Unavailable, "the server cannot make an encryption key, and its log says why; nothing was changed", err)
	}
	return nil
}

func (a access) RewriteErrors(ctx context.Context) (err error) {
	for from := message.Seq(1); from != 0 && err == nil; {
		_, err = a.q.begin(ctx, func(message.Time, *journal.Change) error {
			a.q.markDirty()
			from = a.q.state.RewriteErrors(from)
			return nil
		})
	}
	return err
}
