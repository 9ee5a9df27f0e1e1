package directory

import (
	"context"
	"errors"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/seal"
)

const pageSize, pageTimeout = 5000, 10 * time.Second

// load replaces the view with all of the cluster's records.
func (d *Directory) load(ctx context.Context) error {
	fresh := newState(d.identity.Era)
	revision, err := d.scan(ctx, func(kv *mvccpb.KeyValue) error {
		e, err := d.entryOf(ctx, kv)
		if err != nil {
			return err
		}
		return fresh.put(e)
	})
	if err == nil {
		d.replace(fresh, revision)
	}
	return err
}

// scan visits all of the cluster's records, which it reads in pages at one revision.
func (d *Directory) scan(ctx context.Context, visit func(*mvccpb.KeyValue) error) (revision int64, err error) {
	for from, more := d.prefix, true; more; {
		var page *clientv3.GetResponse
		err := d.attempt(ctx, pageTimeout, func(ctx context.Context) (err error) {
			page, err = d.client.Get(ctx, from,
				clientv3.WithRange(clientv3.GetPrefixRangeEnd(d.prefix)), clientv3.WithLimit(pageSize), clientv3.WithRev(revision))
			return err
		})
		if err != nil {
			return 0, err
		}
		if revision == 0 {
			revision = page.Header.Revision
		}
		for _, kv := range page.Kvs {
			if err := visit(kv); err != nil {
				return 0, err
			}
			from = string(kv.Key) + "\x00"
		}
		more = page.More
	}
	return revision, nil
}

// entryOf decrypts a record. It also follows the keyring, so that this node has every data key that is as old as its view.
func (d *Directory) entryOf(ctx context.Context, kv *mvccpb.KeyValue) (e entry, err error) {
	e = entry{key: strings.TrimPrefix(string(kv.Key), d.prefix), isSealed: seal.IsSealed(kv.Value), revision: kv.ModRevision, lease: kv.Lease}
	if e.key == keyringKey {
		return e, d.keys.Reload(ctx)
	}
	e.value, err = d.keys.Reveal(kv.Value)
	return e, err
}

func (d *Directory) keepWatching(ctx context.Context) {
	for ctx.Err() == nil {
		err := d.watch(ctx)
		if errors.Is(err, rpctypes.ErrCompacted) {
			err = d.load(ctx)
		}
		if err != nil && ctx.Err() == nil {
			d.log.Debug("watching etcd again", "error", err)
			await.Pause(ctx, retryDelay, nil)
		}
	}
}

func (d *Directory) watch(ctx context.Context) error {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	d.mu.Lock()
	d.endWatch = cancel
	d.mu.Unlock()
	watcher := clientv3.NewWatcher(d.client) // its own stream, on the member now in use
	defer watcher.Close()
	for reply := range watcher.Watch(ctx, d.prefix, clientv3.WithPrefix(), clientv3.WithRev(d.Revision()+1)) {
		if err := reply.Err(); err != nil {
			return err
		}
		entries := make([]entry, len(reply.Events))
		for i, event := range reply.Events {
			var err error
			if entries[i], err = d.entryOf(ctx, event.Kv); err != nil {
				d.log.Error("this node cannot open the cluster's keyring, and serves nothing until it can", "error", err)
				await.Pause(ctx, time.Second, nil)
				return err
			}
			entries[i].deleted = event.Type == mvccpb.DELETE
		}
		if err := d.apply(entries); err != nil {
			d.log.Error("this node cannot read the cluster's records in etcd, so it stops serving", "error", err)
			await.Pause(ctx, time.Minute, nil)
			return err
		}
	}
	return ctx.Err()
}

// Sync returns once the view has every change that was made before the call.
func (d *Directory) Sync(ctx context.Context) error { return d.retry(ctx, attemptTimeout, d.syncOnce) }

// syncOnce waits for the view to reach the current version. It also compares the number of members, because a lease that ends
// removes a member without writing the version key.
func (d *Directory) syncOnce(ctx context.Context) error {
	reply, err := d.client.Txn(ctx).Then(
		clientv3.OpGet(d.prefix+versionKey),
		clientv3.OpGet(d.prefix+memberKey, clientv3.WithPrefix(), clientv3.WithCountOnly()),
	).Commit()
	if err != nil {
		return err
	}
	var version int64
	for _, kv := range reply.Responses[0].GetResponseRange().Kvs {
		version = kv.ModRevision
	}
	members := int(reply.Responses[1].GetResponseRange().Count)
	return d.await(ctx, func() bool {
		return d.revision >= reply.Header.Revision || d.revision >= version && len(d.members) <= members
	})
}

// AwaitRevision returns once the view has reached a revision that Update returned, on this node or another.
func (d *Directory) AwaitRevision(ctx context.Context, revision int64) error {
	return d.await(ctx, func() bool { return d.revision >= revision })
}
