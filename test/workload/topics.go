package workload

import (
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/history"
	"github.com/tierq/tierq/test/native"
)

// topic is a topic of the load, with the queues that it feeds.
type topic struct {
	history.Topic
	fed []*queue
}

// lag is how many messages the slowest subscription stays behind, which takes it into warm and cold.
const lag = 1000

// everyOther is a filter that splits most batches, and isEveryOther is what it means.
var everyOther = native.Fields{"place": []string{"0", "2", "4", "6", "8"}}

func isEveryOther(m native.Content) bool {
	place := m.Attributes["place"]
	return len(place) == 1 && strings.ContainsAny(place, "02468")
}

// openTopics makes a standard topic and a FIFO topic. The filtered subscription shares the dead-letter queue of an ordinary one.
func (l *Load) openTopics() {
	l.events = l.openTopic("events", l.partitioned(native.Fields{}))
	l.filtered = l.subscribe(l.events, "filtered", l.dead.History, history.Rules{MaxReceives: 2}, isEveryOther, native.Fields{"filter": everyOther})
	l.lagging = l.subscribe(l.events, "lagging", history.New(history.Standard), history.Rules{}, nil, native.Fields{})
	l.lagging.floor, l.lagging.tolerant = lag, true
	l.forwarded = l.open("forwarded", history.NewForwarded(), history.Rules{}, native.Fields{})
	l.forwarded.tolerant = true
	l.subscribeBySNS(l.events, l.forwarded)

	l.ledger = l.openTopic("ledger", l.partitioned(native.Fields{"fifo": true}))
	l.sequenced = l.subscribe(l.ledger, "sequenced", history.New(history.FIFO), history.Rules{}, nil, native.Fields{})
	l.emptied = l.subscribe(l.ledger, "emptied", history.New(history.FIFO), history.Rules{}, nil, native.Fields{})
	l.emptied.floor = 0
}

func (l *Load) openTopic(name string, settings native.Fields) *topic {
	t := &topic{Topic: history.Topic{Queue: l.client().Topic(name)}}
	settings["dedup_window_seconds"] = dedupWindow.Seconds()
	require.NoError(l.t, t.Put(l.t.Context(), settings))
	return t
}

func (l *Load) subscribe(t *topic, name string, h *history.History, rules history.Rules, matches func(native.Content) bool, settings native.Fields) *queue {
	q := l.newQueue(name, h, rules, settings)
	require.NoError(l.t, t.Subscribe(l.t.Context(), name, settings))
	t.feed(q, matches)
	return q
}

func (t *topic) feed(q *queue, matches func(native.Content) bool) {
	t.fed = append(t.fed, q)
	t.Subscriptions = append(t.Subscriptions, history.Subscription{Name: q.Name, History: q.History, Matches: matches})
}

// subscribeBySNS has the server copy each of a topic's messages into an ordinary queue.
func (l *Load) subscribeBySNS(t *topic, q *queue) {
	const place = ":us-east-1:000000000000:"
	form := url.Values{
		"Action": {"Subscribe"}, "Version": {"2010-03-31"},
		"TopicArn": {"arn:aws:sns" + place + t.Name}, "Protocol": {"sqs"}, "Endpoint": {"arn:aws:sqs" + place + q.Name},
		"Attributes.entry.1.key": {"RawMessageDelivery"}, "Attributes.entry.1.value": {"true"},
	}
	request, err := http.NewRequestWithContext(l.t.Context(), http.MethodPost, l.target.URL()+"/", strings.NewReader(form.Encode()))
	require.NoError(l.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if l.config.Token != "" {
		request.Header.Set("Authorization", "Bearer "+l.config.Token)
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(l.t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	require.NoError(l.t, err)
	require.Equal(l.t, http.StatusOK, response.StatusCode, "%s", reply)
	t.feed(q, nil)
}

func (l *Load) topics() []*topic { return []*topic{l.events, l.ledger} }
