package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/internal/stored"
)

// An addition is one record that an import adds to etcd.
type addition struct {
	value []byte
	// plan makes at most two edits. It returns an error if the cluster already has a conflicting record.
	plan func(change *directory.Change, records auth.Records) error
}

// additions lists the records to add. The shard's comes last, so that no queue is served before its dead-letter queue and its keys
// exist.
func (im *Importer) additions(a Attempt, s *Source) (all []addition) {
	for _, record := range s.catalog {
		record.Parts = []directory.Part{{ID: record.Parts[0].ID, Shard: a.Shard}}
		all = append(all, addition{stored.Encode(record), func(change *directory.Change, _ auth.Records) error {
			return im.addQueue(change, &record)
		}})
	}
	access := maps.Clone(s.access)
	if !im.config.Restoring {
		delete(access, auth.SeedsSuspendedRecord) // that record is about the single node's settings, not the cluster's
	}
	return append(append(all, im.accessAdditions(access, s.uses, im.config.Restoring)...), im.shardAddition(a))
}

// accessAdditions adds keys and tenants. With replace, they take the place of the cluster's own.
func (im *Importer) accessAdditions(access auth.Records, uses auth.Uses, replace bool) (all []addition) {
	if auth.FormatOf(access) > 1 {
		all = append(all, addition{stored.Encode(auth.Format), func(change *directory.Change, _ auth.Records) error {
			change.PutAccess(auth.FormatRecord, stored.Encode(auth.Format))
			return nil
		}})
	}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(access))) { // tenants before their keys
		all = append(all, addition{access[name], func(change *directory.Change, records auth.Records) error {
			theirs, taken := records[name]
			if !taken || replace {
				change.PutAccess(name, access[name])
			} else if id, isKey := auth.KeyID(name); isKey && !bytes.Equal(theirs, access[name]) {
				return fmt.Errorf("the cluster already has another key with the id %s", id)
			}
			return nil
		}})
	}
	for id, at := range uses {
		all = append(all, addition{stored.Encode(at), func(change *directory.Change, _ auth.Records) error {
			change.PutUse(id, max(at, im.dir.Uses()[id]))
			return nil
		}})
	}
	return all
}

func (im *Importer) shardAddition(a Attempt) addition {
	record := a.record()
	record.Started = true
	return addition{stored.Encode(record), func(change *directory.Change, _ auth.Records) error {
		if im.dir.Shard(a.Shard).Name != "" {
			return fmt.Errorf("the cluster already has shard %s, from a copy of this folder", a.Shard)
		}
		change.PutShard(record)
		return nil
	}}
}

func (im *Importer) addQueue(change *directory.Change, record *directory.Queue) error {
	part := record.Parts[0]
	if theirs := im.dir.Queue(record.Tenant, record.Name); theirs != nil && theirs.Parts[0].Shard != part.Shard {
		return fmt.Errorf("the cluster already has a %s named %s/%s", record.Ref().Kind(), record.Tenant, record.Ref().ShortName())
	}
	// Somebody may have deleted a queue that an interrupted import left. Its tombstone must not delete the new copy.
	if slices.Contains(im.dir.Tombstones(part.Shard), part) {
		change.DeleteTombstone(part)
	}
	change.PutQueue(record)
	return nil
}

func (im *Importer) plan(change *directory.Change, additions []addition) error {
	const shown = 10
	var conflicts []error
	records := im.dir.Access()
	for _, one := range additions {
		if err := one.plan(change, records); err != nil {
			conflicts = append(conflicts, err)
		}
	}
	if len(conflicts) > shown {
		conflicts = append(conflicts[:shown], fmt.Errorf("and %d more", len(conflicts)-shown))
	}
	return errors.Join(conflicts...)
}

// CheckNames refuses the queue names, key ids and account numbers that the cluster has already. It changes nothing.
func (im *Importer) CheckNames(ctx context.Context, a Attempt, s *Source) error {
	return im.edit(ctx, func(*directory.Change) error {
		merged := auth.Records{}
		maps.Copy(merged, s.access)
		maps.Copy(merged, im.dir.Access())
		return errors.Join(im.plan(new(directory.Change), im.additions(a, s)), im.checkTenants(a, s), auth.CheckAccounts(merged))
	})
}

// checkTenants refuses an import after which the keys of one side would reach the queues of the other. Two tenants with the same
// name may be different customers.
func (im *Importer) checkTenants(a Attempt, s *Source) error {
	if im.config.MergeTenants || im.config.Restoring {
		return nil
	}
	ourKeys, theirKeys := tenantsWithKeys(s.access, nil), tenantsWithKeys(im.dir.Access(), s.access)
	var merged []string
	for _, record := range s.catalog {
		if theirKeys[record.Tenant] {
			merged = append(merged, record.Tenant)
		}
	}
	for _, record := range im.dir.AllQueues() {
		if ourKeys[record.Tenant] && record.Parts[0].Shard != a.Shard {
			merged = append(merged, record.Tenant)
		}
	}
	if len(merged) == 0 {
		return nil
	}
	return fmt.Errorf("the cluster has a tenant named %s too, and one side's keys would reach the other's queues: "+
		"if they are the same tenant, add --merge-tenants", slices.Min(merged))
}

func tenantsWithKeys(records, except auth.Records) map[string]bool {
	tenants := map[string]bool{}
	for name, data := range records {
		if _, isKey := auth.KeyID(name); isKey && except[name] == nil {
			key, _ := stored.Decode[auth.SecretKey](data) // a damaged key admits nobody, so its tenant does not matter
			tenants[key.Key.Tenant] = true
		}
	}
	return tenants
}

// OtherQuotas lists the source's tenants that have different quotas in the cluster. An import keeps the cluster's quotas.
func (im *Importer) OtherQuotas(s *Source) (tenants []string) {
	for name, theirs := range im.dir.Access() {
		if tenant, is := strings.CutPrefix(name, auth.TenantRecord); is && s.access[name] != nil && !bytes.Equal(theirs, s.access[name]) {
			tenants = append(tenants, tenant)
		}
	}
	slices.Sort(tenants)
	return tenants
}

// Publish has the cluster serve a verified copy. A small store takes one transaction.
func (im *Importer) Publish(ctx context.Context, a Attempt, s *Source) error {
	return im.publish(ctx, im.additions(a, s))
}

func (im *Importer) publish(ctx context.Context, left []addition) error {
	const stepBytes = 512 << 10 // etcd takes 1.5 MiB by default
	total := 0
	for _, one := range left {
		total += len(one.value)
	}
	bar := im.config.Progress.Start("publishing", int64(total))
	for len(left) > 0 {
		n := 0
		for size := 0; n < min(len(left), directory.MaxChanges/2) && size < stepBytes; n++ {
			size += len(left[n].value)
		}
		if err := im.edit(ctx, func(change *directory.Change) error { return im.plan(change, left[:n]) }); err != nil {
			return err
		}
		for _, one := range left[:n] {
			_, _ = bar.Write(one.value)
		}
		left = left[n:]
	}
	return nil
}
