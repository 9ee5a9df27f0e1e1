// Package index keeps everything in RocksDB that is not a body: the catalog,
// checkpoints of delivery state, and where each range of messages lives.
//
// Invariant: the index describes only what is already durable elsewhere, and
// every change to it is one atomic, synced write.
//
// A key's first byte says what it holds:
//
//	m  the store's identity and last checkpoint    r  a range of messages in warm or cold
//	q  a queue's snapshot                          l  a queue's layout across the tiers
//	t  a row of one of a queue's tables            i  a move in progress
//	j  a job                                       k  a tenant or a key
//	v  the scrub's progress                        a  the last archive run
package index
