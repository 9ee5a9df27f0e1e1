package console

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/s3test"
)

const latestJobs, archive = `[aria-label="Latest jobs"]`, `[aria-label="Archive by date"]`

// scenes runs each scene as a subtest. They share a server and a browser, which are slow to start.
func scenes(t *testing.T, s *testServer, all map[string]func(*testing.T, *testServer, *browser)) {
	b := s.browse("")
	for _, name := range slices.Sorted(maps.Keys(all)) {
		t.Run(name, func(own *testing.T) {
			b.t, s.t = own, own
			defer func() { b.t, s.t = t, t }()
			all[name](own, s, b)
		})
	}
}

// reload has the page load its figures now, without waiting for its timer.
func (b *browser) reload() { evaluate[bool](b, `dispatchEvent(new Event('refresh'))`) }

// intercept has a script stand in for the page's next request that is not a read. The script may call send.
func (b *browser) intercept(script string) {
	evaluate[bool](b, `(real => !(window.fetch = (url, options) => {
		if ((options.method ?? 'GET') === 'GET') return real(url, options);
		window.fetch = real;
		const send = () => real(url, options);
		return `+script+`;
	}))(fetch)`)
}

func TestTheConsoleClaimsOnlyWhatHappened(t *testing.T) {
	scenes(t, start(t, server.Config{}), map[string]func(*testing.T, *testServer, *browser){
		"a dead-letter queue is made, deleted and made again": deadLetterQueueComesAndGoes,
		"a duplicate is not called sent":                      duplicatesAreNamed,
		"a double click is one press":                         doubleClickIsOnePress,
		"another admin's edit is shown and kept":              conflictsAreShown,
		"awkward tags stay as they are":                       awkwardTagsSurvive,
		"a move says what moved":                              movesSayWhatMoved,
		"a job says what holds it up, and how it ended":       jobsExplainThemselves,
	})
}

func deadLetterQueueComesAndGoes(t *testing.T, s *testServer, b *browser) {
	b.visit("")
	b.press("New queue")
	b.fill("name", "pay.fifo")
	b.press("Retries")
	b.fill("dead_letter.queue", "pay-dead")
	b.fill("dead_letter.max_receives", "5000")
	b.expect("400 (Bad Request) " + s.URL + "/v1/queues/pay.fifo")
	b.press("Create")
	b.see(".outcome", "Receives before dead must be from 1 to 1000")
	b.shoot("create-refused")
	_, err := s.api.Queue("pay-dead").Info(t.Context())
	require.Equal(t, "queue_not_found", client.CodeOf(err), "a refused form leaves nothing behind")
	b.fill("dead_letter.max_receives", "")
	b.submit("Create", "Created pay.fifo. Created pay-dead for its dead letters.")
	require.Equal(t, client.DeadLetter{Queue: "pay-dead", MaxReceives: 5}, *s.info("pay.fifo").DeadLetter.Value)

	b.visit("#/queues/pay-dead")
	b.press("Delete")
	b.see("dialog", "It takes the dead letters of pay.fifo.")
	b.fill("confirm", "pay-dead")
	b.submit("Delete", "Deleted pay-dead")
	b.see("[aria-label=Queues] .badge", "Dead-letter queue missing")
	b.visit("#/queues/pay.fifo")
	b.see(".banner", "The dead-letter queue pay-dead is missing")
	b.see("[aria-label=Settings]", "pay-dead (missing)")
	b.shoot("dead-letter-queue-missing")
	b.press("Create it")
	b.see("[aria-label=Settings] a", "pay-dead")
	require.False(t, s.info("pay.fifo").Stats.DeadLetterMissing)
}

func duplicatesAreNamed(t *testing.T, s *testServer, b *browser) {
	s.create("once", client.Settings{})
	send := func(dedupID, notice string) {
		b.visit("#/queues/once")
		b.press("Send")
		b.fill("dedup_id", dedupID)
		b.submit("Send", notice)
	}
	send("a", "Sent ")
	send("a", "this is a duplicate of ")
	require.EqualValues(t, 1, s.info("once").Stats.Ready)

	b.visit("#/queues/once")
	b.intercept(`send().then(() => Promise.reject(new TypeError('the reply is lost')))`)
	b.press("Send")
	b.fill("body", "again")
	b.press("Send")
	b.see(".outcome", "may or may not have been made")
	b.submit("Send", "this is a duplicate of ")
	require.EqualValues(t, 2, s.info("once").Stats.Ready)

	b.press("Send")
	b.fill("body", "again")
	b.submit("Send", "Sent ")
	require.EqualValues(t, 3, s.info("once").Stats.Ready, "once a send has its answer, the same text is a new message")
}

func doubleClickIsOnePress(t *testing.T, s *testServer, b *browser) {
	s.create("clicked", client.Settings{})
	b.visit("#/queues/clicked")
	b.press("Pause")
	b.see(actions, "Resume")
	b.intercept(`(window.sent = true, send())`)
	at := evaluate[[2]float64](b, `(box => [box.x + 5, box.y + 5])(document.querySelector('[data-key=pause]').getBoundingClientRect())`)
	b.do(chromedp.MouseClickXY(at[0], at[1], chromedp.ClickCount(2)))
	require.False(t, evaluate[bool](b, `'sent' in window`))
	require.True(t, *s.info("clicked").Paused)
}

func conflictsAreShown(t *testing.T, s *testServer, b *browser) {
	const day = 86400
	settings := func(retention, firstRetry client.Seconds, tags map[string]string) client.Settings {
		backoff := client.Removable[client.Backoff]{Given: true, Value: &client.Backoff{Initial: firstRetry}}
		return client.Settings{Retention: &retention, Backoff: backoff, Tags: tags}
	}
	s.create("shared", settings(day, 1, map[string]string{"old": "1"}))
	b.visit("#/queues/shared")
	b.press("Edit")
	b.see("dialog", "Settings of shared")
	s.create("shared", settings(30*day, 9, map[string]string{"old": "1", "theirs": "2"}))
	b.fill("retention_seconds", "2d")
	b.fill("backoff.factor", "3")
	b.fill("tags", "mine=3")
	b.press("Save")
	b.seeAll("dialog td:last-child", "Replaced by yours", "Kept", "Merged with yours")
	b.shoot("conflict")
	b.press("Save anyway")
	b.see("dialog", "Messages older than 2d are dropped")

	s.create("shared", client.Settings{Retention: new(client.Seconds(60 * day))})
	b.expect("status of 412")
	b.press("Save and drop")
	b.see(".outcome", "has just been changed, so nothing was saved")
	require.EqualValues(t, 60*day, *s.info("shared").Retention)

	b.press("Save")
	b.see("dialog td", "60d")
	b.press("Save anyway")
	b.submit("Save and drop", "Saved shared")
	got := s.info("shared")
	b.press("Edit") // at once, while the page may still have the old settings
	b.see("dialog", "Settings of shared")
	b.fill("backoff.factor", "4")
	b.submit("Save", "Saved shared")
	require.EqualValues(t, 2*day, *got.Retention)
	require.Equal(t, client.Backoff{Initial: 9, Factor: 3}, *got.Backoff.Value)
	require.Equal(t, map[string]string{"theirs": "2", "mine": "3"}, got.Tags)
}

func awkwardTagsSurvive(t *testing.T, s *testServer, b *browser) {
	tags := map[string]string{"note": "two\r\nlines", "a=b": "c=d", " padded ": " so ", "quoted": `"q"`, "empty": ""} //nolint:gocritic // The spaces are the case.
	s.create("tagged", client.Settings{Tags: tags})
	b.visit("#/queues/tagged")
	b.press("Edit")
	b.fill("delay_seconds", "6M")
	b.press("Save")
	b.see(".outcome", "minutes or months")
	b.fill("delay_seconds", "6m")
	b.submit("Save", "Saved tagged")
	require.Equal(t, tags, s.info("tagged").Tags)

	b.visit("#/queues/tagged")
	b.press("Edit")
	b.see("dialog", "Settings of tagged")
	b.fill("tags", b.texts("dialog textarea")[0]+"\nadded=1")
	b.submit("Save", "Saved tagged")
	tags["added"] = "1"
	require.Equal(t, tags, s.info("tagged").Tags)
}

func movesSayWhatMoved(_ *testing.T, s *testServer, b *browser) {
	q := s.create("frozen", client.Settings{})
	s.send(q, numbered("m", 3)...)
	s.move(q, "cold")
	b.visit("#/queues/frozen")
	b.press("Move")
	b.submit("Move", "Nothing moved")
	s.send(q, numbered("m", 1)...)
	b.press("Move")
	b.submit("Move", "The rest stays cold")
}

func jobsExplainThemselves(t *testing.T, s *testServer, b *browser) {
	source := s.create("source", client.Settings{})
	s.send(source, numbered("m", 50)...)
	s.create("full", client.Settings{Quota: client.QueueQuota{Bytes: new(int64(1))}})
	id, err := source.Replay(t.Context(), "full", client.Filter{}, 0)
	require.NoError(t, err)
	awaitJob := func(reached func(client.Job) bool) {
		require.Eventually(t, func() bool {
			job, err := s.api.Job(context.Background(), id)
			return err == nil && reached(job)
		}, patience, 20*time.Millisecond)
	}
	awaitJob(func(job client.Job) bool { return job.Waiting != "" })
	b.visit("#/queues/source")
	b.see(latestJobs+" .badge", "Waiting")
	b.see(latestJobs, "the queue's quota of 1 bytes")
	b.shoot("job-waiting")

	b.press("Cancel job")
	_, err = source.Purge(t.Context())
	require.NoError(t, err)
	awaitJob(func(job client.Job) bool { return job.State == "done" && job.Waiting == "" })
	b.submit("Stop it", "Nothing was cancelled: the replay had already ended, at 0 of 50.")
	b.see(latestJobs, "The other 50 had gone")

	b.intercept(`new Promise(resolve => window.release = () => resolve(send()))`)
	b.press("Purge")
	b.fill("confirm", "source")
	b.press("Purge")
	b.seeAll("dialog button", "Close", "Purge")
	b.see(".outcome", "Closing this does not stop the request")
	b.press("Close")
	evaluate[bool](b, `!release()`)
	b.see(".toast", "Purged 0 messages")

	b.visit("#/jobs") // away from the queue, whose page would ask for it while it is gone
	require.NoError(t, source.Delete(t.Context()))
	s.Advance(time.Second)
	s.create("source", client.Settings{})
	b.visit("#/queues/source")
	b.see("h1", "source")
	require.Empty(t, b.texts(latestJobs), "that job was of an earlier queue")
	b.visit("#/jobs")
	b.see("td", "source (deleted) → full")
	require.NotContains(t, b.texts("td a"), "source")
	require.NoError(t, s.api.Queue("full").Delete(t.Context()))
	s.create("full", client.Settings{})
	b.see("td", "source (deleted) → full (deleted)")
}

// archiveCardFollowsABucket runs within the cluster's test, whose bucket takes many seconds to start.
func archiveCardFollowsABucket(t *testing.T, bucket *s3test.Server) {
	s3test.Setenv(t)
	s := start(t, server.Config{ColdURL: bucket.URL("console")})
	q := s.create("orders", client.Settings{})
	for day, gap := range []time.Duration{1, 2, 1} {
		s.send(q, numbered(fmt.Sprint("day", day), 10*(day+1))...)
		s.move(q, "cold")
		s.Advance(gap * 24 * time.Hour)
	}
	require.NotEmpty(t, bucket.Keys(t, "console"))

	b := s.browse("#/queues/orders")
	b.see(archive+" header", "60 messages in files")
	b.press("List 3 days")
	b.seeAll(archive+" td:nth-child(odd)", "2030-01-04", "30", "2030-01-02", "20", "2030-01-01", "10")
	b.shoot("archive")
	evaluate[bool](b, `!document.querySelectorAll(%s)[1].click()`, archive+" a")
	b.see("tbody tr:first-child code", "day1 1")
	require.Len(t, b.texts(bodies), 20)

	_, err := q.Ack(t.Context(), s.lease(q, 1)...)
	require.NoError(t, err)
	b.reload()
	b.see(archive, "1 of them can no longer be received")

	b.press("Purge")
	b.fill("confirm", "orders")
	b.submit("Purge", "Purged 59 messages")
	b.await(`/60 of them can no longer|Nothing is archived/.test(document.querySelector(%s).textContent)`, archive)
	s.Advance(time.Hour)
	b.reload()
	b.see(archive, "Nothing is archived")
}
