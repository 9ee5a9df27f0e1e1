package metrics

import (
	"slices"
	"strings"
	"time"

	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/mover/diskguard"
)

func (sm *Sampler) serverFigures(totals wire.Figures) *wire.ServerFigures {
	activity := sm.config.Tiers.Activity()
	return &wire.ServerFigures{
		Node: sm.config.Node, Totals: totals, Version: sm.config.Version, StartedAt: wire.Time(sm.startedAt),
		Disk: diskFigures(sm.config.Disk.Volumes()), HotUsedBytes: activity.HotUsed, HotBudgetBytes: activity.HotBudget,
		LastBackupAt: wireTime(sm.config.LastBackup()), Scrub: sm.scrubFigures(), Mover: moverFigures(activity),
	}
}

func wireTime(t time.Time) wire.Time {
	if t.IsZero() {
		return 0
	}
	return wire.Time(t.UnixMilli())
}

func diskFigures(rooms []diskguard.Volume) (d wire.DiskFigures) {
	for _, r := range rooms {
		if r.Total > 0 && (d.TotalBytes == 0 || r.Free-r.Reserve < d.FreeBytes-d.ReserveBytes) {
			d.FreeBytes, d.TotalBytes, d.ReserveBytes = r.Free, r.Total, r.Reserve
		}
		d.Refusing = d.Refusing || r.Refusing
	}
	return d
}

func (sm *Sampler) scrubFigures() wire.ScrubFigures {
	if sm.config.Scrub == nil {
		return wire.ScrubFigures{}
	}
	s := sm.config.Scrub()
	return wire.ScrubFigures{
		Enabled: true, Running: s.Running, DueAt: wireTime(s.Due), FinishedAt: wireTime(s.Finished),
		Bytes: s.Bytes, TotalBytes: s.Total, DamagedRanges: s.DamagedRanges,
	}
}

func moverFigures(a mover.Activity) wire.MoverFigures {
	m := wire.MoverFigures{Lag: wire.SecondsOf(slices.Max(a.Lag[:])), NextArchiveAt: wire.Time(a.NextArchive), Busy: a.Busy}
	if run := a.LastArchive; run.At != 0 {
		m.LastArchive = &wire.ArchiveRun{At: wire.Time(run.At), Messages: run.Messages, Bytes: run.Bytes, Error: run.Error}
	}
	for _, r := range a.Recent {
		move := wire.Move{
			At: wire.Time(r.At), Kind: r.Kind, Tenant: r.Queue.Tenant, Queue: r.Queue.Name,
			Messages: r.Messages, Bytes: r.Bytes, Seconds: wire.SecondsOf(r.Took), Error: r.Error,
		}
		if r.Queue.Kind() == message.KindTopic {
			move.Queue, move.Topic = "", r.Queue.ShortName()
			move.Error = strings.ReplaceAll(r.Error, "queue "+r.Queue.String(), "topic "+move.Tenant+"/"+move.Topic)
		}
		m.Recent = append(m.Recent, move)
	}
	return m
}
