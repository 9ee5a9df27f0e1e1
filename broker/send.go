package broker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/queue"
)

// QueueDelay is the Delay of a message that asks for its queue's own.
const QueueDelay time.Duration = -1

// maxBlockBytes bounds the messages of a hot block.
const maxBlockBytes = MaxMessageBytes

// Sent messages go into the block cache only if a consumer has called within
// cacheWithin, and fewer than cacheBacklog messages are ahead of them.
const (
	cacheWithin  = 5 * time.Second
	cacheBacklog = 20_000
)

// Sent is what became of one message of a send.
type Sent struct {
	message.ID
	Duplicate bool `cbor:",omitempty"` // it was not stored, and ID is that of its original
}

// IDsOf reduces the results of Submit to those of Send.
func IDsOf(sent []Sent, err error) ([]message.ID, error) {
	if err != nil {
		return nil, err
	}
	ids := make([]message.ID, len(sent))
	for i := range sent {
		ids[i] = sent[i].ID
	}
	return ids, nil
}

// Send is Submit for a caller that needs only the ids.
func (q *Queue) Send(ctx context.Context, messages []message.Message, idempotencyKey string) ([]message.ID, error) {
	return IDsOf(q.Submit(ctx, messages, idempotencyKey))
}

// Submit stores all the messages or none, and returns an id for each. A duplicate
// gets the id of its original. Repeating a call with the same idempotency
// key, within the queue's deduplication window, stores nothing and gives the
// same ids. The caller must not change or reuse messages, or their bodies, afterwards.
func (q *Queue) Submit(ctx context.Context, messages []message.Message, idempotencyKey string) ([]Sent, error) {
	return q.submit(ctx, messages, idempotencyKey, nil)
}

// submit calls alongside, unless it is nil, on the locked queue just before it stores the messages. What alongside records is
// committed with them, and its error refuses them.
func (q *Queue) submit(ctx context.Context, messages []message.Message, idempotencyKey string, alongside func() error) ([]Sent, error) {
	if q.sub != nil {
		return nil, q.refuseSend()
	}
	settings := q.settings.Load()
	if err := cmp.Or(q.checkRate(), CheckSend(settings, messages, idempotencyKey), CheckTimes(q.b.clock.now(), messages)); err != nil {
		return nil, err
	}
	size := 0
	for i := range messages {
		applySettings(&messages[i], settings)
		size += messages[i].Size()
	}
	if err := q.b.checkRoom(size); err != nil {
		return nil, err
	}
	q.lastSize.Store(int64(replySize(&messages[0])))
	q.yieldToConsumers(ctx)
	batch, err := q.encode(ctx, messages, q)
	if err != nil {
		return nil, err
	}
	defer batch.releaseRoom()
	settle, err := q.checkByteQuotas(ctx, int64(batch.size))
	if err != nil {
		return nil, err
	}
	defer settle()
	seqs, next, err := q.store(ctx, messages, idempotencyKey, batch, alongside)
	if err != nil {
		return nil, err
	}
	sent := make([]Sent, len(seqs))
	for i, seq := range seqs {
		if sent[i] = (Sent{message.ID{Queue: q.ref.ID, Seq: seq}, seq != next}); seq == next {
			next++
		}
	}
	return sent, nil
}

// store commits the messages of a send to a queue, or of a publish to a topic. Those that are not duplicates are numbered from first.
func (q *Queue) store(
	ctx context.Context, messages []message.Message, key string, batch *encodedBatch, alongside func() error,
) (seqs []message.Seq, first message.Seq, err error) {
	var routes routing
	if q.topic != nil {
		routes = q.route(messages)
	}
	done, err := q.beginWith(ctx, queue.CatchUpNone, func(now message.Time, ch *journal.Change) (err error) {
		if err := q.checkBacklogMemory(); err != nil {
			return err
		}
		if alongside != nil {
			if err := alongside(); err != nil {
				return err
			}
		}
		var fresh []message.Message
		if first = q.state.NextSeq(); q.topic != nil {
			seqs, fresh, err = q.publish(now, messages, key, &routes)
		} else {
			seqs, fresh, err = q.state.Send(now, messages, key)
		}
		if err != nil {
			return &fault.Error{Code: fault.Conflict, Detail: err.Error(), Err: err}
		}
		batch.addTo(q, fresh, ch)
		q.reserveAhead(now)
		q.decideYield(now)
		if len(fresh) == len(messages) && (q.wantedSoon(now) || routes.wantedSoon(now, seqs[0])) {
			q.b.cache.Offer(message.Block{Queue: q.ref.ID, Messages: fresh})
		}
		return nil
	})
	routes.wakeTakers()
	if err = cmp.Or(q.b.journal.Wait(ctx, done), err); err == nil && q.topic != nil {
		routes.forward(ctx, slices.Max(seqs))
	}
	return seqs, first, err
}

// applySettings fills in what the queue's settings decide, and rounds times up to the millisecond that is stored.
func applySettings(m *message.Message, settings *queue.Settings) {
	if m.DeliverAt != 0 {
		m.Delay = 0
	} else if m.Delay == QueueDelay {
		m.Delay = settings.Delay
	}
	m.Delay = (m.Delay + time.Millisecond - 1).Truncate(time.Millisecond)
	m.TTL = (m.TTL + time.Millisecond - 1).Truncate(time.Millisecond)
	m.DedupID = DedupID(m, settings)
}

// DedupID is the id by which a queue recognizes duplicates of a message, or "" if there is none.
func DedupID(m *message.Message, settings *queue.Settings) string {
	if m.DedupID != "" || !settings.ContentDedup {
		return m.DedupID
	}
	sum := sha256.Sum256(m.Body)
	return hex.EncodeToString(sum[:])
}

// wantedSoon reports whether a message that is sent now is worth caching.
func (q *Queue) wantedSoon(now message.Time) bool {
	return (q.waiters.Len() > 0 || now.Sub(q.lastReceive) < cacheWithin) && q.state.ReadyCount() < cacheBacklog
}

// An encodedBatch is messages that are compressed for the hot tier, and the room that is reserved for them there.
type encodedBatch struct {
	keys        *seal.Keyring
	drafts      []message.Draft
	count, size int
	release     func()
}

// encode does the costly part of storing messages that come to q or leave it, before their target is locked.
// It waits for room in the hot tier.
func (q *Queue) encode(ctx context.Context, messages []message.Message, target *Queue) (*encodedBatch, error) {
	if q.encrypts() || target.encrypts() {
		message.MarkEncrypted(messages)
	}
	if err := cmp.Or(q.b.Ready(), q.b.prepareKey(ctx, message.AnyEncrypted(messages))); err != nil {
		return nil, err
	}
	for i := range messages {
		messages[i].Seq, messages[i].SentAt = message.Seq(i), 0
	}
	batch := &encodedBatch{keys: q.b.index.Keyring()}
	batch.compress(messages)
	admit := q.b.mover.Admit
	if q.tenant.lightRate.AllowN(time.Now(), batch.size) {
		admit = q.b.mover.AdmitPriority
	}
	var err error
	if batch.release, err = admit(ctx, batch.size); errors.Is(err, mover.ErrFull) {
		err = fault.Transient(fault.Overloaded, "the hot tier is full and is being emptied; nothing was stored", err)
	}
	return batch, err
}

// compress cuts a large batch into several blocks, since whoever reads one message decodes its whole block.
func (batch *encodedBatch) compress(messages []message.Message) {
	batch.drafts, batch.count, batch.size = nil, len(messages), 0
	for len(messages) > 0 {
		n := 1
		for size := messages[0].Size(); n < len(messages); n++ {
			if size += messages[n].Size(); size > maxBlockBytes {
				break
			}
		}
		draft := message.NewDraft(messages[:n], message.S2, batch.keys)
		batch.drafts, batch.size, messages = append(batch.drafts, draft), batch.size+draft.Size(), messages[n:]
	}
}

// addTo adds the blocks to ch, now that q has given the messages their sequence numbers. Duplicates have been left out of numbered.
func (batch *encodedBatch) addTo(q *Queue, numbered []message.Message, ch *journal.Change) {
	if len(numbered) == 0 {
		return
	}
	isExposed := q.encrypts() && slices.ContainsFunc(numbered, isPlain) // encryption was turned on since encode
	if isExposed {
		message.MarkEncrypted(numbered)
	}
	if isExposed || len(numbered) < batch.count {
		batch.compress(numbered)
	}
	for _, draft := range batch.drafts {
		ref := hot.Ref{Queue: q.ref.ID, First: numbered[0].Seq, Count: draft.Count(), SentAt: numbered[0].SentAt, Size: draft.Size()}
		ch.Blocks = append(ch.Blocks, hot.Block{Ref: ref, Data: draft.Finish(ref.Queue, ref.First, ref.SentAt)})
		numbered = numbered[draft.Count():]
	}
	ch.Release, batch.release = batch.release, nil
}

// releaseRoom gives back the room in the hot tier, unless a commit has taken it over.
func (batch *encodedBatch) releaseRoom() {
	if batch.release != nil {
		batch.release()
	}
}
