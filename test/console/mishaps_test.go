package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/server"
)

func TestTheConsoleCopesWithItsSurroundings(t *testing.T) {
	scenes(t, start(t, server.Config{RootToken: rootToken, Now: time.Now}), map[string]func(*testing.T, *testServer, *browser){
		"a revoked key that can only send": revokedSenderIsSignedOut,
		"a small request quota":            smallQuotaIsWaitedOut,
		"another tenant in the address":    linksLeadOutOfAWrongTenant,
		"a chosen account number":          accountIsChosen,
		"a page of another site":           anotherSiteCallsWithAKey,
		"a wrong clock":                    timesAreTheServers,
		"long names and large figures":     longNamesFit,
	})
}

// visitAs opens an address with a token in place of any earlier one.
func (b *browser) visitAs(token, address string) {
	b.t.Helper()
	evaluate[bool](b, `!sessionStorage.setItem('tierq.token', %s)`, token)
	b.visit(address)
}

func revokedSenderIsSignedOut(t *testing.T, s *testServer, b *browser) {
	key := s.key("senders", "", "send")
	b.visitAs(key.Token, "")
	b.see(".empty", "This key cannot read queues")
	require.NoError(t, s.api.RevokeKey(t.Context(), key.ID))
	b.reload()
	b.see(".outcome", "no longer accepted")
}

func accountIsChosen(t *testing.T, s *testServer, b *browser) {
	s.key("moved", "", "read")
	s.in("moved").create("orders", client.Settings{})
	tenant, err := s.api.Tenant(t.Context(), "moved")
	require.NoError(t, err)
	b.visitAs(rootToken, "#/server")
	b.press(tenant.Account)
	b.fill("account", "012345678901")
	b.submit("Save", "The account number of moved is 012345678901")
	b.see("[aria-label=Tenants]", "012345678901")
}

// anotherSiteCallsWithAKey sends the headers of an AWS SDK, and reads the one in which that looks for an error's code.
func anotherSiteCallsWithAKey(t *testing.T, s *testServer, b *browser) {
	site := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer site.Close()
	b.expect("status of 400")
	b.expect("a request for " + site.URL)
	b.do(chromedp.Navigate(site.URL))
	require.Contains(t, evaluate[string](b, `fetch(%s, {method: 'POST', body: '{"QueueName":"absent"}', headers: {
		Authorization: 'Bearer ' + %s, 'Content-Type': 'application/x-amz-json-1.0', 'X-Amz-Target': 'AmazonSQS.GetQueueUrl', 'Amz-Sdk-Request': '1',
	}}).then(reply => reply.headers.get('X-Amzn-Query-Error'))`, s.URL, s.key("pages", "", "send").Token), "NonExistentQueue")
	b.visit("")
}

func smallQuotaIsWaitedOut(t *testing.T, s *testServer, b *browser) {
	key := s.key("slow", "", "admin")
	slow := s.in("slow")
	slow.create("orders", client.Settings{})
	_, err := s.api.PutTenant(t.Context(), "slow", client.TenantQuota{Rate: new(2.0)})
	require.NoError(t, err)
	b.expect("status of 429")
	b.visitAs(key.Token, "")
	b.seeAll(queueNames, "orders")
	b.see(".banner", "this page refreshes every 30s")
	b.press("New queue")
	b.fill("name", "more")
	b.submit("Create", "Created more")
}

func linksLeadOutOfAWrongTenant(t *testing.T, s *testServer, b *browser) {
	key := s.key("own", "", "read")
	b.visitAs(key.Token, "#/queues/orders?tenant=default")
	b.see(".empty", "This address is in the tenant default, and your key is for own.")
	b.press("Jobs")
	b.see("h1", "Jobs")

	b.expect("status of 404")
	b.visitAs(rootToken, "#/?tenant=nobody")
	b.see(".empty", "nobody")
	b.press("Jobs")
	b.see("h1", "Jobs")
	b.visit("#/?tenant=own")
	b.press("Jobs")
	b.see("h1", "Jobs")
	require.Equal(t, "#/jobs?tenant=own", evaluate[string](b, `location.hash`))
}

func timesAreTheServers(t *testing.T, _ *testServer, b *browser) {
	b.visitAs(rootToken, "")
	evaluate[bool](b, `(real => !(Date.now = () => real() - 50 * 60_000))(Date.now)`)
	b.press("Server")
	b.see("[aria-label=Upkeep]", "Started")
	require.Regexp(t, `Started\s+(just now|in [12]s|(\dm )?\d+[sm] ago)`, b.text("[aria-label=Upkeep]"))
}

func longNamesFit(t *testing.T, operator *testServer, b *browser) {
	long := func(end string) string { return strings.Repeat("warehouse_", 8)[len(end):] + end }
	tenant := long("")[:64]
	operator.key(tenant, "", "read")
	s := operator.in(tenant)
	dead := s.create(long("dead"), client.Settings{})
	orders := s.create(long("orders"), diesInto(long("dead")))
	s.subscribe(s.topic(long("topic")), long("subscription"), `{"region": ["eu"]}`)
	s.publish(s.api.Topic(long("topic")), numbered("m", 1)...)
	for range 100 {
		s.send(orders, numbered(long("group"), 1000)...)
	}
	s.fail(orders, 20, long("error"))
	_, err := dead.Replay(t.Context(), long("orders"), client.Filter{}, 1)
	require.NoError(t, err)

	operator.Metrics.Sample() // so that the charts are drawn
	b.do(chromedp.EmulateViewport(1280, 800))
	defer b.do(chromedp.EmulateViewport(1440, 900))
	for name, page := range map[string]string{
		"overview": "", "queue": "queues/" + long("orders"), "dead-letters": "queues/" + long("dead"), "jobs": "jobs", "server": "server",
		"topics": "topics", "topic": "topics/" + long("topic"), "subscription": "queues/" + long("subscription"),
	} {
		b.visitAs(rootToken, "#/"+page+"?tenant="+tenant)
		b.await(`document.querySelector('h1')`)
		b.shoot("long-" + name)
		assert.Empty(t, evaluate[[]string](b, `[...document.querySelectorAll('html, .card, .scroll, .tiles > div')]
			.filter(e => e.scrollWidth > e.clientWidth).map(e => e.closest('.card')?.ariaLabel ?? e.nodeName)`), name)
	}
}
