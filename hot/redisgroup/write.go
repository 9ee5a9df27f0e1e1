package redisgroup

import (
	"context"
	_ "embed"
	"errors"
	"maps"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tierq/tierq/hot/redisconn"
)

const (
	replicaTimeout = time.Second // how long one write waits for the replicas
	ackPoll        = time.Millisecond
)

//go:embed stamp.lua
var stampSource string

var (
	errDeposed = errors.New("it is a replica")
	errEmptied = &redisconn.UnsafeError{Reason: "the primary has been flushed"}
)

// A primary is the run of Redis that a roster names.
type primary struct {
	Roster
	client  *redis.Client // it connects to no other run
	servers *servers
}

// verify checks that a reply came from a server that still leads, and has not lost its data.
func (p primary) verify(r replication, generation int64) error {
	switch {
	case !r.isPrimary:
		return errDeposed
	case generation < p.Floor:
		return errEmptied
	}
	return nil
}

// read sends commands, and checks in the same round trip that the server may answer them.
func (p primary) read(ctx context.Context, queue func(redis.Pipeliner)) error {
	pipe := p.client.Pipeline()
	queue(pipe)
	stamp, info := pipe.HGet(ctx, p.stampKey(), "generation"), pipe.InfoMap(ctx, "replication")
	if err := redisconn.FirstError(pipe.Exec(ctx)); err != nil {
		return err
	}
	generation, _ := stamp.Int64() // absent is 0
	return p.verify(replicationOf(info), generation)
}

// A lagError means that the primary works, but that a replica has not fsynced a write.
type lagError struct{ replicas []string }

func (e lagError) Error() string {
	return "a write was not synced in time by the Redis of " + strings.Join(e.replicas, " or ")
}

// write sends the caller's commands and then writes the stamp. So even if the caller's script refuses and writes nothing, its reply
// is believed only once the whole roster has the data that the script saw.
func (p primary) write(ctx context.Context, queue func(redis.Pipeliner) *redis.Cmd) (*redis.Cmd, error) {
	replicas, pipe := p.replicas(), p.client.Pipeline()
	reply := queue(pipe)
	stamp := pipe.Eval(ctx, stampSource, []string{p.stampKey()}, p.Floor, p.Generation)
	written := pipe.InfoMap(ctx, "replication")
	// A replica answers the first request for its offsets before it has counted its fsync, and then stays quiet for up to a second.
	// WAIT consumes that first answer, so that WAITAOF gets a fresh one.
	pipe.Do(ctx, "WAIT", len(replicas), replicaTimeout.Milliseconds()/2)
	synced := pipe.Do(ctx, "WAITAOF", 1, len(replicas), replicaTimeout.Milliseconds()/2)
	after := pipe.InfoMap(ctx, "replication")
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	generation, stampErr := stamp.Int64()
	counts, countErr := synced.Int64Slice()
	before, now := replicationOf(written), replicationOf(after)
	if err := errors.Join(stampErr, countErr, p.verify(now, generation)); err != nil {
		return nil, err
	}
	switch {
	case generation != p.Generation: // a newer roster may name more servers
		return nil, ErrRosterChanged
	case len(counts) != 2 || counts[0] < 1 || counts[1] < int64(len(replicas)):
		return nil, lagError{p.Awaited()}
	}
	return reply, p.checkReplicas(ctx, before, now, int(counts[1]))
}

// checkReplicas makes sure that the replicas which have fsynced a write include the roster's, since WAITAOF only counts them.
// With appendfsync always a replica acknowledges only after its fsync, unless it has yet to rewrite its log after a full sync.
// There is nothing to wait for or to ask unless a replica outside the roster is connected.
func (p primary) checkReplicas(ctx context.Context, before, now replication, synced int) error {
	connected := maps.Clone(before.acked)
	maps.Copy(connected, now.acked)
	deadline := time.Now().Add(replicaTimeout)
	for _, replica := range p.replicas() {
		for now.acked[replica] < before.offset {
			if time.Now().After(deadline) {
				return lagError{[]string{replica}}
			}
			time.Sleep(ackPoll)
			info := p.client.InfoMap(ctx, "replication")
			if now = replicationOf(info); info.Err() != nil || !now.isPrimary {
				return errors.Join(info.Err(), errDeposed)
			}
		}
		if synced < len(connected) {
			if found, err := p.servers.inspect(ctx, replica, p.Roster); err != nil || found.rewriting {
				return lagError{[]string{replica}}
			}
		}
	}
	return nil
}

// ping is the command of a write that only writes the stamp. A server that has fsynced the stamp has also fsynced all earlier writes.
func ping(pipe redis.Pipeliner) *redis.Cmd { return pipe.Do(context.Background(), "PING") }
