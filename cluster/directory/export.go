package directory

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/tierq/tierq/hot/redisgroup"
	"github.com/tierq/tierq/internal/stored"
)

// Records are records as etcd stores them, by their keys below the cluster's prefix.
type Records map[string][]byte

// isDurable reports whether the record outlasts the running nodes.
func (e entry) isDurable() bool {
	kind, _ := e.split()
	return !slices.Contains([]string{versionKey, memberKey, ownerKey, suspectKey}, kind)
}

// Export returns the durable records at one revision, in the form that Options.Seed takes.
func (d *Directory) Export(ctx context.Context) (_ Records, revision int64, err error) {
	records := Records{}
	revision, err = d.scan(ctx, func(kv *mvccpb.KeyValue) error {
		if e := (entry{key: strings.TrimPrefix(string(kv.Key), d.prefix)}); e.isDurable() && kv.Lease == 0 {
			records[e.key] = kv.Value
		}
		return nil
	})
	return records, revision, err
}

// DurableRevision is no older than the last change to the result of Export. The channel is closed when it may have risen.
func (v *View) DurableRevision() (int64, <-chan struct{}) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.durableVersion, v.changed
}

// ResetRosters makes every Redis group choose the server with the most recent data as its primary.
func (r Records) ResetRosters() error {
	return editRecords(r, groupKey, func(roster *redisgroup.Roster) { *roster = roster.Reset() })
}

// editRecords rewrites each record of a kind that is never sealed.
func editRecords[T any](r Records, kind string, edit func(*T)) error {
	for key, value := range r {
		if !strings.HasPrefix(key, kind) {
			continue
		}
		record, err := stored.Decode[T](value)
		if err != nil {
			return fmt.Errorf("key %s: %w", key, err)
		}
		edit(&record)
		r[key] = stored.Encode(record)
	}
	return nil
}
