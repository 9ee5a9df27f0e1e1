package hot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// A release is a major and a minor version of Redis.
type release [2]int

var (
	oldestSingle     = release{7, 0} // has script flags
	oldestReplicated = release{7, 2} // has WAITAOF
)

// UnsafeError refuses a Redis that could lose confirmed writes.
type UnsafeError struct{ Reason string }

func (e *UnsafeError) Error() string { return "this Redis could lose confirmed messages: " + e.Reason }

var requiredSettings = []struct{ name, value string }{
	{"appendonly", "yes"},
	{"appendfsync", "always"},
	{"no-appendfsync-on-rewrite", "no"},
	{"maxmemory-policy", "noeviction"},
}

// checkServer runs on every new connection, since a Redis that restarts may come
// back with other settings.
func checkServer(ctx context.Context, conn *redis.Conn) error {
	info := conn.InfoMap(ctx)
	if err := info.Err(); err != nil {
		return unreadable("INFO", err)
	}
	if info.Item("Replication", "role") != "master" {
		return &UnsafeError{Reason: "it is a replica (replicaof is set); give the address of the primary"}
	}
	return checkSettings(ctx, conn, info, oldestSingle)
}

func checkSettings(ctx context.Context, conn redis.Cmdable, info *redis.InfoCmd, oldest release) error {
	if err := checkKind(info, oldest); err != nil {
		return err
	}
	var faults []string
	for _, want := range requiredSettings {
		found, err := conn.ConfigGet(ctx, want.name).Result()
		if err != nil {
			return unreadable("CONFIG GET", err)
		}
		if got := found[want.name]; got != want.value {
			faults = append(faults, fmt.Sprintf("%s is %q and must be %q", want.name, got, want.value))
		}
	}
	if len(faults) > 0 {
		return &UnsafeError{Reason: strings.Join(faults, "; ")}
	}
	return nil
}

func checkKind(info *redis.InfoCmd, oldest release) error {
	version := info.Item("Server", "redis_version")
	var found release
	if _, err := fmt.Sscanf(version, "%d.%d", &found[0], &found[1]); err != nil || slices.Compare(found[:], oldest[:]) < 0 {
		return &UnsafeError{Reason: fmt.Sprintf("its version is %q and must be %d.%d or later", version, oldest[0], oldest[1])}
	}
	if info.Item("Cluster", "cluster_enabled") == "1" {
		return &UnsafeError{Reason: `cluster-enabled is "yes" and must be "no"`}
	}
	return nil
}

// unreadable tells a server that will not show its settings from one that could
// not be asked.
func unreadable(command string, err error) error {
	var refusal redis.Error
	if !errors.As(err, &refusal) || redis.IsAuthError(err) || redis.IsLoadingError(err) || redis.HasErrorPrefix(err, "BUSY") {
		return err
	}
	return &UnsafeError{Reason: fmt.Sprintf("its settings cannot be read; allow %s (%s)", command, refusal.Error())}
}
