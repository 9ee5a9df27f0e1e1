package console

import (
	"context"
	"flag"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/corpus"
	"github.com/tierq/tierq/test/servertest"
)

var screenshots = flag.String("screenshots", "", "save a picture of each page in this folder")

func TestEveryPageFitsInEachThemeAndWidth(t *testing.T) {
	s := startShop(t)
	b := s.browse("")
	b.shoot("sign-in")
	b.signIn(rootToken)

	backgrounds := map[string]string{}
	for _, look := range []struct {
		name, theme string
		width       int64
	}{{"light", "light", 1440}, {"dark", "dark", 1440}, {"narrow", "light", 390}} {
		b.do(chromedp.EmulateViewport(look.width, 900), prefer(look.theme))
		for _, page := range []struct{ name, address, press, shows string }{
			{"overview", "#/?tenant=shop", "", `[aria-label="Bytes by tier"] polygon`},
			{"queue", "#/queues/orders?tenant=shop&groups=deepest", "", `[aria-label=Rates] polyline`},
			{"edit", "#/queues/orders?tenant=shop", "Edit", "dialog"},
			{"replay", "#/queues/orders?tenant=shop", "Replay", "dialog"},
			{"dead-letters", "#/queues/orders-dead?tenant=shop", "", "td.bad"},
			{"message", "#/queues/orders-dead?tenant=shop", "20", "dialog"},
			{"topics", "#/topics?tenant=shop", "", ".bar rect"},
			{"topic", "#/topics/order-events?tenant=shop", "", `[aria-label=Subscriptions] code`},
			{"subscription", "#/queues/analytics-trial?tenant=shop", "", ".banner"},
			{"jobs", "#/jobs?tenant=shop", "", "progress"},
			{"keys", "#/keys?tenant=shop", "", "[aria-label=Keys] time"},
			{"server", "#/server", "", "[aria-label=Tenants] .bar rect"},
			{"empty", "", "", ".empty"},
		} {
			b.visit(page.address)
			if page.press != "" {
				b.press(page.press)
			}
			b.await(`document.querySelector(%s)`, page.shows)
			b.shoot(page.name + "-" + look.name)
			require.EqualValues(t, look.width, evaluate[int](b, `document.documentElement.scrollWidth`), page.name)
			require.NotRegexp(t, `undefined|NaN|\[object`, evaluate[string](b, `document.body.outerHTML`), page.name)
		}
		backgrounds[look.theme] = b.background()
	}
	require.NotEqual(t, backgrounds["light"], backgrounds["dark"])
	b.press("Theme")
	b.visit("")
	require.Equal(t, backgrounds["dark"], b.background())
}

func prefer(theme string) chromedp.Action[chromedp.Void] {
	return chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}}
		_, err := chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
		return err
	})
}

func (b *browser) background() string {
	return evaluate[string](b, `getComputedStyle(document.body).backgroundColor`)
}

func (b *browser) shoot(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	capture := chromedp.FullScreenshot(100)
	if len(b.texts("dialog")) > 0 {
		capture = chromedp.CaptureScreenshot()
	}
	picture, err := chromedp.Run(b.ctx, capture)
	require.NoError(b.t, err)
	require.NoError(b.t, os.MkdirAll(*screenshots, 0o750))
	require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o600))
}

// traffic sends generated bodies, and consumes them.
type traffic struct {
	*testServer
	bodies *corpus.Generator
}

func (s traffic) produce(q *client.Queue, count, size int) { s.send(q, s.generate(count, size)...) }

func (s traffic) generate(count, size int) []client.Outgoing {
	messages := make([]client.Outgoing, count)
	for i := range messages {
		messages[i] = client.Outgoing{Body: s.bodies.JSON(size), Group: "store-" + strconv.Itoa(i%7)}
	}
	return messages
}

func (s traffic) consume(q *client.Queue, count int) {
	_, err := q.Ack(s.t.Context(), s.lease(q, count)...)
	require.NoError(s.t, err)
}

// startShop plays two weeks of a shop's archive and then its last twenty minutes, up to the present.
func startShop(t *testing.T) *testServer {
	const days, steps, step = 14, 40, 30 * time.Second
	var clock servertest.Clock
	clock.Set(time.Now().Add(-days*24*time.Hour - steps*step))
	operator := start(t, server.Config{RootToken: rootToken, Now: clock.Now})
	operator.Clock = &clock
	operator.key("shop", "", "read")
	operator.key("search", "", "read")
	s := traffic{operator.in("shop"), corpus.New(1)}
	kept := new(client.Seconds(30 * 86400))
	audit := s.create("audit-log", client.Settings{History: kept})
	events := s.topic("order-events")
	billing := s.subscribe(events, "billing", "")
	s.subscribe(events, "analytics-trial", "")
	s.subscribe(events, "fraud-checks", `{"total": [{"numeric": [">", 500]}], "country": [{"anything-but": "DE"}]}`)
	s.publish(events, s.generate(300, 900)...)
	s.consume(billing, 300)
	for day := range days {
		count := 650 + int(250*math.Sin(float64(day)))
		s.produce(audit, count, 2000)
		s.consume(audit, count)
		s.move(audit, "cold")
		s.Advance(24 * time.Hour)
	}
	s.Restart() // the charts begin here

	s.create("orders-dead", client.Settings{})
	settings := diesInto("orders-dead")
	settings.Tiers = client.TierPolicy{WarmAge: new(client.Seconds(600)), ArchiveSchedule: new("@every 5m")}
	orders, emails := s.create("orders", settings), s.create("emails", client.Settings{})
	thumbnails, payments := s.create("thumbnails", client.Settings{}), s.create("payments.fifo", client.Settings{History: kept})
	reindex := operator.in("search").create("reindex", client.Settings{})
	for i := range steps {
		wave := int(120 * math.Sin(float64(i)/2.5))
		s.produce(orders, 600+6*i+wave, 900)
		s.consume(orders, max(60, 560-40*i))
		s.produce(emails, max(90, 700-35*i), 500)
		s.consume(emails, 130+wave/4)
		s.publish(events, s.generate(20, 900)...)
		s.consume(billing, 18)
		s.produce(payments, 7, 300)
		s.consume(payments, 7)
		if i > 27 {
			s.produce(thumbnails, 140+wave/2, 1200)
			s.produce(reindex, 300, 400)
			s.consume(reindex, 300)
		}
		if i%10 == 0 {
			s.fail(orders, 2, "reserve stock: inventory service timed out after 5s")
		}
		s.Advance(step)
		s.Metrics.Sample()
	}
	require.NoError(s.t, thumbnails.Pause(s.t.Context()))
	s.send(orders, client.Outgoing{Body: s.bodies.JSON(900), Priority: 9, Delay: new(time.Minute)})
	require.NoError(t, orders.PauseGroup(t.Context(), "store-3"))
	_, err := orders.PutSchedule(t.Context(), client.Schedule{
		Name: "restock", Cron: "0 6 * * 1-5", TimeZone: "Europe/Berlin", Message: client.Outgoing{Body: []byte(`{"task": "restock"}`)},
	})
	require.NoError(t, err)
	s.lease(orders, 64)
	s.lease(emails, 32)
	s.create("audit-replay", client.Settings{})
	_, err = audit.Replay(s.t.Context(), "audit-replay", client.Filter{}, 20)
	require.NoError(s.t, err)
	return operator
}
