package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/api/native"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/internal/health"
	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/queue"
)

// keyringsFolder is the folder of the bucket that has a copy of the keyring, so that a master key and the bucket are enough to read
// the archive.
const keyringsFolder = "keyrings"

// openKeyring reads the keyring of a single node's data folder. It changes nothing.
func (c Config) openKeyring(ctx context.Context) (*seal.Keyring, error) {
	return seal.Open(ctx, seal.Folder(c.DataDir), c.MasterKeys)
}

// Encryption is the keyring as the API sees it.
func (n *Node) Encryption() native.Encryption { return encryption{n} }

type encryption struct{ n *Node }

func (e encryption) Status() wire.Encryption {
	s := e.n.Keyring.Status()
	shown := wire.Encryption{Everywhere: e.n.config.Encrypt, DataKeys: s.DataKeys, NeedsRotation: s.NeedsRotation}
	if s.IsSupplied {
		shown.MasterKey = "supplied"
	} else if s.DataKeys > 0 {
		shown.MasterKey = "generated"
	}
	return shown
}

func (e encryption) Rotate(ctx context.Context) error {
	switch {
	case !e.n.Keyring.InUse():
		return fault.New(fault.Conflict, "nothing is encrypted, so there is no key to rotate")
	case e.n.Cluster != nil:
		return e.n.Cluster.RotateKeys(ctx)
	}
	return e.n.Keyring.Rotate(ctx)
}

// encryptEverything turns on the encryption of each queue and topic, if the settings ask for that. Jobs then convert their messages.
// It must follow the recovery of the stores, which fails if a keyring has been lost, so that no new keyring takes that one's place.
func (n *Node) encryptEverything(ctx context.Context, queues broker.Service) error {
	const atOnce = 64 // on a single node they share commits
	if !n.config.Encrypt {
		return nil
	}
	if err := n.Keyring.Ensure(ctx); err != nil {
		return fmt.Errorf("encrypt: %w", err)
	}
	var changes errgroup.Group
	changes.SetLimit(atOnce)
	for _, tenant := range n.Auth.TenantNames() {
		for _, q := range slices.Concat(queues.Queues(tenant, "", "", math.MaxInt), queues.Topics(tenant, "", "", math.MaxInt)) {
			if s := q.Settings(); !s.Encrypted && s.Subscription.Topic == "" {
				changes.Go(func() error { return turnOnEncryption(ctx, q) })
			}
		}
	}
	return changes.Wait()
}

func turnOnEncryption(ctx context.Context, q broker.Handle) error {
	err := q.Configure(ctx, func(s *queue.Settings) error {
		s.Encrypted = true
		return nil
	})
	if err != nil && !errors.Is(err, fault.ErrDeleted) {
		return fmt.Errorf("encrypt %s: %w", q.Ref(), err)
	}
	return nil
}

// followKeyring runs each step once there is a data key, and again after every rotation. Until they succeed, the server's health
// shows why not.
func (n *Node) followKeyring(steps ...func(context.Context) error) {
	done := 0
	n.Health.Probe(health.Probe{Every: time.Second, Timeout: time.Minute, Grace: time.Minute, Find: func(ctx context.Context) []health.Finding {
		keys := n.Keyring.Status().DataKeys
		if keys == done {
			return nil
		}
		var err error
		for _, step := range steps {
			err = errors.Join(err, step(ctx))
		}
		if err != nil {
			return []health.Finding{health.Found(health.KeyringBehind, "", "The last change of the keyring is unfinished: %v.", err)}
		}
		done = keys
		return nil
	}})
}

// copyKeyringTo returns a step that stores the keyring in a bucket, and deletes the copies that have fewer data keys.
// The master key never goes there.
func (n *Node) copyKeyringTo(objects cold.Objects) func(context.Context) error {
	return func(ctx context.Context) error {
		name := path.Join(keyringsFolder, fmt.Sprintf("%s-%06d", seal.KeyringName, n.Keyring.Status().DataKeys))
		err := objects.Put(ctx, name, func(w io.Writer) error {
			_, err := w.Write(n.Keyring.Stored().Keyring)
			return err
		})
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("copy the keyring to the bucket: %w", err)
		}
		for older, err := range objects.List(ctx, keyringsFolder) {
			if err == nil && older < name {
				err = objects.Remove(ctx, older)
			}
			if err != nil {
				return fmt.Errorf("delete an older keyring from the bucket: %w", err)
			}
		}
		return nil
	}
}
