package mover

import (
	"slices"
	"time"

	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/health"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
)

const (
	archiveKind = "archive"
	// A move that keeps failing is tried again well within failureLife. An older failure is of a move that is no longer needed.
	failureLife = 4 * maxBackoff
	maxFailures = 16
)

// tolerableLag is how long a move out of each tier may be overdue.
var tolerableLag = [message.Tiers]time.Duration{message.Hot: 5 * time.Minute, message.Warm: time.Hour}

// Findings reports moves that fail or are long overdue.
func (a Activity) Findings() (found []health.Finding) {
	for _, r := range a.Failing {
		code, of := health.MovesFailing, ""
		if r.Kind == archiveKind {
			code = health.ArchiveFailing
		}
		if r.Queue.Name != "" {
			of = " of " + r.Queue.Tenant + "/" + r.Queue.ShortName()
		}
		found = append(found, health.Found(code, r.Kind+of, "A move%s failed: %s.", of, r.Error))
	}
	for tier, lag := range a.Lag {
		if name := message.Tier(tier).String(); lag > tolerableLag[tier] {
			found = append(found, health.Found(health.MoverBehind, name, "Messages should have left the %s tier %s ago.", name, lag.Round(time.Second)))
		}
	}
	return found
}

// noteOutcome keeps a failed move among the failures until the same move succeeds. The caller holds mu.
func (l *moveLog) noteOutcome(r MoveRecord) {
	l.failures = slices.DeleteFunc(l.failures, func(f MoveRecord) bool { return f.Kind == r.Kind && f.Queue == r.Queue })
	if r.Error != "" {
		l.failures = append(l.failures[max(0, len(l.failures)+1-maxFailures):], r)
	}
}

// failing lists the failures that still stand. The caller holds mu.
func (l *moveLog) failing(now message.Time) []MoveRecord {
	return slices.DeleteFunc(slices.Clone(l.failures), func(f MoveRecord) bool { return now.Sub(f.At) > failureLife })
}

func (l *moveLog) lastArchiveRun() index.ArchiveRun {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.archiveRun
}

func (l *moveLog) setArchiveRun(run index.ArchiveRun) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.archiveRun = run
}

// loadArchiveRun only logs an error, since the record is no reason to refuse a start.
func (m *Mover) loadArchiveRun() {
	run, err := m.index.LastArchiveRun()
	if err != nil {
		m.log.Warn("cannot read the record of the last archive run", "error", err)
	}
	m.moveLog.setArchiveRun(run)
}

// archiveRunAfter returns the run as it stands once a move to the cold tier has ended, with that failure or with none.
func (m *Mover) archiveRunAfter(mv *move, failure string) index.ArchiveRun {
	run := m.moveLog.lastArchiveRun()
	if mv.began.Sub(run.At) >= coalesceWindow {
		run = index.ArchiveRun{}
	}
	if run.At, run.Error = m.now(), failure; failure == "" {
		messages, bytes := mv.size()
		run.Messages, run.Bytes = run.Messages+messages, run.Bytes+bytes
	}
	return run
}

// recordArchiveFailure stores only the first of several failures in a row. A success is stored in the move's own commit.
func (m *Mover) recordArchiveFailure(mv *move, failure string) {
	repeated, run := m.moveLog.lastArchiveRun().Error != "", m.archiveRunAfter(mv, failure)
	if m.moveLog.setArchiveRun(run); repeated {
		return
	}
	var batch rocks.Batch
	m.index.PutArchiveRun(&batch, run)
	if err := m.db.Write(&batch); err != nil {
		m.log.Warn("cannot record the failure of an archive run", "error", err)
	}
}
