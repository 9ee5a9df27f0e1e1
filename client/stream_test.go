package client_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/frame"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/servertest"
)

const operatorToken = "the-operators-own-token"

// front serves a node under a path, counts how calls arrive, and can hold back the replies on a stream.
type front struct {
	*httptest.Server
	t               *testing.T
	node            *servertest.Server
	upgrades, posts atomic.Int32
	noUpgrade       bool
	conns           chan *tappedConn
}

type tappedConn struct {
	net.Conn
	beforeWrite atomic.Pointer[func()]
	closed      atomic.Bool
}

func (c *tappedConn) Write(p []byte) (int, error) {
	if hook := c.beforeWrite.Swap(nil); hook != nil {
		(*hook)()
	}
	return c.Conn.Write(p)
}

func (c *tappedConn) Close() error {
	c.closed.Store(true)
	return c.Conn.Close()
}

type tappingWriter struct {
	http.ResponseWriter
	conns chan<- *tappedConn
}

func (w tappingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w tappingWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(w.ResponseWriter).Hijack()
	tapped := &tappedConn{Conn: conn}
	w.conns <- tapped
	return tapped, buffers, err
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPost && (strings.HasPrefix(r.URL.Path, "/v1/queues/") || strings.HasPrefix(r.URL.Path, "/v1/topics/")) {
		f.posts.Add(1)
	}
	if r.URL.Path == frame.Path {
		if f.upgrades.Add(1); f.noUpgrade {
			http.NotFound(w, r)
			return
		}
	}
	f.node.Handler().ServeHTTP(tappingWriter{w, f.conns}, r)
}

// open makes a client that hides no failure by retrying, unless the options say so, and a queue named for the test.
func (f *front) open(options client.Options) (*client.Client, *client.Queue) {
	if options.Token == "" {
		options.Token = operatorToken
	}
	if options.RetryFor == 0 {
		options.RetryFor = -1
	}
	options.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	options.TLS.RootCAs.AddCert(f.Certificate())
	c, err := client.New(f.URL+"/prefix/", options)
	require.NoError(f.t, err)
	f.t.Cleanup(c.Close)
	q := c.Queue(f.t.Name()[len("TestTheStream/"):])
	_, err = q.Put(f.t.Context(), client.Settings{})
	require.NoError(f.t, err)
	return c, q
}

func (f *front) send(q *client.Queue) {
	_, err := q.Send(f.t.Context(), client.Outgoing{})
	require.NoError(f.t, err)
}

// poll starts a long receive on an empty queue, and returns once the acknowledgement that rides on it shows that it has begun.
func (f *front) poll(ctx context.Context, q *client.Queue) <-chan error {
	f.send(q)
	got, _, err := q.Receive(ctx, client.ReceiveOptions{})
	require.NoError(f.t, err)
	ended := make(chan error, 1)
	go func() {
		_, _, err := q.Receive(ctx, client.ReceiveOptions{Wait: new(time.Minute), Ack: []string{got[0].Receipt}})
		ended <- err
	}()
	f.await(func() bool { return statsOf(f.t, q).Totals.Acknowledged == 1 })
	return ended
}

func (f *front) await(state func() bool) {
	require.Eventually(f.t, state, 20*time.Second, 2*time.Millisecond)
}

func TestTheStream(t *testing.T) {
	srv := servertest.Start(t, server.Config{Now: time.Now, RootToken: operatorToken})
	for name, test := range map[string]func(*testing.T, *front){
		"shared": testCallsShareAStream, "fallback": testFallback, "refusals": testRefusalsMatch, "crossing": testCrossingReplyIsReleased,
		"revoked": testRevokedKey, "lost": testLostStream, "silent": testSilentStream, "close": testClose, "restart": testRestart,
		"renewal": testRenewal, "topic": testPublishingUsesTheStream,
	} {
		t.Run(name, func(t *testing.T) {
			f := &front{t: t, node: srv, conns: make(chan *tappedConn, 8)}
			f.Server = httptest.NewTLSServer(http.StripPrefix("/prefix", f))
			defer f.Close()
			test(t, f)
		})
	}
}

// Go reads the proxy's variables once for a process, so the test runs itself again in one that has them.
func TestAForwardProxyCarriesEveryCall(t *testing.T) {
	const marker = "TEST_BEHIND_PROXY"
	if os.Getenv(marker) != "" {
		c, err := client.New("http://tierq.invalid", client.Options{RetryFor: -1})
		require.NoError(t, err)
		require.False(t, c.HasStream(), "a stream would be dialled past the proxy")
		_, err = c.Queue("orders").Send(t.Context(), client.Outgoing{})
		require.Equal(t, "queue_not_found", client.CodeOf(err))
		return
	}
	var asked atomic.Pointer[string]
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Store(&r.RequestURI)
		http.Error(w, `{"code":"queue_not_found"}`, http.StatusNotFound)
	}))
	defer proxy.Close()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), marker+"=1", "HTTP_PROXY="+proxy.URL, "NO_PROXY=", "no_proxy=")
	output, err := child.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Equal(t, new("http://tierq.invalid/v1/queues/orders/messages"), asked.Load())
}

func testPublishingUsesTheStream(t *testing.T, f *front) {
	c, _ := f.open(client.Options{})
	ctx, topic := t.Context(), c.Topic(strings.Repeat("t", 256))
	_, err := topic.Publish(ctx, client.Outgoing{})
	require.Equal(t, "topic_not_found", client.CodeOf(err))
	_, err = topic.Put(ctx, client.Settings{})
	require.NoError(t, err)
	_, err = topic.Subscribe(ctx, "reader", client.Settings{})
	require.NoError(t, err)
	for range 2 {
		_, err = topic.PublishOnce(ctx, "key", client.Outgoing{})
		require.NoError(t, err)
	}
	producer := topic.Producer(client.ProducerOptions{})
	for i := range 20 {
		require.NoError(t, producer.SendAsync(ctx, numbered(i, ""), nil))
	}
	require.NoError(t, producer.Close(ctx))
	require.Zero(t, f.posts.Load())
	ready := map[string]int64{}
	for info, err := range topic.Subscriptions(ctx) {
		require.NoError(t, err)
		ready[info.Name] = info.Stats.Ready
	}
	require.Equal(t, map[string]int64{"reader": 21}, ready)
	require.NoError(t, topic.Unsubscribe(ctx, "reader"))
	require.Equal(t, "queue_not_found", client.CodeOf(topic.Unsubscribe(ctx, "reader")))
}

func testCallsShareAStream(t *testing.T, f *front) {
	_, q := f.open(client.Options{})
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for i := range 10 {
				_, err := q.Send(t.Context(), numbered(i, ""))
				assert.NoError(t, err)
				got, _, err := q.Receive(t.Context(), client.ReceiveOptions{Wait: new(time.Minute)})
				if assert.NoError(t, err) && assert.Len(t, got, 1) {
					failed, err := q.Ack(t.Context(), got[0].Receipt)
					assert.NoError(t, err)
					assert.Empty(t, failed)
				}
			}
		})
	}
	callers.Wait()
	require.EqualValues(t, 80, statsOf(t, q).Totals.Acknowledged)
	require.Zero(t, f.posts.Load())

	large := bytes.Repeat([]byte("large"), 200_000)
	_, err := q.Send(t.Context(), client.Outgoing{Body: large})
	require.NoError(t, err)
	got, _, err := q.Receive(t.Context(), client.ReceiveOptions{})
	require.NoError(t, err)
	require.Equal(t, large, got[0].Body)
	require.EqualValues(t, 1, f.posts.Load(), "only the large request goes by HTTP")
	for range 2 {
		f.send(q)
		_, _, err = q.Receive(t.Context(), client.ReceiveOptions{})
		require.NoError(t, err)
		require.EqualValues(t, 2, f.posts.Load(), "only the receive after a large reply goes by HTTP")
	}
	require.EqualValues(t, 1, f.upgrades.Load())
}

func testFallback(t *testing.T, f *front) {
	f.noUpgrade = true
	for _, options := range []client.Options{{DisableStream: true}, {HTTP: f.Client()}, {}} {
		require.Zero(t, f.upgrades.Load())
		_, q := f.open(options)
		for range 3 {
			f.send(q)
		}
	}
	require.EqualValues(t, 9, f.posts.Load())
	require.EqualValues(t, 1, f.upgrades.Load())
}

func testRefusalsMatch(t *testing.T, f *front) {
	operator, _ := f.open(client.Options{})
	_, err := operator.PutTenant(t.Context(), "acme", client.TenantQuota{})
	require.NoError(t, err)
	streamed, q := f.open(client.Options{Tenant: "acme"})
	plain, plainQueue := f.open(client.Options{Tenant: "acme", DisableStream: true})
	for _, name := range []string{"absent", "a/b", "a%2Fb", "a b?c", "..", ""} {
		_, want := plain.Queue(name).Ack(t.Context(), "x")
		_, got := streamed.Queue(name).Ack(t.Context(), "x")
		require.Error(t, want)
		require.Equal(t, want, got, name)
	}
	first, err := q.SendOnce(t.Context(), " key ", client.Outgoing{})
	require.NoError(t, err)
	again, err := plainQueue.SendOnce(t.Context(), " key ", client.Outgoing{})
	require.NoError(t, err)
	require.Equal(t, first, again)

	_, err = operator.PutTenant(t.Context(), "acme", client.TenantQuota{Rate: new(1.0)})
	require.NoError(t, err)
	key, err := operator.CreateKey(t.Context(), client.KeyRequest{Tenant: "acme", Scopes: []string{"admin"}})
	require.NoError(t, err)
	_, limited := f.open(client.Options{Token: key.Token})
	for posts := f.posts.Load(); err == nil; require.Equal(t, posts, f.posts.Load()) {
		_, err = limited.Ack(t.Context(), "x")
	}
	var refused *client.Error
	require.ErrorAs(t, err, &refused)
	require.Equal(t, client.Error{Status: 429, Code: "over_quota", Detail: refused.Detail, RetryAfter: time.Second}, *refused)
}

func testCrossingReplyIsReleased(t *testing.T, f *front) {
	_, q := f.open(client.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended, left := f.poll(ctx, q), make(chan error)
	(<-f.conns).beforeWrite.Store(new(func() {
		cancel()
		left <- <-ended
	}))
	_, other := f.open(client.Options{DisableStream: true})
	f.send(other)
	require.ErrorIs(t, <-left, context.Canceled)
	got, _, err := other.Receive(t.Context(), client.ReceiveOptions{Wait: new(20 * time.Second)})
	require.NoError(t, err)
	require.Len(t, got, 1)
	require.EqualValues(t, 1, got[0].ReceiveCount)
}

func testRevokedKey(t *testing.T, f *front) {
	operator, _ := f.open(client.Options{})
	key, err := operator.CreateKey(t.Context(), client.KeyRequest{Scopes: []string{"admin"}})
	require.NoError(t, err)
	_, q := f.open(client.Options{Token: key.Token})
	ended := f.poll(t.Context(), q)
	require.NoError(t, operator.RevokeKey(t.Context(), key.ID))
	require.Equal(t, "unknown_key", client.CodeOf(<-ended))
	_, err = q.Send(t.Context(), client.Outgoing{})
	require.Equal(t, "unknown_key", client.CodeOf(err))
	require.Zero(t, f.posts.Load())

	stranger, err := http.NewRequestWithContext(t.Context(), http.MethodGet, f.URL+"/prefix"+frame.Path, nil)
	require.NoError(t, err)
	response, err := f.Client().Do(stranger)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusUnauthorized, response.StatusCode)
}

func testLostStream(t *testing.T, f *front) {
	_, q := f.open(client.Options{RetryFor: time.Minute})
	f.send(q)
	conn := <-f.conns
	conn.beforeWrite.Store(new(func() { conn.Close() }))
	f.send(q)
	require.True(t, conn.closed.Load())
	require.EqualValues(t, 2, statsOf(t, q).Ready, "the send whose reply was lost is stored once")
}

func testSilentStream(t *testing.T, f *front) {
	_, q := f.open(client.Options{RetryFor: time.Minute, Timeout: time.Second})
	f.send(q)
	(<-f.conns).beforeWrite.Store(new(func() { <-t.Context().Done() }))
	f.send(q)
	require.EqualValues(t, 2, statsOf(t, q).Ready)
}

func testClose(t *testing.T, f *front) {
	c, q := f.open(client.Options{})
	ended := f.poll(t.Context(), q)
	c.Close()
	f.send(q)
	require.NoError(t, <-ended, "a call in progress outlasts Close")
	f.await((<-f.conns).closed.Load)
	c.Close()
	f.await((<-f.conns).closed.Load)
}

func testRenewal(t *testing.T, f *front) {
	c, q := f.open(client.Options{})
	c.SetStreamLife(100 * time.Millisecond)
	ended := f.poll(t.Context(), q)
	other, opened := c.Queue("renewal-other"), f.upgrades.Load()
	_, err := other.Put(t.Context(), client.Settings{})
	require.NoError(t, err)
	for f.upgrades.Load() == opened {
		f.send(other)
	}
	f.send(q)
	require.NoError(t, <-ended, "a call in progress outlasts its stream's life")
	f.await((<-f.conns).closed.Load)
}

func testRestart(t *testing.T, f *front) {
	_, q := f.open(client.Options{})
	ended := f.poll(t.Context(), q)
	f.node.Restart()
	require.NoError(t, <-ended)
	f.send(q)
	require.EqualValues(t, 2, f.upgrades.Load())
}
