// Package blockcache holds decoded blocks of messages for their consumers, and bounds the reads that fill it.
//
// Invariant: every cached block is charged to the memory account. A block leaves once each
// of its messages has been served, or when memory is short and it is the least recently used.
package blockcache

import (
	"container/list"
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/tierq/tierq/internal/memory"
	"github.com/tierq/tierq/internal/ordered"
	"github.com/tierq/tierq/message"
)

// nearby is how close two sequence numbers must be for the reader of one to wait for the reader of the other.
const nearby = 256

// Cache finds a block by any sequence number in it. It is safe for concurrent use.
type Cache struct {
	memory     *memory.Account
	readsAhead *semaphore.Weighted
	tierReads  [message.Tiers]*semaphore.Weighted // one for each tier, so that a slow tier holds up no other

	mu      sync.Mutex // guards the fields below
	byLast  ordered.Tree[key]
	recency list.List // of *Block, the least recently used first
	loads   []*load   // in progress
}

type key struct {
	queue message.QueueID
	last  message.Seq
	block *Block
}

type load struct {
	queue message.QueueID
	seq   message.Seq
	done  chan struct{}
}

// New returns an empty cache, for blocks whose messages take up to blockBytes.
func New(account *memory.Account, blockBytes int64) *Cache {
	less := func(a, b key) bool { return a.queue < b.queue || a.queue == b.queue && a.last < b.last }
	c := &Cache{memory: account, readsAhead: semaphore.NewWeighted(maxReadsAhead), byLast: ordered.New(less)}
	for tier := range c.tierReads {
		c.tierReads[tier] = semaphore.NewWeighted(max(minTierReads, account.Ceiling(memory.Blocks)/(2*blockBytes)))
	}
	return c
}

// Get returns the cached block that has seq, or else caches and returns what read gives.
// It first waits for any read of a nearby sequence number, which is likely to bring the same block.
func (c *Cache) Get(ctx context.Context, queue message.QueueID, seq message.Seq, read func() (message.Block, error)) (*Block, error) {
	const maxWaits = 3
	mine := &load{queue: queue, seq: seq}
	for waits := 0; mine.done == nil; waits++ {
		block, other := c.findOrBeginLoad(mine, waits < maxWaits)
		if block != nil {
			return block, nil
		}
		if other != nil {
			select {
			case <-other:
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
	}
	defer close(mine.done)
	loaded, err := read()
	block := newBlock(loaded)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.loads = slices.DeleteFunc(c.loads, func(l *load) bool { return l == mine })
	if err == nil && len(loaded.Messages) > 0 {
		c.insert(block)
	}
	return block, err
}

// findOrBeginLoad returns the block, or another load to wait for. If it returns neither, it has registered mine.
func (c *Cache) findOrBeginLoad(mine *load, mayWait bool) (found *Block, other <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if found = c.find(mine.queue, mine.seq); found != nil {
		c.recency.MoveToBack(found.place)
		return found, nil
	}
	for _, l := range c.loads {
		if mayWait && l.queue == mine.queue && max(l.seq, mine.seq)-min(l.seq, mine.seq) < nearby {
			return nil, l.done
		}
	}
	mine.done = make(chan struct{})
	c.loads = append(c.loads, mine)
	return nil, nil
}

// Peek returns the cached block that has seq, or nil. It does not count as a use of the block.
func (c *Cache) Peek(queue message.QueueID, seq message.Seq) *Block {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.find(queue, seq)
}

// find looks at several blocks, because those that hold one priority each of the same range overlap.
func (c *Cache) find(queue message.QueueID, seq message.Seq) (found *Block) {
	tries := message.Priorities
	c.byLast.Ascend(key{queue: queue, last: seq}, func(k key) bool {
		if k.queue == queue && k.block.Find(seq) != nil {
			found = k.block
		}
		tries--
		return found == nil && k.queue == queue && tries > 0
	})
	return found
}

// Offer adds a block only if no other has to leave for it, except those of topics that have been read already.
// Filters leave many of those partly served.
func (c *Cache) Offer(b message.Block) {
	block := newBlock(b)
	c.mu.Lock()
	defer c.mu.Unlock()
	for block.size > c.memory.Room(memory.Blocks) && c.recency.Len() > 0 && c.oldest().shared {
		c.evict(c.oldest())
	}
	if block.size <= c.memory.Room(memory.Blocks) {
		c.insert(block)
	}
}

// Served notes that n of a block's messages have gone to a consumer. The block may be nil.
func (c *Cache) Served(block *Block, n int) {
	if block == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if block.unserved -= n; block.unserved <= 0 && block.place != nil {
		c.evict(block)
	}
}

// ServedShared is Served for a topic's block, which many subscriptions read. Each time that the block has been served in full,
// wanted says whether another is about to read it.
func (c *Cache) ServedShared(block *Block, n int, wanted func() bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	block.shared = true
	if block.unserved -= n; block.unserved > 0 || block.place == nil {
		return
	}
	if block.unserved += len(block.Messages); !wanted() {
		c.evict(block)
	}
}

// Trim gives back memory that the other uses, or the node's other caches, have come to need.
func (c *Cache) Trim() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.evictSurplus()
}

// Forget evicts a queue's blocks, and also those that are being read at the time of the call.
func (c *Cache) Forget(queue message.QueueID) {
	c.mu.Lock()
	loads := slices.Clone(c.loads)
	c.mu.Unlock()
	for _, l := range loads {
		if l.queue == queue {
			<-l.done
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var blocks []*Block
	c.byLast.Ascend(key{queue: queue}, func(k key) bool {
		if k.queue == queue {
			blocks = append(blocks, k.block)
		}
		return k.queue == queue
	})
	for _, block := range blocks {
		c.evict(block)
	}
}

func (c *Cache) insert(block *Block) {
	if old, replaced := c.byLast.Set(key{block.Queue, block.Last(), block}); replaced {
		c.unlink(old.block)
	}
	block.place = c.recency.PushBack(block)
	c.memory.Add(memory.Blocks, block.size)
	c.evictSurplus()
}

// evictSurplus leaves this cache a sixteenth of the limit. The node's larger caches give that up when they are trimmed.
func (c *Cache) evictSurplus() {
	for c.recency.Len() > 1 && c.memory.Room(memory.Blocks) < 0 && c.memory.Held(memory.Blocks) > c.memory.Limit(memory.Blocks)/16 {
		c.evict(c.oldest())
	}
}

func (c *Cache) oldest() *Block {
	block, _ := c.recency.Front().Value.(*Block)
	return block
}

func (c *Cache) evict(block *Block) {
	c.byLast.Delete(key{queue: block.Queue, last: block.Last()})
	c.unlink(block)
}

func (c *Cache) unlink(block *Block) {
	c.recency.Remove(block.place)
	c.memory.Add(memory.Blocks, -block.size)
	block.place = nil
}
