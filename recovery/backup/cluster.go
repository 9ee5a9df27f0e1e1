package backup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/recovery/check"
)

// A Cluster is a cluster at one instant.
type Cluster struct {
	broker.Instant
	Catalog []byte
	Keyring *seal.Keyring
	// Shards stages one shard after another, each for as long as visit runs.
	Shards func(visit func(Shard) error) error
}

// A Shard is one store of a Cluster.
type Shard struct {
	Name string
	Dir  string // its folder warm has the RocksDB
	Cold cold.Objects
	Lost []check.Finding // the blocks that the RocksDB lacks, since they are damaged in the bucket
}

// Send streams the backup, as Source.Send does a single node's.
func (c Cluster) Send(ctx context.Context, request wire.BackupRequest, start func(contentType string) io.Writer) error {
	s, others := newSender(request.Have, start), c.Keyring.Stored().Files()
	others[catalogName] = c.Keyring.Protect(c.Catalog)
	return s.stream(begin{Format: Format, Store: c.Store, At: c.At}, func() error {
		if err := visitOthers(others, func(it item) error { return s.file(ctx, it) }); err != nil {
			return err
		}
		return c.Shards(func(shard Shard) error { return c.sendShard(ctx, s, shard) })
	})
}

func (c Cluster) sendShard(ctx context.Context, s *sender, shard Shard) error {
	snap := &snapshot{config: Config{Cold: shard.Cold, Keyring: c.Keyring}, dir: shard.Dir, nonce: rand.Text()}
	snap.Store, s.shard = snap.nonce, shard.Name // its RocksDB is new, and shares no file with another
	db, err := rocks.OpenReadOnly(filepath.Join(shard.Dir, warmFolder), rocks.Options{Memory: 1})
	if err != nil {
		return err
	}
	if err := errors.Join(snap.listSegments(index.NewRanges(db).Segments), db.Close()); err != nil {
		return err
	}
	if len(shard.Lost) > 0 {
		cause := fmt.Sprintf("in shard %s: %s", shard.Name, shard.Lost[0].Detail)
		if err := s.note(note{Damaged: path.Join(shard.Name, warmFolder), Failure: cause}); err != nil {
			return err
		}
	}
	return s.store(ctx, snap)
}
