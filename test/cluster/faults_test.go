//go:build faults

package cluster

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
)

// The kinds of death whose pauses are reported.
const (
	kills        = "kills"
	silentDeaths = "silent deaths"
	redisDeaths  = "deaths of a Redis"
)

// Each fault harms the rig, and returns once the harm has ended.
var faults = map[string]func(*rig){
	"kill":         func(r *rig) { r.survive(kills, (*rig).kill, r.anyBut()) },
	"kill-leader":  func(r *rig) { r.survive(kills, (*rig).kill, r.etcdLeader()) },
	"kill-chief":   func(r *rig) { r.survive(kills, (*rig).kill, r.chief()) },
	"wipe":         func(r *rig) { r.survive(kills, (*rig).wipe, r.victim()) },
	"pause":        func(r *rig) { r.survive(silentDeaths, (*rig).pause, r.victim()) },
	"isolation":    (*rig).refuseInIsolation,
	"cut":          (*rig).cutOffChief,
	"no-etcd":      (*rig).cutFromEtcd,
	"redis-kill":   func(r *rig) { r.survive(redisDeaths, (*rig).killRedis, r.primary()) },
	"redis-empty":  func(r *rig) { r.survive(redisDeaths, (*rig).emptyRedis, r.primary()) },
	"redis-freeze": func(r *rig) { r.survive(redisDeaths, (*rig).freezeRedis, r.oneOf([]int{r.primary(), r.anyBut()})) },
	"stale":        (*rig).leaveOnlyStaleRedis,
	"bucket":       func(r *rig) { r.endure(r.loseBucket(nobody)) },
	"full-etcd":    func(r *rig) { r.endure(r.fillEtcd(nobody)) },
	"power":        func(r *rig) { r.unplug(r.random.Perm(len(r.hosts))...)() },
	"pair":         (*rig).strikeTwice,
	"rolling":      (*rig).restartInTurn,
}

func TestFaults(t *testing.T) {
	t.Parallel()
	names := strings.Split(*chosen, ",")
	for _, name := range names {
		require.NotNil(t, faults[name], "-faults: there is no fault %q", name)
	}
	var hosts []daemontest.Host
	for i := range maxHosts {
		hosts = append(hosts, daemontest.Host{IP: fmt.Sprint(subnet, i+1)})
	}
	chain, key := daemontest.SelfSigned(t, hosts...)
	require.NoError(t, os.Setenv("SSL_CERT_FILE", chain)) // every client in this process trusts it
	for size := range strings.SplitSeq(*sizes, ",") {
		nodes, _ := strconv.Atoi(size)
		require.True(t, nodes >= groupSize && nodes <= maxHosts, "-nodes: %q is not from %d to %d", size, groupSize, maxHosts)
		t.Run(size+" nodes", func(t *testing.T) {
			newRig(t, nodes, []string{"--tls-cert", chain, "--tls-key", key}).strikeInTurn(names)
		})
	}
}

// strikeInTurn lets the cluster recover after each fault. After every few, it drains the queues and checks them.
func (r *rig) strikeInTurn(names []string) {
	defer r.Kill() // a failed test need not wait for nodes that cannot hand over
	var plan []string
	total, struck := cmp.Or(*strikes, len(names)), 0
	for len(plan) < total {
		for _, i := range r.random.Perm(len(names)) {
			plan = append(plan, names[i])
		}
	}
	defer func() {
		r.reportPauses()
		r.t.Logf("%d faults struck %d nodes", struck, len(r.hosts))
	}()
	for round := range slices.Chunk(plan[:total], *checkEvery) {
		r.startLoad()
		for _, name := range round {
			r.linger(2 * pace)
			began := time.Now()
			struck++
			r.t.Logf("fault %d, %s: begins at %s", struck, name, began.Format("15:04:05.000"))
			r.load.LoseShards(func() {
				faults[name](r)
				r.awaitWhole()
			})
			r.t.Logf("whole again after %s", time.Since(began).Round(100*time.Millisecond))
		}
		r.awaitBalance()
		r.checkProbes()
		r.load.AwaitVariety(r.supervise)
		r.t.Logf("checked after %d faults: %+v", struck, r.load.Finish())
	}
}

func (r *rig) primary() int {
	primary, _ := r.anyGroup()
	return primary
}

// chief returns the node of a Redis primary, having made it etcd's leader too if it is a peer.
func (r *rig) chief() int {
	node := r.primary()
	if node < len(r.Peers) {
		r.makeLeader(node)
	}
	return node
}

func (r *rig) victim() int {
	if r.random.IntN(2) == 0 {
		return r.chief()
	}
	return r.anyBut()
}

// survive requires every shard to confirm sends while the harm lasts, and logs how long they paused.
func (r *rig) survive(kind string, strike harm, victim int, meanwhile ...func()) {
	struck := time.Now()
	heal := strike(r, victim)
	pause := r.awaitSends(r.anyBut(victim), struck).Round(10 * time.Millisecond)
	r.pauses[kind] = append(r.pauses[kind], pause)
	r.t.Logf("the victim was node %d, and sends paused for %s", victim, pause)
	for _, work := range meanwhile {
		work()
	}
	r.linger(3 * pace)
	heal()
}

// endure heals at any point of the cluster's reaction to a harm.
func (r *rig) endure(heals ...func()) {
	r.linger(5 * time.Second)
	for _, heal := range heals {
		heal()
		r.linger(5 * pace)
	}
}

func (r *rig) refuseInIsolation() {
	victim := r.victim()
	r.survive(silentDeaths, (*rig).isolateNode, victim, func() {
		err := r.probes[0].send(r.t.Context(), r.clientOf(victim))
		require.NotEmpty(r.t, native.Code(err), "broken promise: a node that is cut off did not refuse a send: %v", err)
	})
}

// cutOffChief keeps sending to a primary that has lost its replicas. Whatever it confirms is lost.
func (r *rig) cutOffChief() {
	victim := r.chief()
	defer r.startProbing(victim, time.Now()).finish()
	r.survive(silentDeaths, (*rig).cutFromNodes, victim)
}

// cutFromEtcd parts a node from etcd's leader alone. As a former owner it still reaches Redis, so that only fencing stops it.
func (r *rig) cutFromEtcd() {
	primary, peers := r.primary(), r.random.Perm(len(r.Peers))
	leader := r.oneOf(peers, primary)
	victim := r.oneOf(peers, primary, leader)
	r.makeLeader(leader)
	r.part(r.hosts[victim], r.hosts[leader])
	defer r.startProbing(victim, time.Now()).finish()
	r.awaitStatus("the other nodes to take over", primary, func(s status) bool { return s.servesWithout(victim) })
	r.awaitSends(primary, time.Now())
	r.mend()
}

// leaveOnlyStaleRedis takes away the files of every Redis that has the latest writes. The cluster must refuse and say why, rather
// than use the one that lacks them, and must have lost nothing once the files are back.
func (r *rig) leaveOnlyStaleRedis() {
	primary, replicas := r.anyGroup()
	stale, fit := replicas[0], []int{primary, replicas[1]}
	staleRedis := r.frozenRedis(stale)
	r.awaitSends(primary, time.Now())
	restartFit := func(change func(files string)) {
		servers := []daemontest.Child{r.frozenRedis(fit[0]), r.frozenRedis(fit[1])}
		for i, node := range fit {
			change(r.redisFiles(node))
			servers[i].Kill()
		}
	}
	restartFit(func(files string) { require.NoError(r.t, os.Rename(files, files+".aside")) })
	staleRedis.Kill() // if it woke, it would find the writes in its socket

	isNamed := false
	r.awaitStatus("a refusal that names the cause", primary, func(s status) bool {
		var health []byte
		_ = r.clientOf(primary).Call(r.t.Context(), http.MethodGet, "/v1/health", nil, &health) // the next poll asks again
		isNamed = bytes.Contains(health, []byte("are known to have every confirmed write"))
		return isNamed || slices.ContainsFunc(s.Groups, func(g group) bool { return r.indexOf(g.Primary) == stale })
	})
	if !isNamed { // show what that has lost
		r.checkProbes()
		require.FailNow(r.t, "broken promise: a Redis outside the roster became the primary")
	}
	restartFit(func(files string) {
		require.NoError(r.t, os.RemoveAll(files))
		require.NoError(r.t, os.Rename(files+".aside", files))
	})
}

var (
	// harmless are the harms that destroy no synced data.
	harmless = map[string]harm{
		"kill": (*rig).kill, "unplug": (*rig).unplugOne, "pause": (*rig).pause, "isolation": (*rig).isolateNode, "cut": (*rig).cutFromNodes,
		"one-link": (*rig).cutOneLink, "bucket": (*rig).loseBucket, "redis-kill": (*rig).killRedis, "redis-freeze": (*rig).freezeRedis,
	}
	// onceInAPair are those of which two could destroy every copy, or that need etcd to work when they strike and heal.
	onceInAPair = map[string]harm{"wipe": (*rig).wipe, "redis-empty": (*rig).emptyRedis, "full-etcd": (*rig).fillEtcd}
)

// strikeTwice harms two nodes at once. The cluster may refuse meanwhile.
func (r *rig) strikeTwice() {
	pick := func(from map[string]harm) (string, harm) {
		name := slices.Sorted(maps.Keys(from))[r.random.IntN(len(from))]
		return name, from[name]
	}
	var names [2]string
	var harms [2]harm
	names[0], harms[0] = pick(harmless)
	names[1], harms[1] = pick([]map[string]harm{harmless, onceInAPair}[r.random.IntN(2)])
	if names[1] == "full-etcd" || r.random.IntN(2) == 0 {
		slices.Reverse(names[:])
		slices.Reverse(harms[:])
	}
	first := r.victim()
	second := r.anyBut(first)
	r.t.Logf("%s of node %d, and %s of node %d", names[0], first, names[1], second)
	heals := []func(){harms[0](r, first)}
	r.linger(time.Duration(1+r.random.IntN(30)) * pace) // the second often lands in the failover from the first
	heals = append(heals, harms[1](r, second))
	if names[0] == "full-etcd" || r.random.IntN(2) == 0 {
		slices.Reverse(heals)
	}
	r.endure(heals...)
}
