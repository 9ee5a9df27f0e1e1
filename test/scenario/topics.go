package scenario

import (
	"fmt"
	"net/http"
	"time"

	"github.com/stretchr/testify/require"
)

// topicMark starts the name of a topic in a script.
const topicMark = "topic:"

func (p *player) subscribe(s step) (string, error) {
	require.Len(p.t, s.names, 1, "line %d", s.line)
	topic, q, settings := p.queue(s.subject), p.queue(s.names[0]), s.request(p.prefix)
	if start := p.filter(s).Get("start"); start != "" {
		settings["start"] = start
	}
	err := topic.Subscribe(p.t.Context(), q.Name, settings)
	if err == nil { // a message has the same id and send time in the topic and in each subscription
		q.ids, q.names, q.sentAt = topic.ids, topic.names, topic.sentAt
	}
	return "ok", err
}

func (p *player) counts(s step) (string, error) {
	var stats struct{ Published, Dropped, Unfinished, History int }
	err := p.queue(s.subject).Call(p.t.Context(), http.MethodGet, "/stats", nil, &stats)
	return fmt.Sprintf("published=%d dropped=%d unfinished=%d history=%d", stats.Published, stats.Dropped, stats.Unfinished, stats.History), err
}

// filtered waits until a new subscription's filter has read the topic's older messages.
func (p *player) filtered(s step) (string, error) {
	var err error
	require.Eventually(p.t, func() bool {
		var stats struct{ Unfiltered int }
		err = p.queue(s.subject).Call(p.t.Context(), http.MethodGet, "/stats", nil, &stats)
		return stats.Unfiltered == 0
	}, 20*time.Second, 5*time.Millisecond, "line %d", s.line)
	return "ok", err
}
