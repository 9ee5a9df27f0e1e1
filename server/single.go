package server

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/tierq/tierq/api"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/cold/bucket"
	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/hot/redisproc"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/metrics"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/recovery/backup"
	"github.com/tierq/tierq/recovery/check"
	"github.com/tierq/tierq/recovery/repair"
)

// startSingle opens the stores of a node that is not in a cluster, and starts its broker.
func (n *Node) startSingle(ctx context.Context) (err error) {
	c := n.config
	if _, isNode, _ := readRecord[nodeRecord](c.DataDir, nodeName); isNode {
		return fmt.Errorf("data folder %s belongs to a node of a cluster: set cluster-peers, or use an empty folder", c.DataDir)
	}
	if err := refuseImported(c.DataDir); err != nil {
		return err
	}
	// A killed import may have left copies of messages, which an erasure would not find.
	if err := os.RemoveAll(c.path(importScratch)); err != nil {
		return err
	}
	if n.Keyring, err = c.openKeyring(ctx); err != nil {
		return err
	}
	if err := n.openDiskGuard(c.localTiers()); err != nil {
		return err
	}
	store, err := n.openHot(ctx)
	if err != nil {
		return err
	}
	served, err := readServed(c.DataDir)
	if err != nil {
		return err
	}
	if err := requireWarm(ctx, c, store, served); err != nil {
		return err
	}
	db, err := rocks.Open(c.path(warmDir), rocks.Options{Memory: n.memory.rocks, OpenFiles: n.files.rocks, Log: c.Log, Keyring: n.Keyring})
	if err != nil {
		return err
	}
	n.closers = append(n.closers, db.Close)
	n.tendLog(store, n.guardDisk(db.Broken))

	// Check before opening the cold tier: a RocksDB that was rolled back lists too few segments to say where the archive is.
	if err := journal.CheckStores(ctx, store, db); err != nil {
		return explainOutOfStep(err, served, c.RedisURL)
	}
	access := index.NewAccess(db)
	if err := n.openAuth(access); err != nil {
		return err
	}
	objects, err := openCold(ctx, c, db)
	if err != nil {
		return err
	}
	m := n.moverConfig()
	m.Hot, m.DB, m.Archive, m.Log = store, db, n.newArchive(objects, cold.NewReaderLimit(n.files.archiveReaders)), c.Log
	tiers, b := mover.New(m), n.brokerConfig()
	b.Hot, b.DB, b.Mover, b.Quotas, b.AsideDirs, b.Log = store, db, tiers, n.quotaOf, asideDirs(c), c.Log
	if n.Broker, err = broker.Open(ctx, b); err != nil {
		return explainOutOfStep(err, served, c.RedisURL)
	}
	n.closers = append(n.closers, n.Broker.Close)
	if err := recordServed(c.DataDir, served, check.ServedWith(n.Broker.Store(), c.RedisURL)); err != nil {
		return err
	}
	if err := n.startEncryption(ctx, access, objects); err != nil {
		return err
	}
	figures := metrics.Config{Queues: n.Broker, Tiers: tiers}
	if c.ScrubRate != 0 {
		n.Scrub = check.NewScrubber(check.ScrubConfig{
			Broker: n.Broker, DB: db, Objects: objects, WarmDir: c.path(warmDir), ColdPrefix: coldPrefix(c, objects),
			Pace: check.NewPace(c.ScrubRate), Advice: "stop the server and run `tierq check`", Now: c.Now, Log: c.Log,
		})
		n.runUntilClosed(n.Scrub.Run)
		figures.Scrub = n.Scrub.Status
	}
	n.Backups, err = backup.NewSource(backup.Config{Broker: n.Broker, Mover: tiers, Cold: objects, Keyring: n.Keyring, DataDir: c.DataDir, Log: c.Log})
	if err != nil {
		return err
	}
	n.Health.Watch(n.Broker.Findings)
	n.watchRedis(store)
	n.watchBucket(objects)
	figures.LastBackup = n.Backups.Last
	n.startAPI(api.Config{Broker: n.Broker.Service(), Backups: n.Backups}, figures)
	return nil
}

// startEncryption acts on the settings of encryption. Unlike a node of a cluster, a single node needs nobody's consent to rotate.
func (n *Node) startEncryption(ctx context.Context, access index.Access, objects cold.Objects) error {
	if n.Keyring.NeedsRotation() {
		if err := n.Keyring.Rotate(ctx); err != nil {
			return err
		}
		n.config.Log.Info("the master key has been rotated, and only backups still need the earlier one")
	}
	if _, isRemote := objects.(*bucket.Bucket); isRemote {
		n.followKeyring(access.Seal, n.copyKeyringTo(objects))
	} else {
		n.followKeyring(access.Seal)
	}
	return n.encryptEverything(ctx, n.Broker.Service())
}

// openHot connects to Redis. Unless the settings name an outside one, it first starts the private Redis.
func (n *Node) openHot(ctx context.Context) (_ *hot.Store, err error) {
	c := n.config
	if c.RedisURL == "" {
		n.Redis, err = redisproc.Start(ctx, redisproc.Options{Dir: c.path(hotDir), Program: c.RedisProgram, Memory: n.memory.redis, Log: c.Log})
		if err != nil {
			return nil, err
		}
		c.RedisURL, n.closers = n.Redis.URL(), append(n.closers, n.Redis.Close)
	}
	store, err := hot.Open(ctx, hot.Options{URL: c.RedisURL, TLS: c.RedisTLS, Private: n.Redis != nil, Log: c.Log})
	if err != nil {
		return nil, err
	}
	n.closers = append(n.closers, store.Close)
	return store, nil
}

// requireWarm refuses to create a new RocksDB where an earlier one has been lost. The new one would delete what is left of the old
// files, and would treat every file in the archive as a stray.
func requireWarm(ctx context.Context, c Config, store *hot.Store, served *check.Served) error {
	const advice = "Put its files back, restore a backup, or run `tierq repair` to rebuild the queues from what is left"
	dir := c.path(warmDir)
	if repair.Unfinished(dir) {
		return errUnfinishedRepair
	}
	absent := rocks.Present(dir)
	switch {
	case absent == nil:
		return repair.DropAbandoned(dir) // an erasure would not find those copies of messages
	case errors.Is(absent, rocks.ErrCorrupt):
		return fmt.Errorf("%w. %s", absent, advice)
	case !errors.Is(absent, rocks.ErrAbsent):
		return absent
	case served != nil && served.Store != "":
		return fmt.Errorf("%w, but this data folder has been served before. %s", absent, advice)
	}
	objects, err := openRecordedCold(c)
	if err != nil {
		return err
	}
	archived, err := check.HasFiles(ctx, cold.New(objects, 0, nil))
	if err != nil {
		return err
	}
	head, err := store.Head(ctx)
	if err != nil || !archived && (head.Store == "" || c.RedisURL != "") { // the broker itself refuses another store's outside Redis
		return err
	}
	return fmt.Errorf("%w, but the other tiers hold data. %s", absent, advice)
}

// explainOutOfStep replaces the broker's advice to run a repair, if a changed redis-url is the more likely cause.
func explainOutOfStep(err error, served *check.Served, redisURL string) error {
	if served != nil && errors.Is(err, journal.ErrOutOfStep) {
		if other := served.Expect(redisURL); other != nil {
			return fmt.Errorf("%w: %w", journal.ErrOutOfStep, other)
		}
	}
	return err
}
