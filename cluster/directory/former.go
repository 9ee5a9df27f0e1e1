package directory

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tierq/tierq/internal/stored"
)

const (
	// formerRosterKey is followed by the name of a Redis group of the first release.
	formerRosterKey = "roster/"
	// fenceKey holds what is no pin. An old node that was only cut off cannot follow etcd past it, and so never joins again.
	fenceKey = pinKey + "~upgraded"
)

// Former is a connection to a cluster of the first release, and what its etcd held when that was made.
type Former struct {
	Identity Identity
	Members  []string // the nodes that hold a lease
	Shards   []Shard
	Rosters  map[string][]byte // by group
	Records  Records           // for Options.Seed, once PutShard has added the shards
	Revision int64

	d *Directory
}

// OpenFormer reads a cluster of the first release, whether or not that is fenced.
func OpenFormer(ctx context.Context, o Options) (*Former, error) {
	d, err := newDirectory(o)
	if err != nil {
		return nil, err
	}
	f := &Former{Rosters: map[string][]byte{}, Records: Records{}, d: d}
	identity, err := d.get(ctx, identityKey) // it also finds a member of etcd that answers
	if err == nil && identity == nil {
		err = fmt.Errorf("it has no cluster named %q: set cluster-name and cluster-etcd as the old nodes had them", o.Cluster)
	}
	if err == nil {
		err = stored.DecodeInto(identity, &f.Identity)
	}
	if err == nil && f.Identity.Era != 0 {
		err = errors.New("its cluster is not of the first release")
	}
	if err == nil {
		f.Revision, err = d.scan(ctx, func(kv *mvccpb.KeyValue) error {
			return f.add(entry{key: strings.TrimPrefix(string(kv.Key), d.prefix), value: kv.Value})
		})
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Close drops the connection.
func (f *Former) Close() error { return f.d.client.Close() }

// Fence keeps every old node from starting or joining. It fails if one has joined since the records were read.
func (f *Former) Fence(ctx context.Context) error {
	return f.setFormat(ctx, Format, clientv3.OpPut(f.d.prefix+fenceKey, string(stored.Encode("upgraded"))))
}

// Unfence lets the old nodes start again.
func (f *Former) Unfence(ctx context.Context) error {
	return f.setFormat(ctx, 1, clientv3.OpDelete(f.d.prefix+fenceKey))
}

// setFormat writes the version after the fence, so that an old node never learns the version that it would need for a change.
func (f *Former) setFormat(ctx context.Context, format int, fence clientv3.Op) error {
	identity, prefix := f.Identity, f.d.prefix
	identity.Format = format
	return f.d.attempt(ctx, pageTimeout, func(ctx context.Context) error {
		reply, err := f.d.client.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(prefix).WithPrefix(), "<", f.Revision+1)).
			Then(fence, clientv3.OpPut(prefix+identityKey, string(stored.Encode(identity))), clientv3.OpPut(prefix+versionKey, "")).Commit()
		if err == nil && !reply.Succeeded {
			return errors.New("an old node has run meanwhile: keep them all stopped, and run this again")
		}
		return err
	})
}

func (f *Former) add(e entry) error {
	switch kind, name := e.split(); kind {
	case versionKey, ownerKey:
	case memberKey:
		f.Members = append(f.Members, name)
	case formerRosterKey:
		f.Rosters[name] = e.value
	case shardKey:
		shard, err := stored.Decode[Shard](e.value)
		f.Shards = append(f.Shards, shard)
		return err
	default:
		if e.key != fenceKey {
			f.Records[e.key] = e.value
		}
	}
	return nil
}

// PutShard adds a shard's record, as the upgraded cluster is to have it.
func (f *Former) PutShard(s Shard) { f.Records[shardKey+s.Name] = stored.Encode(s) }
