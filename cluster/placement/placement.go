// Package placement decides which shards hold a queue, and which node should own a shard.
//
// Invariant: every node gets the same answer from the same facts, in any order and in any release.
package placement

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"
)

// Rank orders the candidates for a key by rendezvous hashing, best first.
func Rank(key string, candidates []string) []string {
	claims := make([]claim, len(candidates))
	for i, name := range candidates {
		claims[i] = claim{node: name, weight: weight(key, name)}
	}
	slices.SortFunc(claims, func(a, b claim) int { return cmp.Or(cmp.Compare(b.weight, a.weight), cmp.Compare(a.node, b.node)) })
	ranked := make([]string, len(claims))
	for i, c := range claims {
		ranked[i] = c.node
	}
	return ranked
}

func weight(key, candidate string) uint64 { return xxhash.Sum64String(key + "\x00" + candidate) }

// Shards picks a different shard, out of total, for each of a queue's partitions.
func Shards(tenant, queue string, partitions, total int) []string {
	first, names := Bucket(tenant+"/"+queue, total), make([]string, partitions)
	for i := range names {
		names[i] = "s" + strconv.Itoa((first+i)%total)
	}
	return names
}

// Bucket puts a key in one of n buckets.
func Bucket(key string, n int) int { return int(xxhash.Sum64String(key) % uint64(n)) }
