package console

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	devtools "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/server"
)

func TestDailyWork(t *testing.T) {
	scenes(t, start(t, server.Config{}), map[string]func(*testing.T, *testServer, *browser){
		"pages turn both ways":                       pagesTurnBothWays,
		"a search stops and continues":               searchStopsAndContinues,
		"bodies show as text, JSON and hex":          bodiesShowAsTextJSONAndHex,
		"a message tells its story, or that it went": aMessageTellsItsStory,
		"actions keep to their count":                actionsKeepToTheirCount,
		"ticked messages are acted on":               tickedMessagesAreActedOn,
		"a send takes a priority and a time":         urgentAndTimedSends,
		"schedules are made, edited and removed":     schedulesAreEdited,
		"groups are paused, resumed and purged":      groupsArePausedAndPurged,
		"all queues resume at once":                  allQueuesResume,
	})
}

// open goes to an address without loading the console again, and clears the notices of earlier work.
func (b *browser) open(address string) {
	b.t.Helper()
	evaluate[string](b, `toasts.replaceChildren(), document.querySelector('main').dataset.left = location.hash = %s`, address)
	b.await(`document.querySelector('main:not([inert], [data-left]) h1')`)
}

// pressLabelled clicks the control that has an aria-label.
func (b *browser) pressLabelled(label string) {
	b.t.Helper()
	control := `[aria-label="` + label + `"]`
	b.await(`document.querySelector(%s)`, control)
	evaluate[bool](b, `!document.querySelector(%s).click()`, control)
}

// download presses a button, and returns the content of the file that the browser saves.
func (b *browser) download(label, file string) string {
	b.t.Helper()
	folder := b.t.TempDir()
	b.do(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, devtools.SetDownloadBehavior, devtools.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: folder})
		return err
	}))
	b.press(label)
	var content []byte
	require.Eventually(b.t, func() bool {
		content, _ = os.ReadFile(filepath.Join(folder, file)) // the file is missing or empty until it is complete
		return len(content) > 0
	}, patience, 10*time.Millisecond)
	return string(content)
}

func pagesTurnBothWays(_ *testing.T, s *testServer, b *browser) {
	s.Advance(234 * time.Millisecond)
	s.send(s.create("paged", client.Settings{}), append(numbered("m", 44), client.Outgoing{Body: []byte(strings.Repeat("é", 1001))})...)
	b.open("#/queues/paged")
	b.see(".results tbody tr:first-child", s.Clock.Now().Format("2006-01-02 15:04:05")+".234")
	b.see(".results tbody tr:first-child .number", "2,002")
	for _, turn := range [][2]string{{"Next page", "m 25"}, {"Next page", "m 5"}, {"Previous page", "m 25"}, {"Previous page", "éé"}} {
		b.press(turn[0])
		b.see(".results tbody tr:first-child code", turn[1])
	}
	b.seeAll(`.results [aria-disabled=true]`, "First page", "Previous page")
}

// stepwise makes the server answer one match to a call, and holds each call after the first until step is called.
const stepwise = `(real => {
	window.fetch = async (address, options) => {
		if (!address.includes('contains=needle')) return real(address, options);
		if (address.includes('cursor=')) await new Promise(resolve => window.step = () => { window.step = null; resolve(); return true; });
		return real(address.replace(/limit=\d+/, 'limit=1'), options);
	};
	return true;
})(fetch)`

func searchStopsAndContinues(_ *testing.T, s *testServer, b *browser) {
	q := s.create("searched", client.Settings{})
	s.send(q, numbered("hay", 5)...)
	s.send(q, client.Outgoing{Body: []byte("a <needle> in cold"), Attributes: []client.Attribute{{Name: "url", Value: "http://a"}}})
	s.move(q, "cold")
	s.send(q, numbered("needle", 2)...)
	b.open("#/queues/searched")
	b.fill("attribute", "url:http://a")
	b.press("Show")
	b.seeAll(bodies, "a <needle> in cold")

	evaluate[bool](b, stepwise)
	b.fill("attribute", "")
	b.fill("contains", "needle")
	b.press("Show")
	b.see(".searching", "Searching at 1 of 8 messages: 1 found so far")
	b.shoot("searching")
	b.press("Stop")
	b.await(`window.step?.()`) // its reply comes too late, and must not be added
	b.see(".searching", "Stopped at 1 of 8")
	b.press("Continue")
	b.await(`(window.step?.(), !document.querySelector('.searching'))`)
	b.seeAll(bodies, "needle 2", "needle 1", "a <needle> in cold")
	b.seeAll("mark", "needle", "needle", "needle")

	b.fill("contains", "thread")
	b.press("Show")
	b.see(".empty", "No message matches")
}

func bodiesShowAsTextJSONAndHex(t *testing.T, s *testServer, b *browser) {
	const order = `{"id":12345678901234567890,"note":"a, \"b\": {c}","items":[{},1.0]}`
	ids := s.send(s.create("bodies", client.Settings{}),
		client.Outgoing{Body: []byte("\x08\x01\x12ok")}, client.Outgoing{Body: []byte{0xff, 0}}, client.Outgoing{Body: []byte(order)})
	b.open("#/queues/bodies")
	b.seeAll(bodies, order, "ff 00", "08 01 12 6f 6b")

	b.lookUp(ids[0])
	b.see("pre.hex", "0000  08 01 12 6f 6b")
	b.shoot("body-hex")
	b.see("dialog h3", "Body: 5 bytes")
	b.press("Text")
	b.seeAll("pre.body", `\x08\x01\x12ok`)
	b.press("Close")

	b.lookUp(ids[1])
	require.Equal(t, "\xff\x00", b.download("Download", ids[1]+".bin"))
	b.press("Close")

	b.lookUp(ids[2])
	b.seeAll("pre.body", "{\n  \"id\": 12345678901234567890,\n  \"note\": \"a, \\\"b\\\": {c}\",\n  \"items\": [\n    {},\n    1.0\n  ]\n}")
	b.press("Text")
	b.seeAll("pre.body", order)
	b.press("Close")
}

func (b *browser) lookUp(id string) {
	b.t.Helper()
	b.fill("message", id)
	b.press("Look up")
	b.see("dialog code", id)
}

func aMessageTellsItsStory(t *testing.T, s *testServer, b *browser) {
	const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	dead := s.create("told-dead", client.Settings{})
	q := s.create("told", diesInto("told-dead"))
	s.send(q, client.Outgoing{Body: []byte("order"), Traceparent: traceparent})
	b.open("#/queues/told")
	b.seeAll(bodies, "order")
	s.fail(q, 1, "card declined")
	s.Advance(time.Second)
	b.open("#/queues/told-dead")
	b.press("2030-01-01")
	b.seeAll(".story b", "Sent", "Received", "Failed", "Dead-lettered")
	b.see(".story", "card declined")
	b.see("dialog dd", traceparent)
	b.press("Close")

	s.send(dead, numbered("stays", 1)...)
	_, err := dead.Ack(t.Context(), s.lease(dead, 1)...)
	require.NoError(t, err)
	b.expect("status of 404")
	b.press("2030-01-01")
	b.see("dialog .banner", "no longer in told-dead")
	b.seeAll("dialog footer button", "Close")
	b.press("Close")
	b.seeAll(bodies, "stays 1")
}
