// Package mover knows where every message is stored, carries ranges of messages
// from one tier to the next, and gives back the space of finished ones.
//
// Invariant: the index only ever points at a complete, durable copy. So a move
// copies, verifies, repoints the index in one synced write, and only then drops
// the source. A reader that finds its source gone looks again.
//
// The mover knows nothing of delivery. It acts on Views, which its Owner
// publishes once they are durable, and one rule reclaims in every tier: a
// number below View.Next that is not in View.Keep is never wanted again.
//
// Three workers share the work, so that none waits for a slower one. The hot
// worker empties Redis, and is all that a send ever waits for. The upkeep
// worker archives, merges, rewrites and deletes in warm and cold. The disk
// worker has RocksDB give back the space of deleted blocks.
package mover
