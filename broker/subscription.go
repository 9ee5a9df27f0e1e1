package broker

import (
	"slices"
	"sync/atomic"

	"github.com/tierq/tierq/broker/blockcache"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// subscription is the part of a Queue that only a subscription has. Its topic is the Queue's log.
type subscription struct {
	// A publish reads and sets these without the subscription's lock.
	behind atomic.Bool   // the topic has something for it to pull
	polled atomic.Bool   // a long poll is waiting
	readAt atomic.Int64  // when it last read bodies, as a message.Time
	readTo atomic.Uint64 // the last sequence number that it read

	backfill   backfill
	forwarding *forwarding // nil unless it is a forwarder

	topicLocked bool            // guarded by the subscription's lock, whose holder has locked the topic too
	saved       *queue.Progress // as of its latest snapshot; only checkpoints use it
}

// attach links a subscription to its topic, before anyone else can reach the subscription.
func (q *Queue) attach(topic *Queue) {
	q.log, q.sub = topic, new(subscription)
	if q.ref.Kind() == message.KindForwarder {
		q.sub.forwarding = newForwarding()
	}
	q.sub.behind.Store(true)
	q.state.ReadFrom(func(read func(*queue.Queue)) { q.withLog(func() { read(topic.state) }) })
}

// withLog runs use with the log of a locked queue locked too. For a subscription that is its topic.
func (q *Queue) withLog(use func()) {
	if q.sub == nil || q.sub.topicLocked {
		use()
		return
	}
	q.log.mu.Lock()
	defer q.log.mu.Unlock()
	q.sub.topicLocked = true
	defer func() { q.sub.topicLocked = false }()
	if use(); q.log.tables.Err() != nil {
		q.halt(q.log.tables.Err())
	}
}

// changeLog runs change, which may change both a locked queue and its log, and adds what they record to ch.
// A subscription commits ch at once, since its topic's records must reach the journal before the topic is unlocked.
func (q *Queue) changeLog(ch *journal.Change, change func()) {
	q.withLog(func() {
		if change(); q.sub != nil {
			q.b.commit(ch, q.log, q)
			*ch = journal.Change{}
		}
	})
}

// pull takes one step of messages from a locked subscription's topic, and reports whether there are more.
func (q *Queue) pull() (more bool) {
	if q.sub == nil || !q.sub.behind.Load() {
		return false
	}
	q.withLog(func() {
		result := q.state.Pull(q.ref.ID, q.log.state)
		more = result == queue.MoreToPull
		if q.sub.behind.Store(more); result == queue.NeedsFilter {
			q.startBackfill()
		}
	})
	return more
}

// follow makes a subscription's locked topic follow the settings that the subscription is about to get.
func (q *Queue) follow(now message.Time, settings queue.Settings) {
	q.log.state.Subscribe(q.ref.ID, q.state, settings.Subscription)
	q.state.Configure(now, settings)
	q.log.setSubscriber(q)
	q.log.announce(now, q)
}

// unsubscribe has a deleted subscription's locked topic forget it.
func (q *Queue) unsubscribe() {
	q.log.state.Unsubscribe(q.ref.ID)
	q.log.setSubscriber(q)
}

func (q *Queue) refuseSend() error {
	return fault.New(fault.Invalid, "%q is a subscription, so it takes no message of its own: publish to the topic %q",
		q.ref.ShortName(), q.log.ref.ShortName())
}

// approaches reports whether the subscription is likely to read a message soon.
func (s *subscription) approaches(now message.Time, seq message.Seq) bool {
	readTo := message.Seq(s.readTo.Load())
	isNear := seq-readTo < cacheBacklog && now.Sub(message.Time(s.readAt.Load())) < cacheWithin
	return readTo < seq && (isNear || s.polled.Load() || s.forwarding != nil)
}

// served tells the cache that messages of a block, which may be nil, have gone to a consumer.
// A topic's block stays while another subscription is about to read it.
func (q *Queue) served(block *blockcache.Block, seqs []message.Seq) {
	if q.sub == nil || block == nil || len(seqs) == 0 {
		q.b.cache.Served(block, len(seqs))
		return
	}
	now := q.b.clock.now()
	q.sub.readAt.Store(int64(now))
	q.sub.readTo.Store(uint64(seqs[len(seqs)-1]))
	q.b.cache.ServedShared(block, len(seqs), func() bool {
		return slices.ContainsFunc(q.log.subscribers(), func(s subscriber) bool { return s.sub.approaches(now, block.Last()) })
	})
}
