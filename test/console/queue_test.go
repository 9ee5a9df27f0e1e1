package console

import (
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/server"
)

const bodies = "td code"

func TestAQueueFromCreationToDeletion(t *testing.T) {
	s := start(t, server.Config{})
	b := s.browse("")
	b.see(".empty", "No queues yet")
	b.press("New queue")
	b.fill("name", "orders")
	b.fill("visibility_seconds", "soon")
	b.press("Create")
	b.see(".outcome", `Lease: "soon" is not a length of time`)
	b.fill("visibility_seconds", "1m 30s")
	b.submit("Create", "Created orders")
	require.EqualValues(t, 90, *s.info("orders").Visibility)

	b.see("h1", "orders")
	b.press("Send")
	b.fill("body", " two\nlines ")
	b.fill("attributes", "kind = greeting\n\nsum=1+1=2")
	b.submit("Send", "Sent ")
	b.seeAll(bodies, " two\nlines ")
	b.press("2030-01-01")
	b.see("dialog dd", "1+1=2")
	b.press("Close")

	b.press("Move")
	b.fill("to", "cold")
	b.submit("Move", "Moved orders to cold")
	b.see("[aria-label=Messages] td", "Cold")
	require.EqualValues(t, 1, s.info("orders").Stats.Tiers.Cold.Messages)

	b.press("Purge")
	b.fill("confirm", "order")
	b.keys(kb.Enter)
	b.see(".outcome", "Nothing was changed")
	require.EqualValues(t, 1, s.info("orders").Stats.Ready)
	b.fill("confirm", "orders")
	b.submit("Purge", "Purged 1 message.")
	b.see(".empty", "No messages")

	b.press("Delete")
	b.fill("confirm", "orders")
	b.submit("Delete", "Deleted orders")
	b.see(".empty", "No queues yet")
}

func TestEditingSendsOnlyWhatWasEdited(t *testing.T) {
	s := start(t, server.Config{})
	s.create("dead", client.Settings{})
	s.create("orders", diesInto("dead"))
	b := s.browse("#/queues/orders")
	b.press("Edit")
	b.see("dialog", "Settings of orders")
	s.create("orders", client.Settings{Visibility: new(client.Seconds(77))})
	b.fill("retention_seconds", "2 Days")
	b.press("Tiers")
	b.fill("tiers.hot_bytes", "64mib")
	b.press("Retries")
	b.fill("dead_letter.queue", "")
	b.fill("backoff.initial_seconds", "5")
	b.press("Save")
	b.seeAll("dialog td", "Lease", "30s", "1m 17s", "Kept")
	b.press("Save anyway")
	b.see("dialog", "Messages older than 2d are dropped")
	require.Zero(t, *s.info("orders").Retention)
	b.submit("Save and drop", "Saved orders")

	got := s.info("orders")
	require.EqualValues(t, 77, *got.Visibility)
	require.EqualValues(t, 2*86400, *got.Retention)
	require.EqualValues(t, 64<<20, *got.Tiers.HotBytes)
	require.EqualValues(t, 5, got.Backoff.Value.Initial)
	require.Nil(t, got.DeadLetter.Value)

	b.see("[aria-label=Settings] dd", "2d")
	b.expect("status of 400")
	b.press("Edit")
	b.fill("visibility_seconds", "8d")
	b.press("Save")
	b.see(".outcome", "Lease (in seconds) must be from")

	b.visit("")
	b.press("New queue")
	b.fill("name", "orders")
	b.expect("status of 412")
	b.press("Create")
	b.see(".outcome", "There is already a queue named orders")
}

func TestBrowsingLookingUpAndReplaying(t *testing.T) {
	s := start(t, server.Config{})
	s.create("again", client.Settings{})
	orders := s.create("orders", client.Settings{History: new(client.Seconds(86400))})
	early := s.send(orders, numbered("early", 3)...)
	_, err := orders.Ack(t.Context(), s.lease(orders, 2)...)
	require.NoError(t, err)
	s.move(orders, "cold")
	s.Advance(time.Hour)
	s.send(orders, numbered("late", 20)...)

	b := s.browse("#/queues/orders")
	b.see("tbody tr:first-child code", "late 20")
	b.press("Next page")
	b.seeAll(bodies, "early 3", "early 2", "early 1")
	b.fill("state", "acknowledged")
	b.fill("order", "oldest")
	b.press("Show")
	b.seeAll(bodies, "early 1", "early 2")
	b.fill("state", "")
	b.fill("to", "2030-01-01T12:30")
	b.press("Show")
	b.seeAll(bodies, "early 1", "early 2", "early 3")

	b.press("Replay")
	b.fill("into", "again")
	b.see(".tally", "The filter selects 3 messages")
	require.Zero(t, s.info("again").Stats.Ready)
	b.submit("Replay 3 messages", "The replay has started")
	b.see(`[aria-label="Latest jobs"] tr`, "Done")
	require.EqualValues(t, 3, s.info("again").Stats.Ready)

	b.fill("message", " "+early[2])
	b.keys(kb.Enter)
	b.see("dialog pre", "early 3")
	b.see("dialog .tier", "Cold")
	b.press("Delete message")
	b.submit("Delete", "Deleted the message")
	b.seeAll(bodies, "early 1", "early 2")
	b.expect("status of 404")
	b.press("Look up")
	b.see(".toast.bad", early[2])
}

func TestDeadLettersAreExplainedAndRedriven(t *testing.T) {
	s := start(t, server.Config{})
	s.create("dead", client.Settings{})
	orders := s.create("orders", diesInto("dead"))
	s.send(orders, numbered("m", 200)...)
	s.fail(orders, 200, "card declined")
	s.Advance(time.Second)

	b := s.browse("#/queues/orders")
	b.press("dead")
	b.see(`[aria-label="Dead letters"] td`, "card declined")
	b.press("Redrive")
	b.fill("rate", "1")
	b.submit("Redrive 200 messages", "The redrive has started")
	b.press("Jobs")
	b.see("h1", "Jobs")
	b.press("Cancel job")
	b.submit("Stop it", "Cancelled the redrive at ")
	b.see("[aria-label=Ended] tr", "Cancelled")
	require.Positive(t, s.info("dead").Stats.Ready)

	b.press("dead")
	b.press("Redrive")
	b.submit("Redrive ", "The redrive has started")
	b.see(`[aria-label="Latest jobs"] tr`, "Done")
	require.EqualValues(t, 200, s.info("orders").Stats.Ready)

	s.send(s.create("dead", client.Settings{}), numbered("stray", 1)...)
	b.press("Redrive")
	b.submit("Redrive 1 message", "The redrive has started")
	b.see(`[aria-label="Latest jobs"] tr`, "is not a dead letter")
}

func TestFormsReadValuesAsPeopleWriteThem(t *testing.T) {
	b := start(t, server.Config{}).browse("")
	parse := func(kind, text string) string {
		return evaluate[string](b, `import('./js/values.js').then(kinds => JSON.stringify(kinds[%s].parse(%s))).catch(() => 'refused')`, kind, text)
	}
	for _, c := range [][3]string{
		{"duration", "90", "90"}, {"duration", "1h30m", "5400"}, {"duration", "1.5 Hours", "5400"}, {"duration", "1 day, 2 min", "86520"},
		{"duration", "250ms", "0.25"}, {"duration", "-5s", "refused"}, {"duration", "1h30", "refused"}, {"duration", "3 months", "refused"},
		{"duration", "6M", "refused"}, {"duration", "1d 6 M", "refused"}, {"duration", "6m", "360"}, {"duration", "6 MIN", "360"},
		{"pairs", `"a=b" = "c\nd"`, `{"a=b":"c\nd"}`}, {"pairs", `a=say "b"`, `{"a":"say \"b\""}`},
		{"size", "512", "512"}, {"size", "1.5 KiB", "1536"}, {"size", "10gb", "10000000000"}, {"size", "1,5MB", "refused"},
		{"integer", "1,000", "1000"}, {"integer", "1,5", "refused"}, {"number", "1e999", "refused"},
		{"pairs", "a=1\r\n\r\n__proto__ = b=c", `{"a":"1","__proto__":"b=c"}`}, {"pairs", "a=1\na=2", "refused"}, {"pairs", "a", "refused"},
	} {
		require.Equal(t, c[2], parse(c[0], c[1]), "%s %q", c[0], c[1])
	}
	require.Empty(t, evaluate[[]int](b, `import('./js/values.js').then(({duration, size}) =>
		Array.from({length: 5000}, (_, i) => i * i * 64 + (i & 1) * i).filter(n => [duration, size].some(kind => kind.parse(kind.show(n)) !== n)))`))
}
