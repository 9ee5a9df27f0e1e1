package browse

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/native"
)

// search follows a search to its end, and checks its progress on the way.
func (r *rig) search(o client.BrowseOptions, total int64) (all []client.Found, pages int) {
	r.t.Helper()
	var scanned int64
	for page, err := range r.q.Search(r.t.Context(), o) {
		require.NoError(r.t, err)
		require.Equal(r.t, total, page.Progress.Total)
		require.GreaterOrEqual(r.t, page.Progress.Scanned, scanned)
		require.Equal(r.t, page.Cursor == "", page.Progress.Scanned == total)
		all, scanned, pages = append(all, page.Messages...), page.Progress.Scanned, pages+1
	}
	return all, pages
}

func TestASearchCoversEveryTierAndTheHistory(t *testing.T) {
	s, r := start(t, server.Config{})
	var sent, ids []string
	for _, tier := range []string{"cold", "warm", "hot"} {
		sent = append(sent, r.send(len(sent), len(sent)+1500, 3)...)
		odd := client.Outgoing{Body: []byte("\xff order:7 " + tier), Attributes: []client.Attribute{{Name: "url", Value: "a:b"}, {Name: "tier", Value: tier}}}
		id, err := r.q.Send(t.Context(), odd)
		require.NoError(t, err)
		if sent, ids = append(sent, string(odd.Body)), append(ids, id...); tier != "hot" {
			r.move(tier)
		}
	}
	acknowledged := r.acknowledge(100)
	having := func(bodies []string, text string) []string {
		return slices.DeleteFunc(slices.Clone(bodies), func(body string) bool { return !strings.Contains(body, text) })
	}
	odd, all := having(sent, "order:7"), int64(len(sent))
	for _, c := range []struct {
		client.Filter
		want  []string
		total int64
	}{
		{client.Filter{Match: &client.Match{Contains: `"total":7}`}}, having(sent, `"total":7}`), all},
		{client.Filter{Match: &client.Match{Contains: "order:7"}}, odd, all},
		{client.Filter{Match: &client.Match{Contains: "orders"}}, []string{}, all}, // only in the archive's own fields
		{client.Filter{Match: &client.Match{Contains: `"order":3,`}, Group: "customer-0"}, sent[3:4], all},
		{client.Filter{Match: &client.Match{Contains: `"order":3,`}, Group: "customer-1"}, []string{}, all},
		{client.Filter{Match: &client.Match{Contains: `"order":1,`}, State: "acknowledged"}, having(acknowledged, `"order":1,`), 100},
		{client.Filter{Match: &client.Match{Attributes: map[string]string{"url": "a:b"}}}, odd, all},
		{client.Filter{Match: &client.Match{Attributes: map[string]string{"url": "a:b", "tier": "cold"}}}, odd[:1], all},
		{client.Filter{Match: &client.Match{IDs: ids}}, odd, 3},
		{client.Filter{Match: &client.Match{IDs: ids, Contains: "warm"}}, odd[1:2], 3},
		{client.Filter{Match: &client.Match{IDs: []string{"00000000-0000-4000-8000-000000000001"}}}, []string{}, 0},
	} {
		exported, err := r.export(r.q, c.Filter)
		require.NoError(t, err)
		require.True(t, slices.Equal(c.want, exported), "%+v", c.Filter)
		for _, oldest := range []bool{true, false} {
			found, _ := r.search(client.BrowseOptions{Filter: c.Filter, Oldest: oldest, Limit: 7}, c.total)
			if !oldest {
				slices.Reverse(found)
			}
			require.True(t, slices.Equal(c.want, bodiesOf(found)), "%+v gave %q", c.Filter, bodiesOf(found))
		}
	}
	for cause, m := range map[string]client.Match{
		"at most 1024 bytes": {Contains: strings.Repeat("x", 1025)}, "UTF-8": {Contains: "\xff"},
		"NAME:VALUE": {Attributes: map[string]string{"": "x"}}, "not a message id": {IDs: []string{""}},
		"IDs, is empty": {Contains: "x", IDs: []string{}}, "Match, or": {},
	} {
		_, _, err := r.q.Browse(t.Context(), client.BrowseOptions{Filter: client.Filter{Match: &m}})
		require.ErrorContains(t, err, cause)
	}

	damageArchive(t, s)
	unreadable := slices.DeleteFunc(r.browse(r.q, client.BrowseOptions{Limit: 1000}), func(m client.Found) bool { return m.State != "damaged" })
	found, _ := r.search(client.BrowseOptions{Filter: client.Filter{Match: &client.Match{Contains: "in no body"}}, Limit: 400}, all)
	require.NotEmpty(t, found, "a message that cannot be read may match")
	require.Equal(t, unreadable, found)
}

func TestOneCallOfASearchIsBounded(t *testing.T) {
	const count = 270_000
	s, r := start(t, server.Config{})
	q, err := s.Broker.Queue(broker.DefaultTenant, "orders")
	require.NoError(t, err)
	fill(t, q, count, 0)
	for oldest, order := range map[bool]int{true: count - 1, false: 0} {
		found, pages := r.search(client.BrowseOptions{Filter: client.Filter{Match: &client.Match{Contains: fmt.Sprintf(`"order":%d,`, order)}}, Oldest: oldest}, count)
		require.Len(t, found, 1)
		require.Greater(t, pages, 1)
	}
}

func TestAStoryFollowsAMessageToItsEnd(t *testing.T) {
	s, r := start(t, server.Config{})
	dead, copies := r.put("dead", native.Fields{}), r.put("copies", native.Fields{})
	r.put("orders", native.Fields{"dead_letter": native.Fields{"queue": "dead", "max_receives": 2}})
	raw := native.Client{URL: func() string { return r.url }}.Queue("orders")
	later := func() client.Time {
		s.Clock.Advance(time.Second)
		return client.Time(s.Clock.Now().UnixMilli())
	}
	deliver := func(answer string, fields native.Fields) client.Time {
		at := later()
		got, err := raw.Receive(t.Context(), native.Fields{})
		require.NoError(t, err)
		_, err = raw.Answer(t.Context(), answer, native.Receipts(got.Messages), fields)
		require.NoError(t, err)
		return at
	}
	fail := func(reason string) client.Time {
		return deliver("nack", native.Fields{"error": reason, "delay_seconds": 0})
	}
	requireStory := func(q *client.Queue, want ...client.Event) {
		t.Helper()
		found := r.browse(q, client.BrowseOptions{Filter: client.Filter{Match: &client.Match{Contains: `"order":0`}}})
		require.Len(t, found, 1)
		require.Equal(t, want, found[0].Story)
		m, err := q.Message(t.Context(), found[0].ID)
		require.NoError(t, err)
		require.Equal(t, want, m.Story)
	}

	story := []client.Event{{Event: "sent", At: later(), Queue: "orders"}}
	r.send(0, 1, 1)
	requireStory(r.q, story...)
	story = append(story, client.Event{Event: "received", At: fail("timeout"), Queue: "orders", Count: 2},
		client.Event{Event: "failed", Error: "declined"}, client.Event{Event: "dead_lettered", At: fail("declined"), Queue: "orders"})
	requireStory(dead, story...)

	story = append(story, client.Event{Event: "redriven", At: later(), Queue: "orders", Count: 1})
	job, err := dead.Redrive(t.Context(), client.RedriveOptions{})
	require.NoError(t, err)
	r.await(job, ended)
	story = append(story, client.Event{Event: "received", At: fail("busy"), Queue: "orders", Count: 2},
		client.Event{Event: "failed", Error: "busy"}, client.Event{Event: "acknowledged"})
	deliver("ack", nil)
	r.move("cold")
	s.Restart()
	requireStory(r.q, story...)

	replayed := client.Event{Event: "replayed", At: later(), Queue: "copies"}
	r.await(r.replay("copies", client.Filter{}, 0), ended)
	requireStory(copies, story[0], replayed)

	r.send(1, 2, 1)
	deliver("ack", nil)
	newest := r.browse(r.q, client.BrowseOptions{})[0]
	require.Equal(t, []client.Event{{Event: "received", Queue: "orders", Count: 1}, {Event: "acknowledged"}}, newest.Story[1:])
}
