package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/tierq/tierq/broker/blockcache"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/queue"
)

const damageBacklog = 64

// damage names stored messages that fail their checksum, or are missing.
type damage = *message.DamageError

// budget bounds the bytes of one read.
type budget struct {
	bytes  int
	cost   func(*message.Message) int // nil: Size
	memory allowance
}

func (b *budget) spend(m *message.Message) bool {
	if b.cost == nil {
		b.bytes -= m.Size()
	} else {
		b.bytes -= b.cost(m)
	}
	return b.bytes >= 0
}

// readMany returns the bodies of as long a prefix of seqs as it can, with nil
// for a message that has ended meanwhile. It stops at damage, an error or the budget's end.
func (q *Queue) readMany(ctx context.Context, seqs []message.Seq, horizon message.Horizon, limit budget) ([]*message.Message, damage, error) {
	if err := q.awaitRoomForLarge(&limit.memory); err != nil {
		return nil, nil, err
	}
	messages := make([]*message.Message, 0, len(seqs))
	var block *blockcache.Block
	used := 0 // messages taken from block
	defer func() { q.served(block, seqs[len(messages)-used:len(messages)]) }()
	for len(messages) < len(seqs) {
		seq := seqs[len(messages)]
		m := block.Find(seq)
		if m == nil {
			q.served(block, seqs[len(messages)-used:len(messages)])
			var err error
			used = 0
			if block, err = q.fetch(ctx, seq, horizon, limit.memory); err != nil {
				if found, ok := errors.AsType[damage](err); ok {
					return messages, found, nil
				}
				return messages, nil, err
			}
			m = q.enter(block, seqs[len(messages):], horizon)
		}
		if !q.findRoom(&limit.memory, m) {
			if limit.memory.used > 0 {
				break
			}
			block = nil
			if err := limit.memory.await(replySize(m)); err != nil {
				return messages, nil, err
			}
			continue
		}
		if m != nil && !limit.spend(m) && len(messages) > 0 {
			break
		}
		messages = append(messages, m)
		used++
	}
	return messages, nil, nil
}

// enter returns the first of the wanted messages from the block that a read has just reached, or nil if it has ended.
// It starts to read ahead if that is due.
func (q *Queue) enter(block *blockcache.Block, wanted []message.Seq, horizon message.Horizon) *message.Message {
	m := block.Find(wanted[0])
	if m != nil && block.NoteWanted(m.Priority, wanted) {
		q.readAhead(block, m.Priority, horizon)
	}
	return m
}

// awaitRoomForLarge waits for the memory for one message if the queue's messages are large.
// Hundreds of receives could otherwise each read one, only to find no memory for it.
func (q *Queue) awaitRoomForLarge(a *allowance) error {
	size := int(q.lastSize.Load())
	if size < maxBlockBytes/16 || a.memory == nil {
		return nil
	}
	return a.await(size)
}

// findRoom takes the memory for m, which may be nil. It notes the size of a read's first message for awaitRoomForLarge.
func (q *Queue) findRoom(a *allowance, m *message.Message) bool {
	if m == nil {
		return true
	}
	if a.used == 0 {
		q.lastSize.Store(int64(replySize(m)))
	}
	return a.take(m)
}

// readOne reads one message for a look-up. It decodes no other, and leaves the consumers' cache as it is. It returns nil if the message has ended meanwhile.
func (q *Queue) readOne(ctx context.Context, seq message.Seq, horizon message.Horizon) (*message.Message, error) {
	if m := q.b.cache.Peek(q.LogID(), seq).Find(seq); m != nil {
		return m, nil
	}
	block, err := q.load(ctx, seq, horizon, allowance{}, mover.ReadOne)
	if m := block.Find(seq); m != nil {
		return m, nil
	}
	err = q.explainMiss(seq, err)
	if found, ok := errors.AsType[damage](err); ok {
		q.setAside(found)
	}
	return nil, err
}

// fetch returns a block that has seq, from the cache or its tier, or nil if the message is no longer kept.
func (q *Queue) fetch(ctx context.Context, seq message.Seq, horizon message.Horizon, reserved allowance) (*blockcache.Block, error) {
	block, err := q.b.cache.Get(ctx, q.LogID(), seq, func() (message.Block, error) { return q.load(ctx, seq, horizon, reserved, q.readHint(seq)) })
	if err == nil && block.Find(seq) != nil {
		return block, nil
	}
	return nil, q.explainMiss(seq, err)
}

// load reads a block from its tier. It waits for a turn unless the caller has reserved memory for most of a block.
// Under overload, callers that have the memory to reply would otherwise lose their turns to those that do not.
func (q *Queue) load(ctx context.Context, seq message.Seq, horizon message.Horizon, reserved allowance, hint mover.ReadHint) (message.Block, error) {
	if reserved.held < maxBlockBytes/2 {
		tier := q.b.mover.Layout(q.LogID()).Tier(seq)
		if err := q.b.cache.BeginRead(ctx, tier); err != nil {
			return message.Block{}, err
		}
		defer q.b.cache.EndRead(tier)
	}
	return q.b.mover.Read(ctx, message.ID{Queue: q.LogID(), Seq: seq}, horizon, hint)
}

// explainMiss says why a read did not give seq, or returns nil if the message is no longer kept.
func (q *Queue) explainMiss(seq message.Seq, err error) error {
	if errors.Is(err, blockcache.ErrTierBusy) {
		return err
	}
	if !q.keeps(seq) {
		return nil
	}
	if err == nil || errors.Is(err, mover.ErrGone) {
		where := fmt.Sprintf("the %s tier", q.b.mover.Layout(q.LogID()).Tier(seq))
		err = &message.DamageError{Queue: q.LogID(), First: seq, Last: seq, Where: where, Err: errors.New("the message is missing")}
	}
	if _, ok := errors.AsType[damage](err); ok {
		return &fault.Error{Code: fault.Damaged, Detail: "the stored message is damaged; the server's log says where", Err: err}
	}
	return fault.Transient(fault.Unavailable, "the tier that holds the messages is not answering", err)
}

func (q *Queue) keeps(seq message.Seq) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.keepsLocked(seq)
}

func (q *Queue) keepsLocked(seq message.Seq) bool {
	return !q.deleted && q.state.Keeps(seq)
}

// readAhead fetches from disk the next block that has a message of the priority, while the consumer is busy with this one.
func (q *Queue) readAhead(block *blockcache.Block, p message.Priority, horizon message.Horizon) {
	if q.b.mover.Layout(q.LogID()).Tier(block.Last()+1) == message.Hot {
		return
	}
	after := block.Last() + 1
	q.b.cache.ReadAhead(func() { // the caller must not wait for the queue's lock while it holds a block that no budget counts
		if next := q.nextReady(p, after); next != 0 && q.b.mover.Layout(q.LogID()).Tier(next) != message.Hot {
			_, _ = q.fetch(q.b.running, next, horizon, allowance{}) // the receive that needs the block meets any error itself
		}
	})
}

func (q *Queue) nextReady(p message.Priority, from message.Seq) (next message.Seq) {
	access{q}.Peek(func(state *queue.Queue) { next = state.NextReadyWith(p, from) })
	return next
}

// setAside sets damaged messages aside in a queue, or in each subscription of a topic.
func (q *Queue) setAside(found damage) {
	q.undo(func() { q.recordDamage(found) })
	for _, s := range q.subscribers() {
		s.setAside(found)
	}
}

func (q *Queue) recordDamage(found damage) {
	if found != nil && q.topic == nil && q.state.SetAside(found.First, found.Last) {
		q.b.log.Error("damaged messages are set aside", "queue", q.ref.String(), "error", found)
	}
}
