package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/cluster/catalog"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cluster/era"
	"github.com/tierq/tierq/cluster/loss"
	"github.com/tierq/tierq/cluster/mirror"
	"github.com/tierq/tierq/hot/redisgroup"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/seal"
)

// etcdPatience is how long etcd gets to show the cluster's records. It outlasts an election.
const etcdPatience = 5 * time.Second

// RecoverConfig describes a recovery.
type RecoverConfig struct {
	Engines
	DryRun  bool
	Scratch string // a folder of its own, with room for the index of one shard
	Memory  int64  // for the RocksDB in Scratch
	Waiting func(why string)
	Log     *slog.Logger
}

// Recovered is the outcome of Recover.
type Recovered struct {
	// Found describes each loss that was, or in a dry run would be, accepted. If there is none, Report is of the last recovery.
	Found []string `json:"found"`
	loss.Report
}

// A recovery only records that the operator accepts a loss: as a new era if etcd is lost, and otherwise as marks on shards. The
// nodes do the rest (see leadAfterLoss), so the command can end at any moment.
//
// Invariant: a loss is accepted only on proof. A node that does not answer counts as having its data.
type recovery struct {
	*engines
	config RecoverConfig
}

// Recover accepts what the cluster has lost, and waits until the nodes have recovered every shard.
func Recover(ctx context.Context, config RecoverConfig) (done Recovered, err error) {
	e, err := openEngines(ctx, config.Engines, config.Scratch)
	if err != nil {
		return done, err
	}
	defer func() { err = errors.Join(err, e.Close()) }()
	r := recovery{e, config}
	latest, err := era.Latest(ctx, e.folder)
	if err == nil && latest.Number == 0 {
		err = fmt.Errorf("%s has no cluster named %q: check cold-url and cluster-name", e.Bucket, e.name)
	} else if latest.Upgrade { // the old cluster still has everything
		err = errors.New(`no node of this release has served the cluster: finish "tierq cluster upgrade", and start the nodes`)
	}
	if err != nil {
		return done, err
	}
	why, err := r.findEtcdLoss(ctx, latest)
	switch {
	case err != nil:
	case why != "":
		done.Found = []string{why}
		done.Report, err = r.acceptEtcdLoss(ctx, latest)
	case r.dir != nil:
		done, err = r.acceptRedisLoss(ctx)
	}
	if err != nil || config.DryRun && len(done.Found) > 0 {
		return done, err
	}
	if !config.DryRun {
		err = r.awaitShards(ctx)
	}
	if err == nil {
		done.Report, err = loss.Last(ctx, e.folder)
	}
	return done, err
}

// reconnect opens the directory of an era, if etcd has that and answers soon.
func (r recovery) reconnect(ctx context.Context, number int, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return r.openDirectory(ctx, r.etcdOfOthers(""), number, r.config.Log)
}

// findEtcdLoss says how etcd's records are known to be lost. If they are well, it leaves the directory open.
func (r recovery) findEtcdLoss(ctx context.Context, latest era.Era) (why string, _ error) {
	peers := r.greetPeers(ctx)
	switch err := peers.refusal(); {
	case err == nil && latest.Founder == "" && latest.Recovery != "":
		return "The loss of etcd's records has been accepted already.", nil
	case err != nil || latest.Founder == "":
		return "", err
	}
	copied, err := r.catalogs().Latest(ctx)
	if err != nil && !errors.Is(err, catalog.ErrAbsent) {
		return "", err
	}
	isOutside := len(r.Etcd.Endpoints) > 0
	patience := etcdPatience
	if !isOutside && peers.haveLost(latest.Number) {
		patience = time.Second // only for peers that are just finishing their start
	}
	switch err := r.reconnect(ctx, latest.Number, patience); {
	case err == nil && copied.Era == latest.Number && copied.Revision > r.dir.Revision():
		return "The records in etcd are older than their copy in the bucket.", nil
	case err == nil:
		return r.findOlderRoster(ctx)
	case errors.Is(err, seal.ErrKey) || ctx.Err() != nil || r.dir != nil:
		return "", err
	case isOutside && errors.Is(err, directory.ErrNoRecords):
		return "The etcd in cluster-etcd has lost the cluster's records.", nil
	case !isOutside && peers.haveLost(latest.Number):
		return fmt.Sprintf("Most of cluster-peers have lost their data: %s.", peers), nil
	case isOutside:
		return "", fmt.Errorf("cluster-etcd does not answer, so nothing is known to be lost: %w", err)
	}
	return "", fmt.Errorf("etcd does not answer, but most of cluster-peers may still have their data: %s. "+
		"Start each of them, with an empty data folder if its own is lost, and run this again", peers)
}

func (r recovery) takeCensus(ctx context.Context) []redisgroup.Census {
	rosters, _ := r.dir.Rosters()
	all, _ := fanOut(len(rosters), func(i int) (redisgroup.Census, error) { return r.group(rosters[i].Name).Census(ctx), nil })
	return all
}

// findOlderRoster detects an etcd that has been put back from a backup, however many changes it has had since.
func (r recovery) findOlderRoster(ctx context.Context) (why string, _ error) {
	all := r.takeCensus(ctx)
	syncing, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := r.dir.Sync(syncing); err != nil { // after the census, since a stamp follows its roster
		return "", fmt.Errorf("%w: %w", directory.ErrUnreachable, err)
	}
	for _, c := range all {
		if r.isCurrent(c) && c.Floor > 0 && c.Newest > c.Generation {
			return fmt.Sprintf("The records in etcd are older than the data of the Redis group %s.", c.Name), nil
		}
	}
	return "", nil
}

func (r recovery) isCurrent(c redisgroup.Census) bool {
	rosters, _ := r.dir.Rosters()
	return slices.ContainsFunc(rosters, func(now redisgroup.Roster) bool { return now.Name == c.Name && now.Revision == c.Revision })
}

// acceptEtcdLoss declares the next era, once it has seen that these settings open the catalog which that will start from.
func (r recovery) acceptEtcdLoss(ctx context.Context, latest era.Era) (loss.Report, error) {
	snapshot, err := r.loadCatalog(ctx)
	if err != nil {
		return loss.Report{}, err
	}
	view, keys, err := directory.Records(snapshot.Records).View(ctx, r.Etcd.MasterKeys)
	switch {
	case err != nil:
		return loss.Report{}, err
	case !r.config.DryRun && latest.Founder == "":
		return loss.Report{}, nil
	case !r.config.DryRun:
		return loss.Report{}, era.Era{Number: latest.Number + 1, Recovery: loss.NewID()}.Store(ctx, r.folder)
	}
	report, err := r.preview(ctx, view, keys, view.Shards())
	report.CatalogAt = snapshot.At.UTC()
	return report, err
}

// loadCatalog returns an empty catalog for a cluster that was lost before it had stored anything.
func (e *engines) loadCatalog(ctx context.Context) (catalog.Snapshot, error) {
	snapshot, absent := e.catalogs().Load(ctx)
	if !errors.Is(absent, catalog.ErrAbsent) {
		return snapshot, absent
	}
	for name, err := range e.folder.List(ctx, "") {
		if folder, _, isNested := strings.Cut(name, "/"); err != nil || isNested && !slices.Contains([]string{era.Folder, probesFolder, loss.Folder}, folder) {
			return snapshot, cmp.Or(err, absent)
		}
	}
	return catalog.Snapshot{Records: map[string][]byte{}}, nil
}

// seedAfterLoss returns the first records of an era that a recovery has declared.
func (e *engines) seedAfterLoss(ctx context.Context, id string) (map[string][]byte, error) {
	snapshot, err := e.loadCatalog(ctx)
	if err == nil {
		err = loss.Report{Recovery: id, CatalogAt: snapshot.At.UTC()}.Save(ctx, e.folder, "catalog")
	}
	if err != nil {
		return nil, err
	}
	return snapshot.Records, directory.Records(snapshot.Records).AcceptLoss(id)
}

// acceptRedisLoss marks the shards of each group that has lost its data, and each other shard that Redis has lost.
func (r recovery) acceptRedisLoss(ctx context.Context) (done Recovered, _ error) {
	var lost []directory.Shard
	var groups []redisgroup.Census
	for _, c := range r.takeCensus(ctx) {
		shards := slices.DeleteFunc(r.dir.Shards(), func(s directory.Shard) bool { return s.Group != c.Name })
		switch {
		case !c.IsWhole && len(c.Absent) > 0:
			return done, errors.New(describeAbsent(c))
		case !c.IsWhole:
			done.Found = append(done.Found, fmt.Sprintf("Every server of the Redis group %s that was in sync has lost its data.", c.Name))
			lost, groups = append(lost, shards...), append(groups, c)
			continue
		}
		for _, record := range shards {
			if isLost, err := r.hasLost(ctx, record); err != nil {
				return done, fmt.Errorf("shard %s: %w", record.Name, err)
			} else if isLost {
				lost, done.Found = append(lost, record), append(done.Found, fmt.Sprintf("Redis has lost confirmed writes of shard %s.", record.Name))
			}
		}
	}
	if !r.config.DryRun {
		return done, r.mark(ctx, lost, groups)
	}
	report, err := r.preview(ctx, r.dir.View, r.dir.Keyring(), lost)
	return Recovered{done.Found, report}, err
}

func describeAbsent(c redisgroup.Census) string {
	return fmt.Sprintf(`the Redis of %s does not answer, and may have the hot tail of the group %s: start that node, `+
		`or if its disk is lost for good, run "tierq cluster remove" for it`, strings.Join(c.Absent, " and "), c.Name)
}

// hasLost reports whether a group that is in order lacks writes of a shard, as after all its disks were put back from snapshots.
func (r recovery) hasLost(ctx context.Context, record directory.Shard) (bool, error) {
	if !record.Started || record.Recovery != "" {
		return false, nil
	}
	if awaits, err := r.awaitsLoading(ctx, record); awaits || err != nil {
		return false, err
	}
	store, objects, err := r.storesOf(record)
	if err != nil {
		return false, err
	}
	defer objects.Close()
	saved, err := mirror.LoadSaved(ctx, objects) // first, since Redis has each manifest before the bucket does
	if err != nil {
		return false, err
	}
	continues, err := continuesIn(ctx, saved, store)
	if err != nil {
		return false, err
	}
	head, err := store.Head(ctx)
	return !continues || head.Commit < record.Seen, err
}

// mark resets the groups last, so that no shard opens on what is left of one without being recovered.
func (r recovery) mark(ctx context.Context, shards []directory.Shard, groups []redisgroup.Census) error {
	id := loss.NewID()
	update := func(edit func(*directory.Change)) error {
		ctx, cancel := context.WithTimeout(ctx, startTimeout)
		defer cancel()
		_, err := r.dir.Update(ctx, func(change *directory.Change) error {
			if slices.ContainsFunc(groups, func(c redisgroup.Census) bool { return !r.isCurrent(c) }) {
				return fmt.Errorf("%w: run this again", redisgroup.ErrRosterChanged)
			}
			edit(change)
			return nil
		})
		return err
	}
	for some := range slices.Chunk(shards, directory.MaxChanges) {
		err := update(func(change *directory.Change) {
			for _, found := range some {
				record := r.dir.Shard(found.Name)
				record.Recovery = id
				change.PutShard(record)
			}
		})
		if err != nil {
			return err
		}
	}
	return update(func(change *directory.Change) {
		for _, c := range groups {
			change.PutRoster(c.AcceptLoss())
		}
	})
}

// preview says what the shards would lose if only the bucket were left.
func (r recovery) preview(ctx context.Context, view *directory.View, keys *seal.Keyring, shards []directory.Shard) (all loss.Report, _ error) {
	for _, record := range shards {
		report, err := r.previewShard(ctx, view, keys, record)
		if err != nil {
			return all, fmt.Errorf("shard %s: %w", record.Name, err)
		}
		all.Add(report)
	}
	return all, nil
}

func (r recovery) previewShard(ctx context.Context, view *directory.View, keys *seal.Keyring, record directory.Shard) (report loss.Report, err error) {
	objects, err := r.objectsOf(record)
	if err != nil {
		return report, err
	}
	defer objects.Close()
	saved, err := mirror.LoadSaved(ctx, objects)
	if err == nil && saved.Number == 0 && record.Started {
		err = errLostMirror
	}
	if err != nil {
		return report, err
	}
	dir := filepath.Join(r.scratch, folderOf(record))
	local, err := mirror.Open(mirror.Options{Dir: dir, Store: record.Store, Objects: objects, Pointer: saved, Memory: r.config.Memory, Keyring: keys})
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, local.Close(), os.RemoveAll(dir)) }()
	db, err := local.Index(ctx)
	if err != nil {
		return report, err
	}
	state, err := broker.LoadStopped(db)
	if err != nil {
		return report, err
	}
	return matchCatalog(state, view, record.Name, false)
}

// awaitShards returns once the last era has begun, each group has a primary, and no shard is marked.
func (r recovery) awaitShards(ctx context.Context) error {
	for start, told := time.Now(), ""; ; {
		why, err := r.whyUnfinished(ctx)
		if why == "" || err != nil {
			return err
		}
		if why != told && time.Since(start) > quietWait {
			told = why
			r.config.Waiting(why)
		}
		if !await.Pause(ctx, startPoll, nil) {
			return fmt.Errorf("%w\nThe recovery goes on: run this again to see its report", context.Cause(ctx))
		}
	}
}

func (r recovery) whyUnfinished(ctx context.Context) (why string, _ error) {
	latest, err := era.Latest(ctx, r.folder)
	if err != nil {
		return "", err
	}
	if r.dir != nil && r.dir.Identity().Era < latest.Number {
		_ = r.disconnect() // from an etcd that has been given up
		r.dir = nil
	}
	if r.dir == nil && (latest.Founder == "" || r.reconnect(ctx, latest.Number, etcdPatience) != nil) {
		return "most of cluster-peers must be running: start those that have stopped", nil
	}
	for _, c := range r.takeCensus(ctx) {
		if c.Floor == 0 && len(c.Absent) > 0 {
			return describeAbsent(c), nil
		}
	}
	if slices.ContainsFunc(r.dir.Shards(), func(s directory.Shard) bool { return s.Recovery != "" }) {
		return `the nodes are recovering the shards: "tierq cluster status" shows any that fail`, nil
	}
	return "", nil
}
