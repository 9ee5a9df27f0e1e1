package broker

import (
	"context"

	"github.com/tierq/tierq/broker/fault"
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
