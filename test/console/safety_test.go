package console

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/server"
)

const actions = ".heading button"

func TestUsersTextStaysText(t *testing.T) {
	const markup = `"><img/src=x/onerror=window.ran=1><script>window.ran=1</script>`
	s := start(t, server.Config{})
	s.create("dead", client.Settings{Tags: map[string]string{"note": markup}})
	orders := s.create("orders", diesInto("dead"))
	s.send(orders, client.Outgoing{Body: []byte(markup), Group: markup, Attributes: []client.Attribute{{Name: "note", Value: markup}}})
	s.fail(orders, 1, markup)
	s.Advance(time.Second)
	s.send(orders, client.Outgoing{Body: []byte{0xff, 0, 1}})

	b := s.browse("#/queues/dead?group=" + url.QueryEscape(markup))
	b.seeAll("td code, td.bad, td .group", markup, markup, markup)
	b.see("[aria-label=Settings]", markup)
	b.press("2030-01-01")
	b.seeAll("dialog pre", markup, markup)
	b.press("Close")
	b.press("Edit")
	b.seeAll("textarea", "note="+markup)
	require.Empty(t, b.texts("main img, dialog img, body script"))
	require.False(t, evaluate[bool](b, `'ran' in window`))

	b.visit("#/queues/orders")
	b.press("2030-01-01")
	b.see("dialog pre", "ff 00 01")
	b.visit("#/?search=" + url.QueryEscape(markup))
	b.see(".empty", markup)

	b.expect("TrustedHTML")
	require.Equal(t, "TypeError", evaluate[string](b, `try { document.body.innerHTML = '<b>' } catch (error) { error.name }`))
}

func TestSigningInAndOut(t *testing.T) {
	s := start(t, server.Config{RootToken: rootToken})
	key := s.key("shop", "", "admin")
	s.in("shop").create("orders", client.Settings{})

	b := s.browse("#/queues/orders")
	b.fill("token", "wrong")
	b.press("Sign in")
	b.see(".outcome", "wrong, or has been revoked")
	b.signIn(" " + key.Token)
	b.see("h1", "orders")
	require.Empty(t, evaluate[string](b, `document.cookie + Object.values(localStorage)`))
	b.do(chromedp.Reload())
	b.see("h1", "orders")

	b.expect("status of 401")
	b.press("Sign out")
	b.see("h1", "Sign in")
	require.Zero(t, evaluate[int](b, `sessionStorage.length`))

	b.signIn(key.Token)
	b.press("New queue")
	require.NoError(t, s.api.RevokeKey(t.Context(), key.ID))
	b.see(".outcome", "no longer accepted")
	require.Empty(t, b.texts("dialog[open], table"))
}

func TestAKeyIsOfferedOnlyWhatItMayDo(t *testing.T) {
	s := start(t, server.Config{RootToken: rootToken})
	reader, sender, admin := s.key("shop", "or", "read"), s.key("shop", "", "send"), s.key("shop", "", "admin")
	shop := s.in("shop")
	shop.send(shop.create("orders", client.Settings{}), numbered("m", 1)...)
	shop.create("payroll", client.Settings{})
	_, err := shop.api.Topic("events").Put(t.Context(), client.Settings{})
	require.NoError(t, err)
	s.create("other-tenants", client.Settings{})
	s.Advance(time.Hour)

	b := s.browse("")
	b.signIn(reader.Token)
	b.seeAll(queueNames, "orders")
	require.Equal(t, []string{"Overview", "Topics", "Jobs"}, b.texts("nav a"))
	require.Empty(t, b.texts(actions+", .backlog button, select"))
	b.press("orders")
	b.press("2030-01-01")
	b.seeAll(actions+", dialog footer button", "Close")
	b.press("Close")
	b.seeAll(".selection button, [aria-label=Groups] button, [aria-label=Schedules] button", "Export all", "Find the deepest")

	b.press("Sign out")
	b.signIn(sender.Token)
	b.see(".empty", "This key cannot read queues")
	b.press("Send")
	b.fill("queue", "orders")
	b.submit("Send", "Sent ")
	require.EqualValues(t, 2, shop.info("orders").Stats.Ready)

	b.press("Sign out")
	b.signIn(admin.Token)
	watcher := makeMetricsKey(b)

	b.press("Sign out")
	b.signIn(watcher)
	b.seeAll("nav a", "Overview", "Topics")
	b.press("orders")
	b.see("[aria-label=Settings]", "Settings")
	require.Empty(t, b.texts(actions+", [aria-label=Messages], [aria-label=Groups]"))
	b.visit("#/topics/events")
	b.see("h1", "events")

	b.press("Sign out")
	b.signIn(admin.Token)
	b.press("Keys")
	b.seeAll("td .group", "<b>grafana</b>")
	b.see("tbody tr:last-child", "ago")
	b.do(chromedp.Click("tbody tr:last-child button"))
	b.submit("Revoke it", "Revoked ")
	b.see(".heading", "3 keys in shop")
	b.press("Overview")
	b.seeAll(queueNames, "orders", "payroll")
	b.press("payroll")
	b.seeAll(actions, "Send", "Pause", "Move", "Replay", "Edit", "Purge", "Delete")

	b.press("Sign out")
	b.signIn(rootToken)
	b.seeAll(queueNames, "other-tenants")
	b.see(".banner", "other tenants: shop (1h)")
	b.fill("tenant", "shop")
	b.seeAll(queueNames, "orders", "payroll")
	require.Equal(t, []string{"shop"}, b.texts("[name=tenant] :checked"))
	require.Equal(t, []string{"default", "shop"}, b.texts("[name=tenant] option"))
	b.press("Pause")
	b.see(".toast", "Paused orders")
	require.True(t, *shop.info("orders").Paused)
}

// makeMetricsKey returns the token that the console shows.
func makeMetricsKey(b *browser) string {
	b.press("Keys")
	b.press("New key")
	b.fill("name", "<b>grafana</b>")
	b.fill("expires_in_seconds", "2d")
	b.do(chromedp.Click("[name=metrics]"))
	b.press("Create")
	b.see("dialog pre", "TIERQ_TOKEN=")
	token := strings.TrimPrefix(strings.Fields(b.text("dialog pre"))[0], "TIERQ_TOKEN=")
	b.press("Done")
	b.see("tbody tr:last-child", "Expires soon")
	return token
}
