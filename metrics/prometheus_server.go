package metrics

import (
	"context"

	"github.com/tierq/tierq/internal/memory"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
)

var (
	buildInfo  = gauge("tierq_build_info", "Always 1.", "version")
	lastBackup = gauge("tierq_last_backup_timestamp_seconds", "Instant of the newest finished backup, or 0.")

	memoryUsed  = gauge("tierq_memory_used_bytes", "Memory that a kind of state takes.", "use")
	memoryLimit = gauge("tierq_memory_limit_bytes", "Memory that a kind of state may take now.", "use")

	hotUsed     = gauge("tierq_hot_used_bytes", "Memory that hot messages take.")
	hotBudget   = gauge("tierq_hot_budget_bytes", "Memory that hot messages may take before sends wait.")
	moverLag    = gauge("tierq_mover_lag_seconds", "How long the most overdue move out of a tier has been due.", "tier")
	nextArchive = gauge("tierq_mover_next_archive_timestamp_seconds", "When the next warm messages are due for the archive, or 0.")
	moves       = counter("tierq_mover_moves_total", "Finished moves.", "kind")
	movedBytes  = counter("tierq_mover_bytes_total", "Bytes that moves wrote or, for reclaim, freed.", "kind")
	moveErrors  = counter("tierq_mover_errors_total", "Failed attempts at a move.", "kind")

	diskFree     = gauge("tierq_disk_free_bytes", "Free space on the file system that holds a tier.", "tier")
	diskSize     = gauge("tierq_disk_size_bytes", "Size of the file system that holds a tier.", "tier")
	diskReserve  = gauge("tierq_disk_reserve_bytes", "Free space below which a tier takes no more.", "tier")
	diskRefusing = gauge("tierq_disk_refusing", "1 while sends are refused for lack of disk.")

	scrubRunning  = gauge("tierq_scrub_running", "1 during a pass of the scrub.")
	scrubFinished = gauge("tierq_scrub_last_finished_timestamp_seconds", "When the scrub last finished a pass, or 0.")
	scrubDamage   = counter("tierq_scrub_damaged_ranges_total", "Damaged blocks and segments that the scrub has met.")

	shardsOwned    = gauge("tierq_cluster_shards_owned", "Shards that this node should be serving.")
	shardsServed   = gauge("tierq_cluster_shards_served", "Shards that this node serves.")
	shardsUnserved = gauge("tierq_cluster_shards_unserved", "Shards of the whole cluster that no node serves, as far as this one can tell.")
)

func timestamp(t wire.Time) float64 { return float64(t) / 1000 }

func (sm *Sampler) collectServer(out sink) {
	out.put(buildInfo, 1, sm.config.Version)
	sm.collectHealth(out)
	if sm.config.Cluster != nil {
		sm.collectShards(out)
	}
	out.put(lastBackup, timestamp(wireTime(sm.config.LastBackup())))
	for use := range memory.Uses {
		out.put(memoryUsed, float64(sm.config.State.Used(use)), use.String())
		out.put(memoryLimit, float64(sm.config.State.Limit(use)), use.String())
	}
	sm.collectMover(out)
	sm.collectDisk(out)
	if scrub := sm.scrubFigures(); scrub.Enabled {
		out.put(scrubRunning, oneIf(scrub.Running))
		out.put(scrubFinished, timestamp(scrub.FinishedAt))
		out.put(scrubDamage, float64(scrub.DamagedRanges))
	}
}

func (sm *Sampler) collectShards(out sink) {
	var owned, served, unserved float64
	for _, shard := range sm.config.Cluster(context.Background()).Shards { // the call has a timeout of its own
		mine := shard.Owner == sm.config.Node
		owned += oneIf(mine)
		served += oneIf(mine && shard.Serving)
		unserved += oneIf(!shard.Serving)
	}
	out.put(shardsOwned, owned)
	out.put(shardsServed, served)
	out.put(shardsUnserved, unserved)
}

func (sm *Sampler) collectMover(out sink) {
	a := sm.config.Tiers.Activity()
	out.put(hotUsed, float64(a.HotUsed))
	out.put(hotBudget, float64(a.HotBudget))
	out.put(nextArchive, timestamp(wire.Time(a.NextArchive)))
	for _, tier := range []message.Tier{message.Hot, message.Warm} {
		out.put(moverLag, a.Lag[tier].Seconds(), tier.String())
	}
	for kind, work := range a.Work {
		out.put(moves, float64(work.Moves), kind)
		out.put(movedBytes, float64(work.Bytes), kind)
		out.put(moveErrors, float64(work.Failures), kind)
	}
}

func (sm *Sampler) collectDisk(out sink) {
	rooms := sm.config.Disk.Volumes()
	out.put(diskRefusing, oneIf(diskFigures(rooms).Refusing))
	for _, room := range rooms {
		if room.Total == 0 { // some network file systems report no size
			continue
		}
		for _, tier := range room.Tiers {
			out.put(diskFree, float64(room.Free), tier.String())
			out.put(diskSize, float64(room.Total), tier.String())
			out.put(diskReserve, float64(room.Reserve), tier.String())
		}
	}
}
