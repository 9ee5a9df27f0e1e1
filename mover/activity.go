package mover

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/message"
)

const (
	recentMoves = 50
	// Similar moves within coalesceWindow of each other share a record, so that a drain or a retry does not fill the list.
	coalesceWindow = time.Minute
)

// Activity is what the mover is doing, and has done since it started.
type Activity struct {
	Lag                [message.Tiers]time.Duration // how long the most overdue move out of each tier has been due
	NextArchive        message.Time                 // when the next move to cold is due; zero if warm is empty
	HotUsed, HotBudget int64
	Busy               []string     // the moves in progress, such as "archive acme/orders"
	Recent             []MoveRecord // newest first
	Failing            []MoveRecord // the latest failure of each move that is still being tried
	LastArchive        index.ArchiveRun
	Work               map[string]MoveTotals // by kind of move
}

// Add merges another mover's activity into a.
func (a *Activity) Add(b Activity) {
	for tier, lag := range b.Lag {
		a.Lag[tier] = max(a.Lag[tier], lag)
	}
	if b.NextArchive != 0 && (a.NextArchive == 0 || b.NextArchive < a.NextArchive) {
		a.NextArchive = b.NextArchive
	}
	a.HotUsed, a.HotBudget, a.Busy = a.HotUsed+b.HotUsed, a.HotBudget+b.HotBudget, append(a.Busy, b.Busy...)
	if b.LastArchive.At > a.LastArchive.At {
		a.LastArchive = b.LastArchive
	}
	a.Recent, a.Failing = append(a.Recent, b.Recent...), append(a.Failing, b.Failing...)
	slices.SortStableFunc(a.Recent, func(r, s MoveRecord) int { return int(s.At - r.At) })
	a.Recent = a.Recent[:min(len(a.Recent), recentMoves)]
	if a.Work == nil {
		a.Work = map[string]MoveTotals{}
	}
	for kind, w := range b.Work {
		sum := a.Work[kind]
		a.Work[kind] = MoveTotals{sum.Moves + w.Moves, sum.Failures + w.Failures, sum.Bytes + w.Bytes}
	}
}

// MoveRecord describes a move that has ended.
type MoveRecord struct {
	At              message.Time
	Kind            string
	Queue           message.QueueRef // zero if the move served several queues
	Messages, Bytes int64            // written or, if it wrote nothing, removed
	Took            time.Duration
	Error           string
}

// MoveTotals sums the moves of one kind.
type MoveTotals struct{ Moves, Failures, Bytes int64 }

// Stamp is a version of all Layouts together: it differs from an earlier Stamp if any of them may have changed in between.
type Stamp struct{ moves, hotFreed int64 }

// moveLog records the moves in progress, the latest ones to end, and totals.
type moveLog struct {
	mu     sync.Mutex // guards the fields below
	busy   map[*move]string
	recent []MoveRecord // oldest first
	work   map[string]MoveTotals
	ended  int64

	failures   []MoveRecord // oldest first
	archiveRun index.ArchiveRun
}

func newMoveLog() *moveLog {
	l := &moveLog{busy: map[*move]string{}, work: map[string]MoveTotals{}}
	for _, step := range Steps {
		kind, _, _ := strings.Cut(string(step), ".")
		l.work[kind] = MoveTotals{}
	}
	return l
}

func (mv *move) soleQueue() message.QueueRef {
	if len(mv.changes) != 1 {
		return message.QueueRef{}
	}
	return mv.changes[0].view.Queue
}

func (mv *move) size() (messages, bytes int64) {
	for _, c := range mv.changes {
		for _, p := range c.add {
			messages, bytes = messages+p.Count, bytes+p.Bytes
		}
		if len(c.add) == 0 {
			for _, r := range c.remove {
				messages, bytes = messages+r.Count, bytes+r.Bytes
			}
		}
	}
	return messages, bytes
}

func (l *moveLog) begin(mv *move) {
	text := mv.kind
	if q := mv.soleQueue(); q.Kind() == message.KindTopic {
		text += " topic " + q.Tenant + "/" + q.ShortName()
	} else if q.Name != "" {
		text += " " + q.String()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.busy[mv] = text
}

// end records a move's outcome. A move that its caller cancelled is not counted as a failure.
func (l *moveLog) end(mv *move, r MoveRecord, cancelled bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.busy, mv)
	if l.ended++; cancelled {
		return
	}
	l.noteOutcome(r)
	work := l.work[r.Kind]
	if r.Error == "" {
		work.Moves, work.Bytes = work.Moves+1, work.Bytes+r.Bytes
	} else {
		work.Failures++
	}
	l.work[r.Kind] = work
	if n := len(l.recent); n > 0 && r.continues(l.recent[n-1]) {
		last := l.recent[n-1]
		r.Messages, r.Bytes, r.Took = r.Messages+last.Messages, r.Bytes+last.Bytes, r.Took+last.Took
		l.recent[n-1] = r
		return
	}
	l.recent = append(l.recent[max(0, len(l.recent)+1-recentMoves):], r)
}

func (r MoveRecord) continues(last MoveRecord) bool {
	return r.Kind == last.Kind && r.Queue == last.Queue && (r.Error == "") == (last.Error == "") && r.At.Sub(last.At) < coalesceWindow
}

// Activity reports on the mover without any I/O. It works the lag out from what the tiers hold, and not from the
// worklists, so that the lag grows even if a worker hangs.
func (m *Mover) Activity() Activity {
	now, due := m.now(), m.earliestDue()
	a := Activity{HotBudget: m.budget.size()}
	a.Lag[message.Hot], a.Lag[message.Warm] = now.Sub(min(now, due.demote)), now.Sub(min(now, due.archive))
	if due.archive != never {
		a.NextArchive = due.archive
	}
	a.HotUsed, _ = m.budget.usage()
	m.moveLog.mu.Lock()
	defer m.moveLog.mu.Unlock()
	a.Busy, a.Recent, a.Work = slices.Sorted(maps.Values(m.moveLog.busy)), slices.Clone(m.moveLog.recent), maps.Clone(m.moveLog.work)
	a.Failing, a.LastArchive = m.moveLog.failing(now), m.moveLog.archiveRun
	slices.Reverse(a.Recent)
	return a
}

// dueTimes are when the first moves out of hot and warm are due, over all queues.
type dueTimes struct{ demote, archive message.Time }

// earliestDue visits the queues only if something has changed since the last call.
func (m *Mover) earliestDue() dueTimes {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.nextDue != nil {
		return *m.nextDue
	}
	due := dueTimes{never, never}
	for _, q := range m.queues {
		if len(q.refs) > 0 {
			age := q.policy.HotAge
			due.demote = min(due.demote, q.refs[0].SentAt.Add(age).Add(age/10)) // dueDemotion may wait a tenth longer
		}
		if q.stored.WarmBytes > 0 && q.archiveAt != 0 {
			due.archive = min(due.archive, q.archiveAt)
		}
	}
	m.nextDue = &due
	return due
}

// noteOldestWarm records when a queue's oldest warm range is due for the archive.
func (m *Mover) noteOldestWarm(s snapshot, r index.Range) {
	at := s.policy.archiveAt(r.Newest)
	m.mu.Lock()
	defer m.mu.Unlock()
	s.queue.archiveAt, m.nextDue = at, nil
}

// Stamp returns the current Stamp, at a cost that does not depend on the number of queues.
func (m *Mover) Stamp() Stamp {
	_, freed := m.budget.usage()
	m.moveLog.mu.Lock()
	defer m.moveLog.mu.Unlock()
	return Stamp{m.moveLog.ended, freed}
}

// Segments visits the index's range for each of a queue's archive files. It does not read the files.
func (m *Mover) Segments(ctx context.Context, queue message.QueueRef, visit func(index.Range) error) error {
	return m.index.SegmentsOf(queue.ID, func(r index.Range) error { return cmp.Or(ctx.Err(), visit(r)) })
}
