package redisconn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// A Version is the major and the minor version of a Redis.
type Version [2]int

func (v Version) String() string { return fmt.Sprintf("%d.%d", v[0], v[1]) }

// Admits reports whether a version, as Redis writes it, is v or later.
func (v Version) Admits(version string) bool {
	var found Version
	_, err := fmt.Sscanf(version, "%d.%d", &found[0], &found[1])
	return err == nil && slices.Compare(found[:], v[:]) >= 0
}

// The oldest versions that tierq can use, as a single server and in a replicated group.
var (
	OldestSingle     = Version{7, 0} // has script flags
	OldestReplicated = Version{7, 2} // has WAITAOF
)

// UnsafeError says why a Redis could lose confirmed writes, and is therefore refused.
type UnsafeError struct{ Reason string }

func (e *UnsafeError) Error() string { return "this Redis could lose confirmed messages: " + e.Reason }

var requiredSettings = []struct{ name, value string }{
	{"appendonly", "yes"},
	{"appendfsync", "always"},
	{"no-appendfsync-on-rewrite", "no"},
	{"maxmemory-policy", "noeviction"},
}

// CheckPrimary checks that a single Redis is a primary with safe settings. It runs on every new connection, since a Redis that
// restarts may come back with other settings.
func CheckPrimary(ctx context.Context, conn *redis.Conn) error {
	info := conn.InfoMap(ctx)
	if err := info.Err(); err != nil {
		return ExplainRefusal("INFO", err)
	}
	if info.Item("Replication", "role") != "master" {
		return &UnsafeError{Reason: "it is a replica (replicaof is set); give the address of the primary"}
	}
	return CheckSettings(ctx, conn, info, OldestSingle)
}

// CheckSettings returns an *UnsafeError if the server is too old, is in cluster mode, or does not make every write durable. info
// must have the sections "server" and "cluster".
func CheckSettings(ctx context.Context, conn redis.Cmdable, info *redis.InfoCmd, oldest Version) error {
	if err := checkKind(info, oldest); err != nil {
		return err
	}
	var problems []string
	for _, want := range requiredSettings {
		found, err := conn.ConfigGet(ctx, want.name).Result()
		if err != nil {
			return ExplainRefusal("CONFIG GET", err)
		}
		if got := found[want.name]; got != want.value {
			problems = append(problems, fmt.Sprintf("%s is %q and must be %q", want.name, got, want.value))
		}
	}
	if len(problems) > 0 {
		return &UnsafeError{Reason: strings.Join(problems, "; ")}
	}
	return nil
}

func checkKind(info *redis.InfoCmd, oldest Version) error {
	version := info.Item("Server", "redis_version")
	if !oldest.Admits(version) {
		return &UnsafeError{Reason: fmt.Sprintf("its version is %q and must be %s or later", version, oldest)}
	}
	if info.Item("Cluster", "cluster_enabled") == "1" {
		return &UnsafeError{Reason: `cluster-enabled is "yes" and must be "no"`}
	}
	return nil
}

// ExplainRefusal turns err into an *UnsafeError if the server refused a command that shows its settings. It returns a temporary
// failure, or a failure to log in, as it is.
func ExplainRefusal(command string, err error) error {
	var refusal redis.Error
	if !errors.As(err, &refusal) || redis.IsAuthError(err) || redis.IsLoadingError(err) || redis.HasErrorPrefix(err, "BUSY") {
		return err
	}
	return &UnsafeError{Reason: fmt.Sprintf("its settings cannot be read; allow %s (%s)", command, refusal.Error())}
}
