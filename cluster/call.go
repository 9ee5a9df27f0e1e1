package cluster

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cluster/peer"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

const (
	// failoverWait is how long a call waits for its shard to be served. It outlasts a failover.
	failoverWait = 8 * time.Second
	// callTimeout ends a call to a node that keeps its etcd lease but does not answer.
	callTimeout = 30 * time.Second
)

// An operation is a nodeOp of any types, as Serve sees it.
type operation interface {
	serve(ctx context.Context, c *Cluster, request []byte, memory broker.Memory) (reply []byte, undo func(), err error)
}

// operations has every nodeOp by name.
var operations = map[string]operation{}

// A nodeOp is an operation that one node can run on any node, itself included.
//
// Nodes of different releases call each other during a rolling upgrade. So the name never changes, and A and R, which cross the
// network as CBOR, may gain fields but not rename or lose them. testdata/operations.txt pins both.
type nodeOp[A, R any] struct {
	name string
	run  func(ctx context.Context, c *Cluster, args A, memory broker.Memory) (R, error)
	undo func(c *Cluster, args A, result R) // if set, it is called with a result that did not reach its caller
}

func newNodeOp[A, R any](name string, run func(context.Context, *Cluster, A, broker.Memory) (R, error)) *nodeOp[A, R] {
	o := &nodeOp[A, R]{name: name, run: run}
	operations[name] = o
	return o
}

// awaitName is the operation that waits for messages.
const awaitName = "await"

// Waits reports whether an operation holds its connection while it waits for messages.
func (*Cluster) Waits(name string) bool { return name == awaitName }

// Serve carries out a call from another node.
func (c *Cluster) Serve(ctx context.Context, name string, request []byte, memory broker.Memory) (reply []byte, undo func(), err error) {
	if op := operations[name]; op != nil {
		return op.serve(ctx, c, request, memory)
	}
	return nil, nil, fault.New(fault.Unavailable, "a node of the cluster is too old to know the operation %.40q", name)
}

func (o *nodeOp[A, R]) serve(ctx context.Context, c *Cluster, request []byte, memory broker.Memory) (reply []byte, undo func(), err error) {
	args, err := stored.Decode[A](request)
	if err != nil {
		return nil, nil, fault.New(fault.Invalid, "a call between nodes is malformed: %v", err)
	}
	result, err := o.run(ctx, c, args, memory)
	if err != nil {
		return nil, nil, err
	}
	if o.undo != nil {
		undo = func() { o.undo(c, args, result) }
	}
	return stored.Encode(result), undo, nil
}

var errNoOwner = unavailable("no node has the queue's shard at the moment; nothing was changed", nil)

// callNode runs the operation on the named node. On this node it is a plain function call.
func (o *nodeOp[A, R]) callNode(ctx context.Context, c *Cluster, node string, args A) (result R, err error) {
	if node == c.config.Node {
		return o.run(ctx, c, args, nil)
	}
	client := c.peer(node)
	if client == nil {
		return result, errNoOwner
	}
	release, err := c.config.PeerBudget.Take(ctx, c.Waits(o.name))
	if err != nil {
		return result, err
	}
	defer release()
	reply, err := client.Call(ctx, o.name, stored.Encode(args))
	if err != nil {
		return result, err
	}
	return stored.Decode[R](reply)
}

// peer returns the client for a node, or nil if the node is not live.
func (c *Cluster) peer(node string) *peer.Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	member := c.dir.Member(node)
	if member.Lease != 0 && c.peers[member.Lease] == nil {
		c.peers[member.Lease] = peer.New(c.link, member.URL, c.Secret(), c.config.PeerBudget.IdlePerNode(len(c.dir.Members())))
	}
	return c.peers[member.Lease]
}

func (c *Cluster) dropFormerPeers() {
	c.mu.Lock()
	defer c.mu.Unlock()
	live := map[int64]bool{}
	for _, member := range c.dir.Members() {
		live[member.Lease] = true
	}
	for lease, client := range c.peers {
		if !live[lease] {
			client.Close()
			delete(c.peers, lease)
		}
	}
}

// A target is where a shardOp runs: a shard and, if Queue has an ID, one partition in that shard.
type target struct {
	Shard    string           `cbor:"1,keyasint"`
	Queue    message.QueueRef `cbor:"2,keyasint"`
	Revision int64            `cbor:"3,keyasint"` // of the queue's record; the owner's directory must reach it first

	noRetry bool // fail at once if the shard is not served, because the caller has other partitions to try
}

func partOf(q *directory.Queue, i int) target {
	return target{Shard: q.Parts[i].Shard, Queue: q.PartRef(i), Revision: q.Revision}
}

// routed is what a shardOp sends.
type routed[A any] struct {
	Target target `cbor:"1,keyasint"`
	Args   A      `cbor:"2,keyasint"`
}

// A shardCall is what an operation works with on the shard's owner.
type shardCall struct {
	*servedShard
	queue  *broker.Queue // nil if the target is the shard
	memory broker.Memory // nil for a call from this node
}

// traits say how a call of an operation may be treated.
type traits uint8

const (
	once       traits = 0
	repeatable traits = 1 << iota // it may be sent again after an unknown outcome
	untimed                       // callTimeout does not apply to it
)

// A shardOp is an operation that runs on whichever node serves its target's shard. To forward a new operation, declare it with
// newQueueOp or newShardOp, and give handle a method that passes it to call or callPartitions.
type shardOp[A, R any] struct {
	*nodeOp[routed[A], R]
	traits traits
}

// newShardOp declares an operation. Its context is cancelled if the shard stops being served while it runs.
func newShardOp[A, R any](name string, t traits, run func(context.Context, shardCall, A) (R, error)) shardOp[A, R] {
	return shardOp[A, R]{newNodeOp(name, func(ctx context.Context, c *Cluster, r routed[A], memory broker.Memory) (result R, err error) {
		v := shardCall{memory: memory}
		if v.servedShard, err = c.enter(r.Target.Shard); err != nil {
			return result, err
		}
		defer v.calls.Done()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(v.callsCtx, cancel)()
		if r.Target.Queue.ID != 0 {
			v.queue, err = v.partition(ctx, r.Target)
		}
		if err == nil {
			result, err = run(ctx, v, r.Args)
		}
		if err != nil && fault.CodeOf(err) == "" && v.serving.Err() != nil {
			err = fault.Transient(fault.UnknownOutcome, "the queue's shard changed hands during the call: repeat it", err)
		}
		return result, err
	}), t}
}

// newQueueOp declares an operation that is one method of the target's partition.
func newQueueOp[A, R any](name string, t traits, method func(*broker.Queue, context.Context, A) (R, error)) shardOp[A, R] {
	return newShardOp(name, t, func(ctx context.Context, v shardCall, args A) (R, error) { return method(v.queue, ctx, args) })
}

// call runs the operation on the shard's owner. It retries through handovers and failovers for up to failoverWait.
func (o shardOp[A, R]) call(ctx context.Context, c *Cluster, t target, args A) (R, error) {
	const firstDelay, maxDelay = 2 * time.Millisecond, 50 * time.Millisecond
	if o.traits&untimed == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, callTimeout)
		defer cancel()
	}
	var uncertain error
	for start, delay := time.Now(), firstDelay; ; delay = min(2*delay, maxDelay) {
		changed := c.dir.PlacementChanged()
		result, err := o.callNode(ctx, c, c.dir.Owner(t.Shard).Node, routed[A]{t, args})
		switch code := fault.CodeOf(err); {
		case code == fault.UnknownOutcome && o.traits&repeatable != 0:
			uncertain = err
		case code != fault.Unavailable && (uncertain == nil || !fault.Retryable(err)):
			return result, err
		case uncertain != nil:
			err = uncertain // an earlier attempt may have changed something
		}
		if t.noRetry || time.Since(start) > failoverWait || !c.session.Held() || !await.Pause(ctx, delay, changed) {
			return result, err
		}
	}
}

// fanOut runs work for 0 to n-1 concurrently, and returns every result and the first error.
func fanOut[R any](n int, work func(i int) (R, error)) ([]R, error) {
	results, errs := make([]R, n), make([]error, n)
	var others sync.WaitGroup
	for i := 1; i < n; i++ {
		others.Go(func() { results[i], errs[i] = work(i) })
	}
	if n > 0 {
		results[0], errs[0] = work(0)
	}
	others.Wait()
	return results, cmp.Or(errs...)
}

// none is the arguments or the result of an operation that has none.
type none struct{}
