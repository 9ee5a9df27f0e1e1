package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tierq/tierq/cluster/catalog"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/health"
)

const (
	// savePause is the least time between two saves. A large catalog waits longer, so that saving takes a tenth of the time at most.
	savePause   = 500 * time.Millisecond
	saveTimeout = time.Minute
	// saveGrace is how long saves may fail before that is a problem.
	saveGrace = 10 * time.Second
)

// catalogCopy is what a node knows of the catalog in the bucket.
type catalogCopy struct {
	requiring sync.Mutex // held by requireCatalog, so that one save serves all of the node's shards

	mu       sync.Mutex // guards the rest
	revision int64      // the bucket has this one, or a later one
	failure  error      // of this node's last save
}

func (k *catalogCopy) state() (revision int64, failure error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.revision, k.failure
}

func (k *catalogCopy) note(revision int64, failure error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.revision, k.failure = max(k.revision, revision), failure
}

func (e *engines) catalogs() catalog.Store { return catalog.Store{Objects: e.folder, Keys: e.link} }

// saveCatalog copies the present records to the bucket, and returns their revision.
func (e *engines) saveCatalog(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	records, revision, err := e.dir.Export(ctx)
	if err == nil {
		err = e.catalogs().Save(ctx, catalog.Snapshot{Version: catalog.Version{Era: e.dir.Identity().Era, Revision: revision}, Records: records})
	}
	if err != nil {
		return 0, err
	}
	return revision, nil
}

// watchCatalog saves the catalog after each change, while this node is the first of the live ones. A node that becomes the first
// saves at once, so the copy follows a change of the cluster's secret.
func (c *Cluster) watchCatalog() {
	for saved := int64(0); c.running.Err() == nil; {
		revision, changed := c.dir.DurableRevision()
		members := c.dir.Members()
		if len(members) == 0 || members[0].Name != c.config.Node || !c.session.Held() {
			saved = 0
			c.catalogCopy.note(0, nil)
		} else if saved < revision {
			start := time.Now()
			var err error
			saved, err = c.saveCatalog(c.running)
			c.catalogCopy.note(saved, err)
			pause := savePause
			if err == nil {
				pause = max(pause, 9*time.Since(start))
			}
			await.Pause(c.running, min(pause, saveGrace), nil)
			continue
		}
		await.Pause(c.running, time.Second, changed)
	}
}

// requireCatalog returns once the bucket has the catalog as this node knows it. Each write of a shard to the bucket waits for that,
// so the bucket never has a queue's messages without its record, or encrypted data without its key.
func (c *Cluster) requireCatalog(ctx context.Context) error {
	revision, _ := c.dir.DurableRevision()
	if known, _ := c.catalogCopy.state(); known >= revision {
		return nil
	}
	c.catalogCopy.requiring.Lock()
	defer c.catalogCopy.requiring.Unlock()
	known, failure := c.catalogCopy.state()
	if known >= revision {
		return nil
	}
	latest, err := c.catalogs().Latest(ctx)
	if errors.Is(err, catalog.ErrAbsent) || err == nil && (latest.Era < c.dir.Identity().Era || latest.Revision < revision) {
		latest.Revision, err = c.saveCatalog(ctx)
	}
	if err == nil {
		c.catalogCopy.note(latest.Revision, failure)
	}
	return err
}

func (c *Cluster) catalogFindings(context.Context) []health.Finding {
	if _, failure := c.catalogCopy.state(); failure != nil {
		return []health.Finding{health.Found(health.CatalogNotSaved, "", "The bucket lacks the latest changes to queues and keys: %v.", failure)}
	}
	return nil
}
