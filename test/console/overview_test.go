package console

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/server"
)

const queueNames = `[aria-label=Queues] a.name`

func TestTheFirstScreenNamesTheQueueThatIsBehind(t *testing.T) {
	s := start(t, server.Config{})
	s.send(s.create("dead", client.Settings{}), numbered("dead", 1)...)
	s.Advance(time.Hour)
	orders := s.create("orders", diesInto("dead"))
	s.send(orders, numbered("old", 30)...)
	s.move(orders, "cold")
	s.Advance(2*time.Hour + 5*time.Minute)
	s.send(orders, numbered("new", 12)...)
	s.send(s.create("fresh", client.Settings{}), numbered("fresh", 500)...)

	b := openBrowser(t, s.URL)
	b.do(chromedp.Navigate(s.URL + "/"))
	b.seeAll(".backlog h2", "orders")
	require.Equal(t, []string{"2h 5m", "42"}, b.texts(".backlog dd"))
	require.Equal(t, []string{"2h 5m", "2h 5m"}, b.texts(".late"), "the card and the row, and not the older dead letter")
	tiers := s.info("orders").Stats.Tiers
	require.Equal(t, fmt.Sprintf("Bytes: hot %d B, warm 0 B, cold %d B", tiers.Hot.Bytes, tiers.Cold.Bytes), b.texts(".backlog .bar title")[0])
	require.True(t, evaluate[bool](b, `document.querySelector('.backlog').getBoundingClientRect().bottom < innerHeight`))
	b.see(`[aria-label="Archive by date"] rect`, "2030-01-01: 30 messages")

	b.press("Pause")
	b.see(".backlog .badge", "Paused")
	require.True(t, *s.info("orders").Paused)
	b.see(".backlog button", "Resume")
	evaluate[bool](b, `!document.querySelector('.backlog [data-key=pause]').click()`)
	b.see(".toast", "Resumed orders")
	require.False(t, *s.info("orders").Paused)

	b.press("See oldest")
	b.see("tbody tr:first-child code", "old 1")
	b.press("Server")
	b.see(`[aria-label="Latest moves"] tr`, "Archive")
	b.see(`[aria-label=Room]`, " free of ")
	b.see(`[aria-label="Archive by date"] rect`, "2030-01-01: 30 messages")
}

func TestAChartHasACursorAndTwoSpans(t *testing.T) {
	const chart = `[aria-label="Messages by tier"]`
	s := start(t, server.Config{})
	orders := s.create("orders", client.Settings{})
	s.Clock.Advance(time.Hour)
	s.Metrics.Sample()
	s.Clock.Advance(2 * time.Hour)
	for _, tier := range []string{"cold", "warm"} {
		s.send(orders, numbered("m", 5)...)
		s.move(orders, tier)
		s.Clock.Advance(time.Minute)
		s.Metrics.Sample()
	}
	b := s.browse("#/queues/orders")
	b.seeAll(chart+" li", "Hot0", "Warm5", "Cold5")
	evaluate[bool](b, `document.querySelector(%s).focus(), true`, chart+" .plot")
	b.keys(kb.ArrowLeft)
	b.seeAll(chart+" li", "Hot0", "Warm0", "Cold5")
	b.see(chart+" small", "15:01:00")
	require.NotContains(t, b.texts(chart+" .labels span"), "13:00:00")
	b.press("Show day")
	b.see(chart+" .labels", "13:00:00")
}

func TestTheQueueListIsSearchedSortedAndPaged(t *testing.T) {
	s := start(t, server.Config{})
	for i := 1; i <= 28; i++ {
		s.send(s.create(fmt.Sprintf("q%02d", i), client.Settings{}), numbered("m", i)...)
	}
	b := s.browse("")
	b.see(".pager", "1–25 of 28")
	b.press("Next")
	b.seeAll(queueNames, "q03", "q02", "q01")
	b.press("Queue")
	b.see(".pager", "1–25 of 28")
	b.press("Next")
	b.seeAll(queueNames, "q26", "q27", "q28")

	b.keys("/" + kb.Backspace + "q0") // unlike a keyboard, chromedp types a key that the page has taken
	b.seeAll(queueNames, "q01", "q02", "q03", "q04", "q05", "q06", "q07", "q08", "q09")
	b.keys("7")
	b.seeAll(queueNames, "q07")
	b.do(chromedp.Reload())
	b.seeAll(queueNames, "q07")
	b.fill("search", "nothing")
	b.see(".empty", `No queue's name has "nothing"`)
}

func TestFocusSurvivesARefreshThatReordersTheRows(t *testing.T) {
	s := start(t, server.Config{})
	s.send(s.create("first", client.Settings{}), numbered("m", 2)...)
	second := s.create("second", client.Settings{})
	b := s.browse("")
	b.seeAll(queueNames, "first", "second")
	evaluate[bool](b, `document.querySelectorAll(%s)[1].focus(), true`, queueNames)

	s.send(second, numbered("m", 3)...)
	b.seeAll(queueNames, "second", "first")
	b.keys(kb.Enter)
	b.see("h1:focus", "second")
	b.keys(kb.Tab + kb.Enter)
	b.see("dialog", "Send to second")
	b.keys(kb.Escape)
	b.see("main button:focus", "Send")
}

func TestAHiddenTabDoesNotPoll(t *testing.T) {
	s := start(t, server.Config{})
	b := s.browse("")
	// The page gets timers that never fire, so that the test can see which it has set.
	evaluate[bool](b, `(() => {
		const [set, clear] = [setTimeout, clearTimeout];
		window.timers = new Set();
		window.setTimeout = () => {
			const id = set(() => {});
			timers.add(id);
			return id;
		};
		window.clearTimeout = id => (timers.delete(id), clear(id));
		window.show = visible => {
			Object.defineProperty(document, 'hidden', {value: !visible, configurable: true});
			document.dispatchEvent(new Event('visibilitychange'));
			return timers.size;
		};
		return true;
	})()`)
	evaluate[int](b, `show(true)`)
	b.await(`timers.size === 1`)
	require.Zero(t, evaluate[int](b, `show(false)`))

	// A load that ends while the tab is hidden must not plan another.
	s.create("orders", client.Settings{})
	evaluate[int](b, `(show(true), show(false))`)
	b.seeAll(queueNames, "orders")
	require.Zero(t, evaluate[int](b, `timers.size`))
}

func TestAnOutageKeepsTheLastFiguresAndSaysSo(t *testing.T) {
	s := start(t, server.Config{})
	s.create("orders", client.Settings{})
	b := s.browse("")
	b.expect("status of 503")
	s.Stop()
	b.see(".stale", "These figures are from")
	require.Equal(t, []string{"orders"}, b.texts(queueNames))
	s.Restart()
	b.await(`!document.querySelector('.stale')`)

	b.expect("status of 404")
	b.visit("#/queues/missing")
	b.see(".empty", "missing")
	b.press("Go to the overview")
	b.seeAll(queueNames, "orders")
}
