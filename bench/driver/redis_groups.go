package driver

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// trimEvery is seldom enough that trimming costs little, and often enough that Redis does not rewrite finished entries.
const trimEvery = time.Second

// redisGroup is one of several consumer groups of a stream. Its consumers only acknowledge, and producers trim the stream.
type redisGroup struct {
	*redisStreams
	name     string
	nextTrim atomic.Int64 // in Unix nanoseconds
}

// Subscribe removes the queue's own group, which nobody reads and which would stop the trimming.
func (d *redisStreams) Subscribe(ctx context.Context, name string) (Driver, error) {
	client := d.connect()
	defer client.Close()
	err := cmp.Or(client.XGroupDestroy(ctx, queueName, queueName).Err(), client.XGroupCreate(ctx, queueName, name, "$").Err())
	return &redisGroup{redisStreams: d, name: name}, err
}

func (g *redisGroup) Depth(ctx context.Context) (int64, error) {
	client := g.connect()
	defer client.Close()
	groups, err := client.XInfoGroups(ctx, queueName).Result()
	for _, group := range groups {
		if group.Name == g.name {
			return group.Pending + max(0, group.Lag), nil
		}
	}
	return 0, cmp.Or(err, fmt.Errorf("group %s is missing", g.name))
}

func (g *redisGroup) Consumer(ctx context.Context, batch int) (Consumer, error) {
	return g.consumerOf(ctx, g.name, batch)
}

func (g *redisGroup) Producer(ctx context.Context) (Producer, error) {
	client := g.connect()
	return trimmingProducer{redisProducer{client}, &g.nextTrim}, client.Ping(ctx).Err()
}

type trimmingProducer struct {
	redisProducer
	nextTrim *atomic.Int64
}

func (p trimmingProducer) Send(ctx context.Context, bodies [][]byte) error {
	if err := p.redisProducer.Send(ctx, bodies); err != nil {
		return err
	}
	now := time.Now()
	if due := p.nextTrim.Load(); now.UnixNano() < due || !p.nextTrim.CompareAndSwap(due, now.Add(trimEvery).UnixNano()) {
		return nil
	}
	groups, err := p.XInfoGroups(ctx, queueName).Result()
	if err != nil {
		return err
	}
	slowest := slices.MinFunc(groups, func(a, b redis.XInfoGroup) int { return cmp.Compare(a.EntriesRead, b.EntriesRead) })
	return p.Do(ctx, "XTRIM", queueName, "MINID", "~", slowest.LastDeliveredID, "LIMIT", 0, "ACKED").Err()
}
