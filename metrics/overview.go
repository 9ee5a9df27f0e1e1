package metrics

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
)

// ByName is the default sort, and the order of a snapshot's rows.
const ByName = "name"

// sortKeys has the key of each of the other sorts.
var sortKeys = map[string]func(row) float64{
	"ready":     func(r row) float64 { return float64(r.Counts.Ready) },
	"in_flight": func(r row) float64 { return float64(r.Counts.InFlight) },
	"delayed":   func(r row) float64 { return float64(r.Counts.Delayed) },
	"oldest":    oldness,
	"bytes":     func(r row) float64 { return float64(r.bytes()) },
	"send_rate": func(r row) float64 { return r.sendRate },
}

// oldness rises with the age of the oldest ready message, and is zero without one.
func oldness(r row) float64 {
	const farFuture = 1 << 52 // differences from it are exact in a float64
	if r.ReadySince == 0 {
		return 0
	}
	return float64(farFuture - r.ReadySince)
}

// Sorts lists the values of Page.Sort.
func Sorts() []string { return append([]string{ByName}, slices.Sorted(maps.Keys(sortKeys))...) }

// Page picks what an overview lists, which by default is queues.
type Page struct {
	Topics        bool   // list topics
	Topic         string // list this topic and its subscriptions
	SourcesOf     string // list the queues and subscriptions that send their dead letters to this queue
	Search        string // part of a name, in any letter case
	Sort          string
	Descending    bool
	Offset, Limit int
}

// Overview reports on all that the viewer may see.
func (sm *Sampler) Overview(v Viewer, page Page) wire.Overview {
	s, now := sm.current()
	listed := s.page(v.subject(), page)
	overview := wire.Overview{Totals: s.tallyOf(v.subject()).figures(now), Matched: listed.matched}
	for _, r := range listed.rows {
		if r.isTopic() {
			overview.Topics = append(overview.Topics, r.topicFigures(v, now))
		} else {
			overview.Queues = append(overview.Queues, r.queueFigures(now))
		}
	}
	if topic := s.topic(v.Tenant, page.Topic); topic != nil && v.subject().canName(*topic) {
		overview.Topics = append(overview.Topics, topic.topicFigures(v, now))
	}
	overview.Forgotten = s.forgotten(v.subject(), now)
	if v.Operator {
		for _, name := range sm.tenantNames(s) {
			overview.Tenants = append(overview.Tenants, wire.TenantFigures{Name: name, Figures: s.tenants[name].figures(now)})
		}
		overview.Server = sm.serverFigures(s.server.figures(now))
	}
	return overview
}

func (r listedRow) queueFigures(now message.Time) wire.QueueFigures {
	return wire.QueueFigures{
		Name: r.Ref.ShortName(), FIFO: r.FIFO, Paused: r.Paused, Stale: r.Stale, DeadLetterQueue: r.DeadLetterQueue, IsDeadLetter: r.isDeadLetter,
		Subscription: r.subscriptionFigures(now), Figures: r.tally().figures(now), ByPriority: wire.DepthsToShow(r.DepthByPriority()),
		DeadLetterMissing: r.deadLetterMissing,
	}
}

type pageKey struct {
	subject Subject
	page    Page
}

func (s *snapshot) page(subject Subject, page Page) listing {
	return s.pages.get(pageKey{subject, page}, func() listing {
		rows := s.listable(subject)
		matches := page.sorted(page.matching(rows))
		rest := matches[min(page.Offset, len(matches)):]
		return newListing(rest[:min(page.Limit, len(rest))], deadLetterQueuesOf(rows), len(matches))
	})
}

// tenantNames lists every tenant that is registered or has a queue.
func (sm *Sampler) tenantNames(s *snapshot) []string {
	names := slices.AppendSeq(sm.config.Tenants(), maps.Keys(s.tenants))
	slices.Sort(names)
	return slices.Compact(names)
}

// matching returns a new slice of the rows that the page is a part of.
func (p Page) matching(rows []row) []row {
	search := strings.ToLower(p.Search)
	return only(rows, func(r row) bool {
		return p.lists(r) && (search == "" || strings.Contains(strings.ToLower(cmp.Or(r.ForwardsTo, r.Ref.ShortName())), search))
	})
}

func (p Page) lists(r row) bool {
	switch {
	case p.Topics:
		return r.isTopic()
	case p.Topic != "":
		return r.Topic == p.Topic
	case p.SourcesOf != "":
		return r.DeadLetterQueue == p.SourcesOf
	}
	return r.isQueue()
}

// sorted orders rows as the page asks. Rows with equal keys stay in order of name.
func (p Page) sorted(rows []row) []row {
	key, byNumber := sortKeys[p.Sort]
	switch {
	case byNumber && p.Descending:
		return sortDescending(rows, key)
	case byNumber:
		return sortDescending(rows, func(r row) float64 { return -key(r) })
	case p.Descending:
		slices.Reverse(rows)
	}
	return rows
}

// sortDescending returns a sorted copy, in which equal items keep their order.
func sortDescending[T any](items []T, key func(T) float64) []T {
	type place struct {
		key   float64
		index int
	}
	places := make([]place, len(items))
	for i, item := range items {
		places[i] = place{key(item), i}
	}
	slices.SortFunc(places, func(a, b place) int { return cmp.Or(cmp.Compare(b.key, a.key), a.index-b.index) })
	sorted := make([]T, len(items))
	for i, p := range places {
		sorted[i] = items[p.index]
	}
	return sorted
}

// Archive sums a subject's segments by date. It reads only the index, never an archive file.
func (sm *Sampler) Archive(ctx context.Context, subject Subject) (archive wire.Archive, err error) {
	s, _ := sm.current()
	days := map[string]wire.ArchiveDay{}
	count := func(segment index.Range) error {
		date := segment.Oldest.UTC().Format(time.DateOnly)
		d := days[date]
		days[date] = wire.ArchiveDay{Date: date, Segments: d.Segments + 1, Messages: d.Messages + segment.Count, Bytes: d.Bytes + segment.Bytes}
		return nil
	}
	for _, r := range s.rowsOf(subject) {
		if r.Tiers[message.Cold].Bytes == 0 {
			continue
		}
		if err := sm.config.Tiers.Segments(ctx, r.Ref, count); err != nil {
			return archive, fmt.Errorf("list the segments of %s %s: %w", r.Ref.Kind(), r.Ref.ShortName(), err)
		}
	}
	for _, date := range slices.Sorted(maps.Keys(days)) {
		archive.Days = append(archive.Days, days[date])
	}
	return archive, nil
}
