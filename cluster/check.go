package cluster

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/cold/bucket"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/recovery/backup"
	"github.com/tierq/tierq/recovery/check"
)

var mendOp = newShardOp("mend", repeatable|untimed, func(ctx context.Context, v shardCall, _ none) (none, error) {
	ctx, cancel := v.untilHandover(ctx)
	defer cancel()
	return none{}, v.mirror.Mend(ctx)
})

// CheckShard verifies what the bucket has of a shard, once its hot messages have moved there. That is all that its next owner, or a
// backup, can count on.
func (c *Cluster) CheckShard(ctx context.Context, shard string, mend bool) (result wire.ShardCheck, err error) {
	if c.dir.Shard(shard).Name == "" {
		return result, fault.New(fault.Invalid, "the cluster has no shard named %.40q", shard)
	}
	if mend {
		if _, err := mendOp.call(ctx, c, target{Shard: shard}, none{}); err != nil {
			return result, err
		}
	}
	var report check.Report
	err = c.withCut(ctx, []string{shard}, func(ctx context.Context, k *cut) error {
		return k.stage(ctx, shard, func(s backup.Shard, location string) (err error) {
			report, err = c.checkStaged(ctx, s, location)
			return err
		})
	})
	if errors.Is(err, rocks.ErrCorrupt) {
		report.Findings, err = []check.Finding{{Kind: check.BadIndex, Tier: message.Warm.String(), Detail: err.Error()}}, nil
	}
	result = wire.ShardCheck{Shard: shard, Messages: report.Messages, Bytes: report.Bytes, Findings: []wire.Damage{}}
	for _, f := range report.Findings {
		d := wire.Damage{Kind: string(f.Kind), Files: f.Files, Text: f.String()}
		if f.Messages != nil {
			d.Messages = f.Messages.Numbers.Len()
		}
		result.Findings = append(result.Findings, d)
	}
	return result, err
}

func (c *Cluster) checkStaged(ctx context.Context, s backup.Shard, location string) (check.Report, error) {
	folder := check.Folder{
		WarmDir: filepath.Join(s.Dir, "warm"), ColdPrefix: location,
		Archive: cold.New(s.Cold, 0, c.Keyring()), Rocks: rocks.Options{Memory: 1, Keyring: c.Keyring()},
	}
	report, err := check.RunRestored(ctx, folder, nil)
	// The shard has gone on archiving since the instant, at which it needed nothing from Redis.
	report.Findings = slices.DeleteFunc(slices.Concat(s.Lost, report.Findings), func(f check.Finding) bool {
		return f.Kind == check.Stray || f.Kind == check.LostRedis
	})
	for i, f := range report.Findings {
		if f.Tier != message.Cold.String() && (len(f.Files) == 0 || f.Files[0] == folder.WarmDir) {
			report.Findings[i].Files = []string{location + "mirror/"}
		}
	}
	return report, err
}

// startScrub runs the shard's scrub until the shard starts to stop.
func (v *servedShard) startScrub(db *rocks.DB, objects *bucket.Bucket) {
	config := v.c.config
	if config.ScrubPace == nil {
		return
	}
	v.scrub = check.NewScrubber(check.ScrubConfig{
		Broker: v.broker, DB: db, Objects: config.BucketReaders.Apply(objects), WarmDir: v.mirror.Dir, ColdPrefix: locationOf(objects),
		Pace: config.ScrubPace, Mend: v.mirror.MendBlock, Advice: "run `tierq cluster check`", Now: config.Now, Log: v.c.log.With("shard", v.shard),
	})
	v.calls.Go(func() { v.scrub.Run(v.serving) })
}

// ScrubStatus sums the progress of the scrub in the shards that this node serves.
func (c *Cluster) ScrubStatus() (all check.ScrubStatus) {
	c.eachServed(func(v *servedShard) { all.Add(v.scrub.Status()) })
	return all
}
