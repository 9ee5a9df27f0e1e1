package console

import (
	"io"
	"net/http"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/s3test"
)

func TestMain(m *testing.M) { daemontest.Main(m) }

func TestASingleNodeShowsNoCluster(t *testing.T) {
	b := start(t, server.Config{}).browse("")
	b.seeAll("nav a", "Overview", "Topics", "Jobs", "Keys", "Server")
	b.press("New queue")
	b.see("dialog", "FIFO")
	require.NotContains(t, b.text("dialog"), "Partitions")
}

const nodeStates, shardStates, groupStates = "[aria-label=Nodes] .badge", "[aria-label=Shards] .badge", `[aria-label="Redis groups"] .badge`

func TestTheOperatorSeesAndDrainsACluster(t *testing.T) {
	bucket := s3test.Start(t)
	t.Run("a single node's archive in the same bucket", func(t *testing.T) { archiveCardFollowsABucket(t, bucket) })
	nodes := clustertest.Start(t, bucket, 3, daemontest.Options{Args: []string{"--cluster-shards=4", "--rebalance-every=100ms"}}).Nodes
	url := nodes[0].URL()
	api, err := client.New(url, client.Options{Token: clustertest.Token})
	require.NoError(t, err)
	t.Cleanup(api.Close)
	b := openBrowser(t, url)
	b.expect("401 (Unauthorized) " + url + "/v1/whoami")
	b.visit("#/cluster")
	b.signIn(clustertest.Token)
	b.seeAll(nodeStates, "Up", "Up", "Up")
	b.see(".empty", "No shards yet")
	b.seeAll("[aria-label=Nodes] td:nth-child(4)", "Voter", "Voter", "Voter")
	b.seeAll(groupStates, "3 of 3 in sync")

	require.NoError(t, api.Pin(t.Context(), client.PinRequest{Tenant: "default", Queue: "orders", Node: "n1"}))
	b.press("Overview")
	b.press("New queue")
	b.fill("name", "orders")
	b.fill("partitions", "3")
	b.shoot("cluster-create")
	b.submit("Create", "Created orders.")
	b.see("h1", "3 partitions")
	b.seeAll("[aria-label=Partitions] td:not(.wrap)", "n1", "3")
	b.shootFitting("cluster-queue")
	requireMetrics(t, nodes[1].URL(), "owned 3", "served 3", "unserved 0")

	b.press("Server")
	b.see("[aria-label=Upkeep]", "n0")
	require.Regexp(t, "(?s)Last backup.*Scrub", b.text("main"))
	b.shoot("cluster-server")

	b.press("Cluster")
	b.seeAll("[aria-label=Pins] td", "default", "orders", "n1", "3")
	drain := func() {
		evaluate[bool](b, `!document.querySelector('[aria-label="Drain n1"]').click()`)
		b.see("dialog", "It hands 3 shards")
	}
	drain()
	b.shoot("cluster-drain")
	b.press("Cancel")
	b.await(`!document.querySelector('dialog')`)
	cluster, err := api.Cluster(t.Context())
	require.NoError(t, err)
	require.False(t, cluster.Nodes[1].Draining)
	drain()
	b.submit("Drain it", "Draining n1.")
	b.shoot("cluster-draining")
	b.seeAll(nodeStates, "Up", "Drained", "Up")
	b.seeAll(shardStates, "Serving", "Serving", "Serving")
	b.shootFitting("cluster")
	b.press("Undo drain")
	b.see(".toast", "n1 is no longer drained.")
	b.seeAll("[aria-label=Shards] td:nth-child(3)", "n1", "n1", "n1")

	// A dead node is listed as down until it is removed, and others take its shards.
	nodes[1].Kill()
	b.visit("#/cluster")
	b.seeAll(nodeStates, "Up", "Down", "Up")
	b.see(problems, "Node n1 is down.")
	b.seeAll(groupStates, "2 of 3 in sync")
	b.shootFitting("cluster-trouble")
	b.press("Remove")
	b.submit("Remove it", "Removed n1.")
	b.seeAll(nodeStates, "Up", "Up")
	b.await(`!document.querySelector('.problems').textContent.includes('n1')`)
	b.seeAll(shardStates, "Serving", "Serving", "Serving")

	// Jobs and the archive need every shard. The rest of a page does not.
	evaluate[bool](b, `!(window.fetch = (real => (url, options) => /v1.(jobs|archive)/.test(url)
		? Response.json({code: 'unavailable'}, {status: 503}) : real(url, options))(fetch))`)
	b.press("orders")
	b.see(`[aria-label="Archive by date"]`, "Not available now")
	b.see("h1", "orders")

	// Without Redis no node can serve a shard. Each says so, and a load balancer still has no better node to choose.
	b.expect("status of 503")
	b.press("Cluster")
	for _, node := range []*daemontest.Daemon{nodes[0], nodes[2]} {
		node.Redis().Signal(syscall.SIGSTOP)
		defer node.Redis().Signal(syscall.SIGKILL)
	}
	b.see(problems, "Node n2 reports")
	b.see(problems, "is not served: its owner")
	b.seeAll(shardStates, "Not served", "Not served", "Not served")
	b.seeAll(light, "Down")
	b.shoot("cluster-down")
	require.NoError(t, api.Ready(t.Context()))
	b.do(chromedp.Navigate("about:blank"))
	nodes[0].Kill() // rather than wait for handovers that cannot succeed
	nodes[2].Kill()
}

// shootFitting also checks that the page fits a phone.
func (b *browser) shootFitting(name string) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(390, 900))
	b.shoot(name + "-narrow")
	require.Equal(b.t, 390, evaluate[int](b, `document.documentElement.scrollWidth`), name)
	b.do(chromedp.EmulateViewport(1440, 900))
	b.shoot(name)
	require.NotRegexp(b.t, `undefined|NaN|\[object`, b.text("body"), name)
}

func requireMetrics(t *testing.T, url string, shards ...string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url+"/metrics", nil)
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+clustertest.Token)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	for _, line := range shards {
		require.Contains(t, string(text), "\ntierq_cluster_shards_"+line+"\n")
	}
}
