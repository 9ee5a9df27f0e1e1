package directory

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

// stepBytes bounds one transaction of many records. etcd takes 1.5 MiB by default.
const stepBytes = 512 << 10

// ErrNoRecords means that etcd answers, but lacks the records of the wanted era.
var ErrNoRecords = errors.New("it has no record of the cluster")

// decodeIdentity refuses a newer format. No data gives the zero value.
func decodeIdentity(data []byte) (identity Identity, err error) {
	if len(data) > 0 {
		identity, err = stored.Decode[Identity](data)
	}
	if identity.Format > Format {
		err = fmt.Errorf("cluster format %d: %w", identity.Format, message.ErrNewerFormat)
	}
	return identity, err
}

// loadIdentity reads the cluster's identity, once that is of the wanted era.
func (d *Directory) loadIdentity(ctx context.Context, o Options) error {
	for isEmpty := false; ; isEmpty = true {
		data, err := d.get(ctx, identityKey)
		if err == nil {
			d.identity, err = decodeIdentity(data)
		}
		switch {
		case err != nil && isEmpty && ctx.Err() != nil:
			return fmt.Errorf("%w: %w", ErrNoRecords, context.Cause(ctx))
		case err != nil || data != nil && d.identity.Era >= o.Initial.Era:
			return err
		case data != nil && d.identity.Era == 0 && (d.identity.Format == 1 || o.Initial.Era == 1): // only an upgrade's era may replace it
			return fmt.Errorf(`it has a cluster of the first release, whose data is in %s: run "tierq cluster upgrade", or choose another cluster-name`,
				d.identity.Bucket)
		case o.Seed != nil:
			if err := d.found(ctx, o); err != nil {
				return fmt.Errorf("found the cluster: %w", err)
			}
		case !await.Pause(ctx, retryDelay, nil):
			return fmt.Errorf("%w: %w", ErrNoRecords, context.Cause(ctx))
		}
	}
}

// found replaces all records with the seed. The identity comes last, so no other node reads a part, and a crash leads to a repeat.
func (d *Directory) found(ctx context.Context, o Options) error {
	records, err := o.Seed(ctx)
	if err != nil {
		return err
	}
	identity := o.Initial
	identity.Secret = rand.Text() + rand.Text()
	if data := records[identityKey]; data != nil {
		if err := stored.DecodeInto(data, &identity); err != nil {
			return err
		}
	}
	identity.Format, identity.Era = Format, o.Initial.Era
	steps, size := [][]clientv3.Op{{clientv3.OpDelete(d.prefix, clientv3.WithPrefix())}, nil}, 0
	for key, value := range records {
		if last := len(steps) - 1; key != identityKey {
			steps[last] = append(steps[last], clientv3.OpPut(d.prefix+key, string(value)))
			if size += len(value); size >= stepBytes || len(steps[last]) == MaxChanges {
				steps, size = append(steps, nil), 0
			}
		}
	}
	// Each step holds only while there is no identity of this era, so one that etcd applies late undoes nothing.
	encoded := string(stored.Encode(identity))
	isFounded := clientv3.Compare(clientv3.Value(d.prefix+identityKey), "=", encoded)
	for _, step := range append(steps, []clientv3.Op{clientv3.OpPut(d.prefix+identityKey, encoded)}) {
		err := d.retry(ctx, dialTimeout, func(ctx context.Context) error {
			_, err := d.client.Txn(ctx).If(isFounded).Else(step...).Commit()
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
