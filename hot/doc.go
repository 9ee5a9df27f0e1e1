// Package hot is the youngest tier: blocks and the tail of the journal, in Redis.
// It also runs the private Redis that tierq uses by default.
//
// Invariant: Redis holds exactly the commits up to its head, each whole and each
// synced before it was confirmed. So every change is one atomic step that checks
// the owner and the commit number before it writes anything, and every new
// connection first checks that the server still syncs and never evicts.
//
// docs/formats/hot.md describes the keys.
package hot
