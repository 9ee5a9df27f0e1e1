package metrics

import (
	"maps"
	"slices"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
)

const (
	// The server keeps the series of one queue and of one tenant for each memoryPerSeries of its memory budget.
	memoryPerSeries = 8 << 20
	maxSeries       = 1024
)

// history holds the series. Subjects that a caller asked about have a cache of their own, so that requests cannot evict the
// history of the busiest queues and tenants.
type history struct {
	server                 *series
	queues, tenants, asked seriesCache
}

// seriesCache holds the series of the most recently used subjects.
type seriesCache struct {
	*simplelru.LRU[Subject, *series]
	size int
}

func newHistory(memory int64) *history {
	size := int(min(max(memory/memoryPerSeries, 4), maxSeries))
	return &history{server: newSeries(), queues: newSeriesCache(size), tenants: newSeriesCache(size), asked: newSeriesCache(size / 2)}
}

func newSeriesCache(size int) seriesCache {
	lru, _ := simplelru.NewLRU[Subject, *series](size, nil) // it refuses only a size below 1
	return seriesCache{lru, size}
}

// keepBusiest makes sure that the first of the ranked subjects have a series. It leaves a quarter of the cache to subjects that
// were busy earlier, so that a short lull does not erase a subject's history.
func (s seriesCache) keepBusiest(ranked []Subject, start func(Subject) *series) {
	ranked = ranked[:min(len(ranked), s.size*3/4)]
	for _, subject := range ranked {
		s.Get(subject) // mark it as used, before a new subject can evict it
	}
	for _, subject := range ranked {
		if !s.Contains(subject) {
			s.Add(subject, start(subject))
		}
	}
}

func (h *history) record(s *snapshot, now message.Time) {
	queues, tenants := s.busiest()
	h.queues.keepBusiest(queues, h.promote)
	h.tenants.keepBusiest(tenants, h.promote)
	h.server.add(s.point(Subject{}, now))
	for _, cache := range h.caches() {
		for _, subject := range cache.Keys() {
			if p := s.point(subject, now); subject.queue != 0 && p.Queues+p.Topics == 0 {
				cache.Remove(subject)
			} else if series, kept := cache.Peek(subject); kept {
				series.add(p)
			}
		}
	}
}

// promote returns the series for a subject that has become busy: the one that a request has started, or else a new one.
func (h *history) promote(subject Subject) *series {
	if series, kept := h.asked.Peek(subject); kept {
		h.asked.Remove(subject)
		return series
	}
	return newSeries()
}

func (h *history) caches() []seriesCache { return []seriesCache{h.queues, h.tenants, h.asked} }

func (h *history) forget(tenant string) {
	for _, cache := range h.caches() {
		for _, subject := range cache.Keys() {
			if subject.Tenant == tenant {
				cache.Remove(subject)
			}
		}
	}
}

// points returns a subject's history. If it has none, points starts recording one.
func (h *history) points(subject Subject) []wire.Point {
	if subject == (Subject{}) {
		return h.server.points()
	}
	for _, cache := range h.caches() {
		if series, kept := cache.Get(subject); kept {
			return series.points()
		}
	}
	h.asked.Add(subject, newSeries())
	return nil
}

// Series returns a subject's history, followed by a point for the present.
func (sm *Sampler) Series(subject Subject) wire.Series {
	s, now := sm.current()
	sm.mu.Lock()
	points := sm.history.points(subject)
	sm.mu.Unlock()
	if len(points) == 0 || points[len(points)-1].At < wire.Time(now) {
		points = append(points, s.point(subject, now))
	}
	return wire.Series{Points: points}
}

func (s *snapshot) point(subject Subject, now message.Time) wire.Point {
	return wire.Point{At: wire.Time(now), Figures: s.tallyOf(subject).figures(now)}
}

// activity is the number of messages in the queues, plus the number sent and acknowledged in a minute.
func (t tally) activity() float64 {
	return float64(t.Counts.Ready+t.Counts.InFlight+t.Counts.Delayed+t.Counts.Damaged) + 60*(t.sendRate+t.ackRate)
}

// rankSubjects lists the queues and the tenants that could get a series, busiest first.
func (s *snapshot) rankSubjects() (queues, tenants []Subject) {
	charted := only(s.rows, func(r row) bool { return r.isQueue() || r.isTopic() })
	rows := sortDescending(charted, func(r row) float64 { return r.tally().activity() })
	for _, r := range rows[:min(len(rows), maxSeries)] {
		queues = append(queues, QueueSubject(r.Ref))
	}
	names := sortDescending(slices.Sorted(maps.Keys(s.tenants)), func(name string) float64 { return s.tenants[name].activity() })
	for _, name := range names[:min(len(names), maxSeries)] {
		tenants = append(tenants, Subject{Tenant: name})
	}
	return queues, tenants
}
