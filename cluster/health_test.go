package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tierq/tierq/hot/redisgroup"
)

func TestShortfalls(t *testing.T) {
	one, two, three := []string{"a"}, []string{"a", "b"}, []string{"a", "b", "c"}
	for name, test := range map[string]struct {
		servers, inSync, voters []string
		peers                   int
		want                    []string
	}{
		"whole":           {three, three, three, 3, nil},
		"one peer":        {one, one, one, 1, nil},
		"an outside etcd": {three, three, nil, 3, nil},
		"a node is down":  {three, two, three, 3, []string{"Redis group g0 has 2 of 3 servers in sync, and lacks c."}},
		"a peer is removed": {two, two, two, 3, []string{
			"Redis group g0 has 2 of 3 servers in sync, and lacks a further node.", "Only 2 of the 3 nodes in cluster-peers have a vote in etcd.",
		}},
	} {
		var causes []string
		for _, f := range shortfalls([]redisgroup.Roster{{Name: "g0", Servers: test.servers, Members: test.inSync}}, test.voters, test.peers) {
			causes = append(causes, f.Cause)
		}
		assert.Equal(t, test.want, causes, name)
	}
}
