package driver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"unsafe"

	"github.com/redis/go-redis/v9"

	"github.com/tierq/tierq/bench/process"
)

const (
	redisField  = "b"
	redisRemedy = "run scripts/setup bench"
	// redisBufferBytes lets a batch cross the socket in one call, and so share one fsync.
	redisBufferBytes = 256 << 10
)

// redisStreams is a stream with one consumer group, synced before every reply.
type redisStreams struct {
	program string
	port    port
}

func newRedisStreams(p Programs) (Driver, error) {
	program, err := locate(p.Redis, redisRemedy)
	return &redisStreams{program: program}, err
}

var redisVersion = regexp.MustCompile(`(\w+) server v=(\S+)`)

// RedisVersion returns the name and the version of the Redis program, such as "Redis 8.8.0".
func (p Programs) RedisVersion(ctx context.Context) (string, error) {
	out, err := exec.CommandContext(ctx, p.Redis, "--version").Output()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, redisRemedy)
	}
	found := redisVersion.FindSubmatch(out)
	if found == nil {
		return "", fmt.Errorf("%s names no version of Redis: %q", p.Redis, out)
	}
	return fmt.Sprintf("%s %s", found[1], found[2]), nil
}

func (d *redisStreams) Start(ctx context.Context, group *process.Group, dir string) error {
	if err := pickPorts(&d.port); err != nil {
		return err
	}
	client := d.connect()
	defer client.Close()
	server := command(dir, d.program, "--bind", "127.0.0.1", "--port", d.port.String(),
		"--appendonly", "yes", "--appendfsync", "always", "--save", "")
	return group.Start(ctx, server, func() error {
		// The client would log a refused connection and pause, which would count as restart time.
		if err := d.port.listening(); err != nil {
			return err
		}
		err := client.XGroupCreateMkStream(ctx, queueName, queueName, "0").Err()
		if redis.HasErrorPrefix(err, "BUSYGROUP") {
			return nil
		}
		return err
	})
}

func (d *redisStreams) connect() *redis.Client {
	return redis.NewClient(&redis.Options{
		Addr: d.port.address(), PoolSize: 1, MaxRetries: -1, ReadTimeout: callTimeout,
		ReadBufferSize: redisBufferBytes, WriteBufferSize: redisBufferBytes,
	})
}

func (d *redisStreams) Depth(ctx context.Context) (int64, error) {
	client := d.connect()
	defer client.Close()
	return client.XLen(ctx, queueName).Result()
}

func (d *redisStreams) Producer(ctx context.Context) (Producer, error) {
	client := d.connect()
	return redisProducer{client}, client.Ping(ctx).Err()
}

func (d *redisStreams) Consumer(ctx context.Context, batch int) (Consumer, error) {
	return d.consumerOf(ctx, queueName, batch)
}

func (d *redisStreams) consumerOf(ctx context.Context, group string, batch int) (Consumer, error) {
	client := d.connect()
	read := redis.XReadGroupArgs{
		Group: group, Consumer: rand.Text(), Streams: []string{queueName, ">"}, Count: int64(batch), Block: pollWait,
	}
	return &redisConsumer{Client: client, read: read}, client.Ping(ctx).Err()
}

type redisProducer struct{ *redis.Client }

func (p redisProducer) Send(ctx context.Context, bodies [][]byte) error {
	pipeline := p.Pipeline()
	for _, body := range bodies {
		pipeline.XAdd(ctx, &redis.XAddArgs{Stream: queueName, Values: []any{redisField, body}})
	}
	_, err := pipeline.Exec(ctx)
	return err
}

// redisConsumer settles a batch in one round trip. If Ack has not been called, that trip also reads the next batch.
type redisConsumer struct {
	*redis.Client
	read redis.XReadGroupArgs
	held []string
}

func (c *redisConsumer) Receive(ctx context.Context, visit func([]byte)) error {
	pipeline := c.settling(ctx)
	read := pipeline.XReadGroup(ctx, &c.read)
	if _, err := pipeline.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
		return err
	}
	for _, stream := range read.Val() {
		for _, m := range stream.Messages {
			body, ok := m.Values[redisField].(string)
			if !ok {
				return fmt.Errorf("entry %s has no body", m.ID)
			}
			visit(unsafe.Slice(unsafe.StringData(body), len(body))) // no other driver pays for a copy here
			c.held = append(c.held, m.ID)
		}
	}
	return nil
}

func (c *redisConsumer) Ack(ctx context.Context) error {
	_, err := c.settling(ctx).Exec(ctx)
	return err
}

// settling starts a pipeline that acknowledges the held entries. The queue's own group deletes them too, as a queue must.
func (c *redisConsumer) settling(ctx context.Context) redis.Pipeliner {
	pipeline := c.Pipeline()
	if len(c.held) > 0 {
		pipeline.XAck(ctx, queueName, c.read.Group, c.held...)
		if c.read.Group == queueName {
			pipeline.XDel(ctx, queueName, c.held...)
		}
		c.held = nil
	}
	return pipeline
}
