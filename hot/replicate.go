package hot

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	replicaTimeout = time.Second // how long one write waits for the replicas
	ackPoll        = time.Millisecond
)

var errNoReplica = &UnsafeError{Reason: "the primary has no replica that is in sync"}

// replication is a server's own account of its place in the group.
type replication struct {
	isPrimary bool
	history   string           // the replication id, which a restart or a promotion changes
	offset    int64            // how far that history has got
	acked     map[string]int64 // how far each online replica has got, by address
}

func askReplication(ctx context.Context, to redis.Cmdable) *redis.InfoCmd {
	return to.InfoMap(ctx, "replication")
}

func replicationOf(info *redis.InfoCmd) replication {
	section := info.Val()["Replication"]
	r := replication{isPrimary: section["role"] == "master", history: section["master_replid"], acked: map[string]int64{}}
	r.offset, _ = strconv.ParseInt(section["master_repl_offset"], 10, 64) // every version has it
	for i := range len(section) {
		fields := map[string]string{}
		line, listed := section["slave"+strconv.Itoa(i)]
		if !listed {
			break
		}
		for field := range strings.SplitSeq(line, ",") {
			name, value, _ := strings.Cut(field, "=")
			fields[name] = value
		}
		if offset, err := strconv.ParseInt(fields["offset"], 10, 64); err == nil && fields["state"] == "online" {
			r.acked[net.JoinHostPort(fields["ip"], fields["port"])] = offset
		}
	}
	return r
}

// A view is a primary that the roster trusts, or else the reason why there is none.
type view struct {
	refusal error

	address  string
	client   *redis.Client
	history  string
	roster   roster
	replicas []string // the rest of the roster
}

// verify checks that a reply came from the very primary that was trusted.
func (v *view) verify(r replication, stamp int64) error {
	switch {
	case !r.isPrimary || r.history != v.history:
		return fmt.Errorf("the primary at %s has restarted or been deposed", v.address)
	case stamp < v.roster.Floor:
		return errEmptied(v.address)
	}
	return nil
}

func errEmptied(address string) error {
	return &UnsafeError{Reason: fmt.Sprintf("the primary at %s was flushed, or restarted from an empty or old disk", address)}
}

func (v *view) read(ctx context.Context, queue func(redis.Pipeliner)) error {
	if v.refusal != nil {
		return v.refusal
	}
	pipe := v.client.Pipeline()
	queue(pipe)
	stamp, info := pipe.Get(ctx, v.roster.stampKey()), askReplication(ctx, pipe)
	if err := failure(pipe.Exec(ctx)); err != nil {
		return err
	}
	seen, _ := stamp.Int64() // absent is 0
	return v.verify(replicationOf(info), seen)
}

// write follows the caller's commands with a write of its own, so that a script that
// refuses is believed only when the whole roster has what it saw.
func (v *view) write(ctx context.Context, queue func(redis.Pipeliner) *redis.Cmd) (any, error) {
	if v.refusal != nil {
		return nil, v.refusal
	}
	if len(v.replicas) == 0 {
		return nil, errNoReplica
	}
	pipe := v.client.Pipeline()
	reply := queue(pipe)
	stamp := pipe.Eval(ctx, stampSource, []string{v.roster.stampKey()}, v.roster.Floor, v.roster.Generation)
	written := askReplication(ctx, pipe)
	// A replica answers the first request for its offsets before it has counted its sync,
	// and then stays quiet for up to a second. WAIT uses up that answer.
	pipe.Do(ctx, "WAIT", len(v.replicas), replicaTimeout.Milliseconds()/2)
	synced := pipe.Do(ctx, "WAITAOF", 1, len(v.replicas), replicaTimeout.Milliseconds()/2)
	after := askReplication(ctx, pipe)
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	seen, stampErr := stamp.Int64()
	counts, countErr := synced.Int64Slice()
	now := replicationOf(after)
	if err := errors.Join(stampErr, countErr, v.verify(now, seen)); err != nil {
		return nil, err
	}
	switch {
	case seen != v.roster.Generation: // a newer roster may name more servers
		return nil, errRosterMoved
	case len(counts) != 2 || counts[0] < 1 || counts[1] < int64(len(v.replicas)):
		return nil, fmt.Errorf("not every replica of %s synced the write in time; it needs %s", v.address, strings.Join(v.replicas, ", "))
	}
	if err := v.awaitByName(ctx, now, replicationOf(written).offset); err != nil {
		return nil, err
	}
	return reply.Val(), nil
}

// awaitByName makes sure that it was the roster's replicas that WAITAOF counted. With
// appendfsync always, a replica's acknowledgement leaves it only after its sync.
// This polls only when a replica outside the roster was quicker than one inside.
func (v *view) awaitByName(ctx context.Context, now replication, offset int64) error {
	deadline := time.Now().Add(replicaTimeout)
	for _, replica := range v.replicas {
		for now.acked[replica] < offset {
			if time.Now().After(deadline) {
				return fmt.Errorf("the replica at %s did not sync the write in time", replica)
			}
			time.Sleep(ackPoll)
			info := askReplication(ctx, v.client)
			if err := info.Err(); err != nil {
				return err
			}
			now = replicationOf(info)
			if err := v.verify(now, v.roster.Floor); err != nil {
				return err
			}
		}
	}
	return nil
}

// vouch has every server of the roster sync its generation, and so everything before.
func (v *view) vouch(ctx context.Context) error {
	_, err := v.write(ctx, func(pipe redis.Pipeliner) *redis.Cmd { return pipe.Do(ctx, "PING") })
	return err
}
