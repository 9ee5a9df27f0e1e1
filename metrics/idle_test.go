package metrics_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/metrics"
)

// idleQueues never change. They keep the readings of their one survey, so that a test can spoil them.
type idleQueues struct {
	now      message.Time
	readings []broker.Reading
	surveys  int
}

func (q *idleQueues) Now() message.Time   { return q.now }
func (q *idleQueues) Stamp() broker.Stamp { return broker.Stamp{} }

func (q *idleQueues) Survey() broker.Survey {
	q.surveys++
	return broker.Survey{Queues: q.readings}
}

// A queue that is on no page and in no series is changed behind the sampler's back.
// Any pass over the queues would notice.
func TestSamplingAnIdleServerVisitsNoQueueAgain(t *testing.T) {
	queues := &idleQueues{now: 1}
	for i, name := range []string{"qa", "qb", "qc", "qd", "qe"} {
		r := broker.Reading{Ref: message.QueueRef{ID: message.QueueID(i + 1), Tenant: "acme", Name: name}}
		r.Counts.Ready = int64(10 - i)
		queues.readings = append(queues.readings, r)
	}
	w, viewer := metrics.New(metrics.Config{Queues: queues, MetricQueues: 2}), metrics.Viewer{Tenant: "acme", Prefix: "q"}
	current := func() (wire.Overview, string, int64) {
		queues.now = queues.now.Add(10 * time.Second)
		w.Sample()
		scrape, err := w.Prometheus(viewer)
		require.NoError(t, err)
		points := w.Series(metrics.Subject{Tenant: "acme", Prefix: "q"}).Points
		return w.Overview(viewer, metrics.Page{Sort: "ready", Descending: true, Limit: 2}), string(scrape), points[len(points)-1].Ready
	}
	overview, scrape, ready := current()
	require.EqualValues(t, 40, ready)
	require.Contains(t, scrape, `queue="qb"`)

	queues.readings[4].Counts.Ready = 1000
	overviewAgain, scrapeAgain, readyAgain := current()
	require.Equal(t, overview, overviewAgain)
	require.Equal(t, scrape, scrapeAgain)
	require.Equal(t, ready, readyAgain)
	require.Equal(t, 1, queues.surveys)
}
