package blockcache

import (
	"container/list"
	"sync/atomic"

	"github.com/tierq/tierq/message"
)

// Block is a decoded block. Its readers share it, and must not change its messages.
type Block struct {
	message.Block
	counts [message.Priorities]int32        // of its messages
	wanted [message.Priorities]atomic.Int32 // how many of those readers have asked for

	// The cache's lock guards these.
	size     int64
	unserved int
	shared   bool          // a subscription has read from it
	place    *list.Element // in the cache's recency list; nil once evicted
}

func newBlock(b message.Block) *Block {
	const overhead = 336
	block := &Block{Block: b, unserved: len(b.Messages), size: overhead}
	for i := range b.Messages {
		block.size += int64(b.Messages[i].Footprint())
		block.counts[b.Messages[i].Priority]++
	}
	return block
}

// Find returns the message with the sequence number, or nil. The block may be nil.
func (b *Block) Find(seq message.Seq) *message.Message {
	if b == nil {
		return nil
	}
	return b.Block.Find(seq)
}

// NoteWanted counts the leading seqs that lie in the block, and returns true the one time that the count reaches a quarter of its
// messages of priority p. The next block is then worth reading ahead. It is not while fair delivery picks a message here and there.
func (b *Block) NoteWanted(p message.Priority, seqs []message.Seq) (readAhead bool) {
	var n int32
	for _, seq := range seqs {
		if seq < b.First() || seq > b.Last() {
			break
		}
		n++
	}
	total, quarter := b.wanted[p].Add(n), (b.counts[p]+3)/4
	return total >= quarter && total-n < quarter
}
