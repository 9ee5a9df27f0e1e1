package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"

	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/hot/redisproc"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/warm"
)

// Progress is told how many of the bytes in warm and cold have been verified. It may be nil.
type Progress func(done, total int64)

// Run opens a stopped store, verifies it and closes it. An error means that the
// check could not finish; damage is in the report.
func Run(ctx context.Context, f Folder, progress Progress) (Report, error) {
	s, err := Open(ctx, f)
	if err != nil {
		return Report{}, err
	}
	report, err := s.Verify(ctx, progress)
	return report, errors.Join(err, s.Close())
}

// RunRestored is Run for a store that has just been restored. It has no hot tier yet, so the check needs no Redis.
func RunRestored(ctx context.Context, f Folder, progress Progress) (report Report, err error) {
	s := &Store{Folder: f}
	if err = s.openRocks(ctx); err == nil {
		err = s.load(ctx)
	}
	if err == nil {
		report, err = s.Verify(ctx, progress)
	}
	return report, errors.Join(err, s.Close())
}

// storeCheck is one pass over a stopped store.
type storeCheck struct {
	*Store
	verifier
	ranges   *index.Ranges
	progress Progress
	report   Report
	views    map[message.QueueID]mover.View
	layouts  map[message.QueueID]index.Layout
	unseen   map[message.QueueID]*message.Set // kept, and so far neither read nor reported
}

// Verify reads every tier and the index, and reports the damage.
func (s *Store) Verify(ctx context.Context, progress Progress) (Report, error) {
	v := &storeCheck{Store: s, verifier: verifier{folder: s.Folder}, progress: progress, report: Report{Findings: []Finding{}}}
	if s.State == nil {
		v.addRocks(LostState, s.stateFault)
	} else if err := v.verifyTiers(ctx); rocks.IsDamage(err) {
		v.addRocks(BadIndex, err)
	} else if err != nil {
		return Report{}, err
	}
	if s.redisFault != nil {
		lost := Finding{Kind: LostRedis, Tier: message.Hot.String(), Files: v.hotFiles(), Detail: s.redisFault.Error()}
		v.report.Findings = slices.Insert(v.report.Findings, 0, lost)
	}
	return v.report, nil
}

func (v *storeCheck) verifyTiers(ctx context.Context) (err error) {
	v.ranges, v.blocks, v.views = index.NewRanges(v.DB), warm.New(v.DB), v.State.Views()
	v.unseen = make(map[message.QueueID]*message.Set, len(v.views))
	for id, view := range v.views {
		v.unseen[id] = view.Keep.Clone()
		v.report.Queues++
		v.report.Messages += view.Keep.Len()
	}
	if v.layouts, err = v.ranges.Layouts(); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{v.verifyRanges, v.verifyHot, v.findOrphans, v.findStrays} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	for _, id := range slices.Sorted(maps.Keys(v.unseen)) {
		v.reportMissing(id, v.unseen[id], "no tier holds these messages")
	}
	dangling := v.State.Dangling()
	for _, id := range slices.Sorted(maps.Keys(dangling)) {
		v.reportMissing(id, dangling[id], "a subscription keeps these messages, but its topic does not store them")
	}
	return nil
}

func (v *storeCheck) verifyRanges(ctx context.Context) error {
	intents, err := v.ranges.Intents(math.MaxInt)
	if err != nil {
		return err
	}
	total, uncounted := totalBytes(v.layouts), maps.Clone(v.layouts)
	var previous index.Range
	for r, err := range v.ranges.After(index.Range{}) {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if err := errors.Join(v.verifyPlacement(r, previous, intents), v.verifyRange(ctx, r)); err != nil {
			return err
		}
		left := uncounted[r.Queue]
		if r.Tier == message.Warm {
			left.WarmBytes -= r.Bytes
		} else {
			left.ColdBytes -= r.Bytes
		}
		uncounted[r.Queue], previous = left, r
		if v.report.Bytes += r.Bytes; v.progress != nil {
			v.progress(v.report.Bytes, total)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(uncounted)) {
		if left := uncounted[id]; left.WarmBytes != 0 || left.ColdBytes != 0 {
			v.addRocks(BadIndex, fmt.Errorf("the byte counts of queue %s are off by %d in warm and %d in cold", id, left.WarmBytes, left.ColdBytes))
		}
	}
	return nil
}

func totalBytes(layouts map[message.QueueID]index.Layout) (total int64) {
	for _, l := range layouts {
		total += l.WarmBytes + l.ColdBytes
	}
	return total
}

// verifyPlacement checks that a read would look for r in the tier where it is, and that the next start would not delete its file.
func (v *storeCheck) verifyPlacement(r, previous index.Range, intents []string) (err error) {
	known := true
	if r.File != "" {
		if known, err = v.ranges.KnowsFile(r.File); err != nil {
			return err
		}
	}
	var fault string
	switch {
	case v.tierOf(r.Queue, r.First) != r.Tier || v.tierOf(r.Queue, r.Last) != r.Tier:
		fault = "lies outside its tier"
	case previous.Queue == r.Queue && previous.Tier == r.Tier && previous.Last >= r.First:
		fault = "overlaps the one before it"
	case !known || slices.Contains(intents, r.File):
		fault = "names a file that is not recorded as in use"
	default:
		return nil
	}
	v.addRocks(BadIndex, fmt.Errorf("the %s range %d-%d of queue %s %s", r.Tier, r.First, r.Last, r.Queue, fault))
	return nil
}

func (v *storeCheck) tierOf(id message.QueueID, seq message.Seq) message.Tier {
	return mover.Layout{ColdBelow: v.layouts[id].ColdBelow, WarmBelow: v.layouts[id].WarmBelow}.Tier(seq)
}

func (v *storeCheck) verifyRange(ctx context.Context, r index.Range) error {
	found, err := v.verify(ctx, r, v.views[r.Queue])
	if err != nil {
		return err
	}
	v.account(r.Queue, &found.readable, v.findings(r, found, v.views[r.Queue])...)
	return nil
}

// account adds findings to the report, and removes their messages and the readable ones from v.unseen.
func (v *storeCheck) account(id message.QueueID, readable *message.Set, findings ...Finding) {
	unseen := cmp.Or(v.unseen[id], new(message.Set))
	unseen.RemoveSet(readable)
	for _, f := range findings {
		if f.Messages != nil {
			unseen.RemoveSet(f.Messages.Numbers)
		}
		v.report.add(f)
	}
}

// verifyHot skips the blocks that the next start would drop: those already moved to warm, and those with no kept message.
func (v *storeCheck) verifyHot(ctx context.Context) error {
	return v.HotBlocks(ctx, func(ref hot.Ref, _ message.Block, fault error) error {
		if v.tierOf(ref.Queue, ref.First) != message.Hot {
			return nil
		}
		v.report.Bytes += int64(ref.Size)
		readable := new(message.Set)
		if fault == nil {
			readable.AddRange(ref.First, ref.Last())
			v.account(ref.Queue, readable)
		} else if lost := unreadableKept(v.views[ref.Queue], ref.First, ref.Last(), readable); lost != nil {
			v.account(ref.Queue, readable, Finding{Kind: Damaged, Tier: message.Hot.String(), Files: v.hotFiles(), Detail: fault.Error(), Messages: lost})
		}
		return nil
	})
}

func (v *storeCheck) hotFiles() []string {
	if v.RedisURL != "" {
		return nil
	}
	if files := redisproc.DataFiles(v.HotDir); len(files) > 0 {
		return files
	}
	return []string{v.HotDir}
}

// findOrphans looks for a warm block that no range points at.
func (v *storeCheck) findOrphans(ctx context.Context) (err error) {
	scanErr := v.blocks.Keys(func(id message.QueueID, last message.Seq) bool {
		var r index.Range
		if r, _, err = v.ranges.Find(id, v.tierOf(id, last), last); err == nil && (r.Last != last || r.File != "") {
			v.addRocks(BadIndex, fmt.Errorf("no range points at block %d of queue %s", last, id))
			return false
		}
		err = cmp.Or(err, ctx.Err())
		return err == nil
	})
	// The scan stops at a damaged blob, which is already reported. A damaged table is an error, as it also stops compaction.
	if rocks.IsDamage(scanErr) && v.report.Has(Damaged) && filepath.Ext(rocks.FileNamedBy(v.WarmDir, scanErr)) != ".sst" {
		return err
	}
	return errors.Join(err, scanErr)
}

func (v *storeCheck) findStrays(ctx context.Context) error {
	for name, err := range v.Archive.Names(ctx) {
		if err != nil {
			return err
		}
		if known, err := v.ranges.KnowsFile(name); err != nil {
			return err
		} else if !known {
			v.report.add(Finding{
				Kind: Stray, Tier: message.Cold.String(), Files: []string{v.ColdPrefix + name}, Object: name,
				Detail: "the index does not know this file; the next start sets it aside",
			})
		}
	}
	return nil
}

func (v *storeCheck) reportMissing(id message.QueueID, missing *message.Set, detail string) {
	var byTier [message.Tiers]message.Set
	for seq := range missing.From(0) {
		byTier[v.tierOf(id, seq)].Add(seq)
	}
	for tier := range message.Tier(message.Tiers) {
		if byTier[tier].Empty() {
			continue
		}
		f := Finding{Kind: Missing, Tier: tier.String(), Detail: detail, Messages: &Messages{v.views[id].Queue, &byTier[tier]}}
		if tier == message.Hot {
			f.Files = v.hotFiles()
		}
		v.report.add(f)
	}
}

func (v *storeCheck) addRocks(kind Kind, cause error) {
	v.report.add(Finding{Kind: kind, Tier: message.Warm.String(), Files: v.rocksFiles(cause), Detail: cause.Error()})
}
