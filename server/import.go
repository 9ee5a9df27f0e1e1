package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/cluster"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/recovery/backup"
	"github.com/tierq/tierq/recovery/check"
	"github.com/tierq/tierq/recovery/repair"
)

// importScratch is the folder, in the data folder, for the temporary files of an import.
const importScratch = "import.tmp"

// ImportConfig describes an import. Its Config locates the single node's stores, but Config.Seeds are those of the cluster.
type ImportConfig struct {
	Config
	Into         cluster.Engines
	MergeTenants bool
	Checking     check.Progress
	Progress     backup.Progress

	restoring bool // see cluster.ImportConfig
}

// Imported describes a finished import. If an earlier run had already finished it, only Attempt and Earlier are set.
type Imported struct {
	cluster.Attempt
	Earlier      bool
	Queues, Keys int
	Messages     int64
	Verified     cluster.Verified
	OtherQuotas  []string // tenants that the cluster already had with other quotas, which they keep
}

// Import makes a stopped data folder a new shard of a cluster. After any failure it can be run again.
func Import(ctx context.Context, c ImportConfig) (done Imported, err error) {
	c.Config, c.Into = c.withDefaults(), c.withSecrets(c.Into)
	err = whileStopped(ctx, c.Config, func(folder check.Folder) (err error) {
		scratch := c.path(importScratch)
		if err := errors.Join(os.RemoveAll(scratch), os.Mkdir(scratch, 0o700)); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
		into, err := cluster.OpenImporter(ctx, cluster.ImportConfig{
			Engines: c.Into, MergeTenants: c.MergeTenants, Restoring: c.restoring,
			Scratch: scratch, Memory: splitMemory(c.Memory).rocks, Progress: c.Progress, Log: c.Log,
		})
		if err != nil {
			return err
		}
		done, err = importRun{c, folder, into}.run(ctx)
		return errors.Join(err, into.Close())
	})
	return done, err
}

type importRun struct {
	ImportConfig
	folder check.Folder
	into   *cluster.Importer
}

func (m importRun) run(ctx context.Context) (Imported, error) {
	last, err := readAttempt(m.DataDir, attemptName)
	if err != nil {
		return Imported{}, err
	}
	if err := m.into.Discard(ctx, last); err != nil {
		return Imported{}, fmt.Errorf("delete the copy that an interrupted import left: %w", err)
	}
	switch imported, err := readAttempt(m.DataDir, importedName); {
	case err != nil:
		return Imported{}, err
	case m.into.Published(imported):
		return Imported{Attempt: imported, Earlier: true}, nil
	case imported.Shard != "" && !m.into.Owns(imported):
		return Imported{}, fmt.Errorf("that is another cluster: %w", refuseImported(m.DataDir))
	}
	if err := m.checkSource(ctx); err != nil {
		return Imported{}, err
	}
	db, err := rocks.Open(m.folder.WarmDir, m.folder.Rocks)
	if err != nil {
		return Imported{}, err
	}
	defer db.Close()
	source, err := m.openSource(ctx, db)
	if err != nil {
		return Imported{}, err
	}
	done, err := m.transfer(ctx, m.into.Next(last), source)
	if err != nil {
		return Imported{}, err
	}
	// Suspend the keys: the operator may go back to this folder, which will not learn of revocations made in the cluster.
	_, err = auth.Suspend(index.NewAccess(db))
	return done, err
}

func (m importRun) checkSource(ctx context.Context) error {
	if repair.Unfinished(m.folder.WarmDir) {
		return errUnfinishedRepair
	}
	report, err := check.Run(ctx, m.folder, m.Checking)
	if err == nil && report.Err() != nil {
		return fmt.Errorf("%w\nRun \"tierq check\" and \"tierq repair\" on the folder first", report.Err())
	}
	return err
}

func (m importRun) openSource(ctx context.Context, db *rocks.DB) (*cluster.Source, error) {
	objects, err := openRecordedCold(m.Config)
	if err != nil {
		return nil, err
	}
	emptied, err := m.drainHot(ctx, db, objects)
	if err != nil {
		return nil, fmt.Errorf("move the single node's hot tier to RocksDB: %w", err)
	}
	source, err := cluster.ReadSource(db, objects, m.Seeds)
	if err == nil && !emptied {
		return nil, errors.New("the single node's queues were still changing: run the import again")
	}
	return source, err
}

// drainHot runs the single node's broker long enough to move its hot tier to RocksDB. It reports whether Redis is then empty.
func (m importRun) drainHot(ctx context.Context, db *rocks.DB, objects cold.Objects) (emptied bool, err error) {
	return m.runBroker(ctx, db, objects, broker.Open, func(*broker.Broker) error { return nil })
}

// runBroker opens the broker of a stopped store, runs work, and moves the hot tier to RocksDB. It reports whether Redis is then empty.
func (c Config) runBroker(
	ctx context.Context, db *rocks.DB, objects cold.Objects,
	open func(context.Context, broker.Config) (*broker.Broker, error), work func(*broker.Broker) error,
) (emptied bool, err error) {
	n, policy := newNode(c), c.Tiers
	n.Keyring = db.Keyring()
	defer func() { err = errors.Join(err, n.Close()) }()
	store, err := n.openHot(ctx)
	if err != nil {
		return false, err
	}
	policy.HotBytes = n.memory.hot
	tiers := mover.New(mover.Config{Hot: store, DB: db, Archive: n.newArchive(objects, cold.ReaderLimit{}), Policy: policy, Now: c.Now, Log: c.Log})
	b, err := open(ctx, broker.Config{
		Hot: store, DB: db, Mover: tiers, AsideDirs: asideDirs(c), Memory: n.memory.state, Now: c.Now, Log: c.Log, HoldSchedules: true,
	})
	if err != nil {
		return false, err
	}
	if err = work(b); err == nil {
		_, err = b.Freeze(ctx, func() error { return nil })
	}
	if err = errors.Join(err, b.Close(), b.Err()); err != nil {
		return false, err
	}
	head, err := store.Head(ctx)
	if err != nil {
		return false, err
	}
	left, err := store.Refs(ctx)
	return len(left) == 0 && head.Trimmed == head.Commit, err
}

func (m importRun) transfer(ctx context.Context, a cluster.Attempt, source *cluster.Source) (Imported, error) {
	if err := m.into.CheckNames(ctx, a, source); err != nil {
		return Imported{}, fmt.Errorf("nothing was copied: %w", err)
	}
	if err := writeAttempt(m.DataDir, attemptName, a); err != nil {
		return Imported{}, err
	}
	verified, err := m.copyAndVerify(ctx, a, source)
	if err == nil {
		err = m.into.CheckNames(ctx, a, source)
	}
	if err != nil {
		return Imported{}, errors.Join(fmt.Errorf("nothing was imported: %w", err), m.discard(ctx, a))
	}
	// Mark the folder before publishing, so that the single node and the cluster can never both deliver these messages.
	if err := writeAttempt(m.DataDir, importedName, a); err != nil {
		return Imported{}, err
	}
	if err := m.into.Publish(ctx, a, source); err != nil {
		return Imported{}, fmt.Errorf("publish the copy: %w\nRun the import again to finish it", err)
	}
	return Imported{
		Attempt: a, Queues: source.Queues, Keys: source.Keys, Messages: source.Messages, Verified: verified, OtherQuotas: m.into.OtherQuotas(source),
	}, nil
}

func (m importRun) copyAndVerify(ctx context.Context, a cluster.Attempt, source *cluster.Source) (v cluster.Verified, err error) {
	if err := m.into.Copy(ctx, a, source); err != nil {
		return v, fmt.Errorf("copy: %w", err)
	}
	if v, err = m.into.Verify(ctx, a, source); err != nil {
		return v, fmt.Errorf("verify the copy: %w", err)
	}
	return v, nil
}

func (m importRun) discard(ctx context.Context, a cluster.Attempt) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	if err := m.into.Discard(ctx, a); err != nil {
		return fmt.Errorf("what was copied remains in the bucket: %w", err)
	}
	return nil
}

// refuseImported returns an error if the folder has been imported into a cluster, since both would deliver its messages.
func refuseImported(dataDir string) error {
	imported, err := readAttempt(dataDir, importedName)
	if err != nil || imported.Shard == "" {
		return err
	}
	return fmt.Errorf("data folder %s was imported into the cluster %q as shard %s, so its messages would be delivered twice. "+
		"To use it all the same, delete its queues from that cluster, and then the file %s",
		dataDir, imported.Cluster, imported.Shard, filepath.Join(dataDir, importedName))
}
