package cluster

import (
	"cmp"
	"context"
	"hash/maphash"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
)

// reportTimeout is how long a node gets to report. If it does not, its partitions keep their last figures.
const reportTimeout = 2 * time.Second

// surveyState is what this node remembers of the partitions, between surveys.
type surveyState struct {
	since      message.Time // flows count from when this node started
	incomplete atomic.Bool  // some node did not answer the last survey

	mu          sync.Mutex // guards the rest
	parts       map[message.QueueID]broker.Reading
	tenantFlows map[string]broker.Flow
}

var surveyOp = newNodeOp("survey", func(_ context.Context, c *Cluster, _ none, _ broker.Memory) (map[string][]broker.Reading, error) {
	shards := map[string][]broker.Reading{}
	c.eachServed(func(v *servedShard) { shards[v.shard] = v.broker.Survey().Queues })
	return shards, nil
})

// askAll calls every live node, and returns the answers that came within reportTimeout, by node.
func askAll[A, R any](ctx context.Context, c *Cluster, op *nodeOp[A, R], args A) map[string]R {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	members, answers := c.dir.Members(), map[string]R{}
	results, _ := fanOut(len(members), func(i int) (*R, error) {
		result, err := op.callNode(ctx, c, members[i].Name, args)
		if err != nil {
			return nil, err
		}
		return &result, nil
	})
	for i, result := range results {
		if result != nil {
			answers[members[i].Name] = *result
		}
	}
	return answers
}

// stampOp returns a hash of the stamps of a node's shards.
var stampOp = newNodeOp("stamp", func(_ context.Context, c *Cluster, _ none, _ broker.Memory) (digest uint64, _ error) {
	type shardStamp struct {
		shard string
		grant int64
		stamp broker.Stamp
	}
	c.eachServed(func(v *servedShard) {
		digest += maphash.Comparable(stampSeed, shardStamp{v.shard, v.grant, v.broker.Stamp()})
	})
	return digest, nil
})

var stampSeed = maphash.MakeSeed()

// Stamp returns a value that changes whenever the result of Survey would. It costs one call to each node, whatever the number of
// queues. After a survey that some node did not answer, it returns a random value without calling any node.
func (c *Cluster) Stamp() broker.Stamp {
	if !c.surveys.incomplete.Load() {
		digest, answers := maphash.Comparable(stampSeed, c.dir.Revision()), askAll(c.running, c, stampOp, none{})
		for _, answer := range answers {
			digest += answer
		}
		if len(answers) == len(c.dir.Members()) {
			return broker.Stamp{Commits: digest}
		}
	}
	return broker.Stamp{Commits: rand.Uint64()}
}

// Survey returns the figures of every queue of the cluster, summed over its partitions.
func (c *Cluster) Survey() (survey broker.Survey) {
	fresh, reported := map[message.QueueID]broker.Reading{}, map[string]bool{}
	answers := askAll(c.running, c, surveyOp, none{})
	c.surveys.incomplete.Store(len(answers) != len(c.dir.Members()))
	for _, shards := range answers {
		for shard, readings := range shards {
			reported[shard] = true
			for _, r := range readings {
				fresh[r.Ref.ID] = r
			}
		}
	}
	c.surveys.mu.Lock()
	defer c.surveys.mu.Unlock()
	before := c.surveys.parts
	c.surveys.parts = map[message.QueueID]broker.Reading{}
	for _, record := range c.dir.AllQueues() {
		whole := broker.NewReading(record.Ref(), &record.Settings)
		for _, part := range record.Parts {
			whole.Stale = whole.Stale || !reported[part.Shard]
			last, known := before[part.ID]
			if now, heard := fresh[part.ID]; heard {
				last, known = c.surveys.advance(last, now, known || record.CreatedAt >= c.surveys.since), true
			}
			if known {
				c.surveys.parts[part.ID] = last
				whole.Add(last)
			}
		}
		survey.Queues = append(survey.Queues, whole)
	}
	slices.SortFunc(survey.Queues, func(a, b broker.Reading) int {
		return cmp.Or(cmp.Compare(a.Ref.Tenant, b.Ref.Tenant), cmp.Compare(a.Ref.Name, b.Ref.Name))
	})
	survey.Tenants = maps.Clone(c.surveys.tenantFlows)
	return survey
}

// advance adds to a partition's flow what its lifetime counters have gained. Those survive a handover, while the broker's own
// counters start again. They can fall if an owner died before its last changes were durable, and a fall is ignored.
func (c *surveyState) advance(last, now broker.Reading, counting bool) broker.Reading {
	now.Lifetime = now.Lifetime.AtLeast(last.Lifetime)
	if now.Flow = last.Flow; counting {
		added := now.Lifetime.Since(last.Lifetime)
		now.Flow, c.tenantFlows[now.Ref.Tenant] = now.Flow.Plus(added), c.tenantFlows[now.Ref.Tenant].Plus(now.TenantShare(added))
	}
	return now
}

var bytesOp = newNodeOp("tenant-bytes", func(_ context.Context, c *Cluster, tenants []string, _ broker.Memory) (map[string]int64, error) {
	bytes := map[string]int64{}
	c.eachServed(func(v *servedShard) {
		for _, tenant := range tenants {
			bytes[tenant] += v.broker.Usage(tenant).Bytes
		}
	})
	return bytes, nil
})

// Usages sums each tenant's queues, in one round of calls. The bytes leave out shards that nobody serves at the moment.
func (c *Cluster) Usages(tenants ...string) []broker.Usage {
	usages, answers := make([]broker.Usage, len(tenants)), askAll(c.running, c, bytesOp, tenants)
	for i, tenant := range tenants {
		usages[i].Queues = c.dir.QueueCount(tenant)
		for _, bytes := range answers {
			usages[i].Bytes += bytes[tenant]
		}
	}
	return usages
}

// Activity sums the activity of the movers of this node's shards.
func (c *Cluster) Activity() (all mover.Activity) {
	c.eachServed(func(v *servedShard) { all.Add(v.mover.Activity()) })
	return all
}

var segmentsOp = newShardOp("segments", repeatable, func(ctx context.Context, v shardCall, _ none) (segments []index.Range, err error) {
	err = v.mover.Segments(ctx, v.queue.Ref(), func(r index.Range) error {
		segments = append(segments, r)
		return nil
	})
	return segments, err
})

// Segments visits the archive files of every partition of a queue.
func (c *Cluster) Segments(ctx context.Context, ref message.QueueRef, visit func(index.Range) error) error {
	record := c.record(ref)
	if record == nil {
		return nil
	}
	lists, err := callPartitions(ctx, handle{c, record}, segmentsOp, none{})
	for _, segment := range slices.Concat(lists...) {
		err = cmp.Or(err, visit(segment))
	}
	return err
}
