//go:build faults

package cluster

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/daemontest"
)

// status is the answer to GET /v1/cluster.
type status struct {
	Nodes     []member `json:"nodes"`
	Shards    []shard  `json:"shards"`
	Groups    []group  `json:"redis_groups"`
	MovesLeft int      `json:"moves_left"`
}

type member struct {
	Name      string `json:"name"`
	Answering bool   `json:"answering"`
	Draining  bool   `json:"draining"`
	Etcd      bool   `json:"etcd"`
}

type shard struct {
	Name    string `json:"name"`
	Owner   string `json:"owner"`
	Serving bool   `json:"serving"`
	Moving  int    `json:"moving"`
	Error   string `json:"error"`
}

type group struct {
	Primary string   `json:"primary"`
	InSync  []string `json:"in_sync"`
}

// nobody is the index of no node.
const nobody = -1

func (r *rig) indexOf(name string) int {
	for i := range r.hosts {
		if clustertest.NodeName(i) == name {
			return i
		}
	}
	return nobody
}

// servesWithout reports whether nodes other than one serve every shard.
func (s status) servesWithout(node int) bool {
	return !slices.ContainsFunc(s.Shards, func(s shard) bool { return !s.Serving || s.Owner == clustertest.NodeName(node) })
}

func (r *rig) isBalanced(s status) bool {
	return r.hasAllEngines(s) && s.MovesLeft == 0 && s.servesWithout(nobody)
}

// canTakeAFault reports whether the last fault is over.
func (r *rig) canTakeAFault(s status) bool { return r.isBalanced(s) || *hurry && r.hasAllEngines(s) }

func (r *rig) hasAllEngines(s status) bool {
	isAmiss := func(m member) bool { return m.Draining || !m.Answering || m.Etcd != (r.indexOf(m.Name) < len(r.Peers)) }
	return len(s.Nodes) == len(r.hosts) && !slices.ContainsFunc(s.Nodes, isAmiss) &&
		len(s.Groups) == len(r.hosts)/groupSize && !slices.ContainsFunc(s.Groups, func(g group) bool { return len(g.InSync) < groupSize })
}

// These are how a shard says that its stores lack what they once confirmed.
var (
	signsOfLoss  = []string{"missing from Redis", "Redis has gone back", "group has lost it", "damaged messages", "damaged data in Redis"}
	reportedLoss = regexp.MustCompile(strings.Join(signsOfLoss, "|") + "|damaged")
)

// awaitStatus asks one node until its answer is as wanted.
func (r *rig) awaitStatus(what string, asked int, wanted func(status) bool) (s status) {
	r.t.Helper()
	var err error
	polls, reached := 0, false
	defer func() {
		if !reached {
			r.t.Logf("node %d last said: %+v, error %v", asked, s, err)
		}
	}()
	daemontest.Await(r.t, what, func() bool {
		if polls++; polls > 1 {
			time.Sleep(100 * time.Millisecond) // each answer costs a call to every node
		}
		r.supervise()
		ctx, cancel := context.WithTimeout(r.t.Context(), 5*time.Second)
		defer cancel()
		s = status{}
		err = r.clientOf(asked).Call(ctx, http.MethodGet, "/v1/cluster", nil, &s)
		for _, shard := range s.Shards {
			require.False(r.t, reportedLoss.MatchString(shard.Error), "broken promise: shard %s has lost data: %s", shard.Name, shard.Error)
		}
		reached = err == nil && wanted(s)
		return reached
	})
	return s
}

// awaitBalance returns once every node sees all the others, every engine whole, and every shard served where it belongs.
func (r *rig) awaitBalance() status { return r.awaitOnAll(r.isBalanced) }

func (r *rig) awaitOnAll(isWhole func(status) bool) (s status) {
	r.t.Helper()
	for i := range r.hosts {
		s = r.awaitStatus("the cluster to be whole", i, isWhole)
	}
	return s
}

// anyGroup returns the primary and the replicas of a Redis group.
func (r *rig) anyGroup() (primary int, replicas []int) {
	groups := r.awaitStatus("the cluster to be whole", 0, r.canTakeAFault).Groups
	g := groups[r.random.IntN(len(groups))]
	for _, name := range g.InSync {
		if name != g.Primary {
			replicas = append(replicas, r.indexOf(name))
		}
	}
	return r.indexOf(g.Primary), replicas
}
