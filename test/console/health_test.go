package console

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/mover/diskguard"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/s3test"
)

const light, problems, moverCard = ".health", ".problems", "[aria-label=Mover]"

// troubled is a server that a test can break in several ways, and a browser that reaches it through a proxy.
type troubled struct {
	*testServer
	b                               *browser
	diskFull, archiveFails, hanging atomic.Bool
}

func startTroubled(t *testing.T, c server.Config) *troubled {
	s := &troubled{}
	c.RootToken = rootToken
	c.MeasureDisk = func(string) (diskguard.Usage, error) {
		if s.diskFull.Load() {
			return diskguard.Usage{Free: 100 << 20, Total: 20 << 30}, nil
		}
		return diskguard.Usage{Free: 10 << 30, Total: 20 << 30}, nil
	}
	c.Hook = func(step mover.Step) error {
		if step == "archive.intended" && s.archiveFails.Load() {
			return errors.New("the folder is read-only")
		}
		return nil
	}
	s.testServer = start(t, c)
	target, err := url.Parse(s.URL)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.hanging.Load() {
			<-r.Context().Done()
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	s.b = openBrowser(t, front.URL)
	s.b.expect("401 (Unauthorized) " + front.URL + "/v1/whoami")
	s.b.expect("status of 503")
	s.b.visit("")
	s.b.signIn(rootToken)
	return s
}

// awaitProblems waits for the server to have just these problems, and has the page ask at once, as a return to its tab does.
func (s *troubled) awaitProblems(codes ...string) {
	s.t.Helper()
	daemontest.Await(s.t, "the problems "+strings.Join(codes, ", "), func() bool {
		health, err := s.api.Health(s.t.Context())
		require.NoError(s.t, err)
		return slices.EqualFunc(health.Problems, codes, func(p client.HealthProblem, code string) bool { return p.Code == code })
	})
	s.returnToTab()
}

func (s *troubled) returnToTab() {
	evaluate[bool](s.b, `document.dispatchEvent(new Event('visibilitychange'))`)
}

func TestEveryPageNamesTheServersProblems(t *testing.T) {
	s := startTroubled(t, server.Config{})
	b, q := s.b, s.create("orders", client.Settings{})
	s.send(q, numbered("m", 3)...)
	b.seeAll(light+".good", "Healthy")

	s.archiveFails.Store(true)
	_, err := q.Move(t.Context(), "cold")
	require.Error(t, err)
	s.awaitProblems("archive_failing")
	b.see(problems, "A move of default/orders failed: archive: the folder is read-only.")
	b.seeAll(light+".warn", "Degraded")
	s.Restart()
	b.visit("#/server")
	b.see(moverCard, "Failed\narchive: the folder is read-only")
	s.archiveFails.Store(false)
	s.move(q, "cold")
	s.Restart()
	b.visit("#/server")
	b.see(moverCard, "Archived 3 messages")
	b.see("[aria-label=Room]", "Disk reserve512 MiB")

	s.diskFull.Store(true)
	s.awaitProblems("disk_full")
	b.see(problems, "is full, so sends are refused")
	b.seeAll(light+".bad", "Degraded")
	b.shootFitting("server-full")
	require.NoError(t, s.api.Ready(t.Context()), "consumers must still reach it")
	s.diskFull.Store(false)
	s.awaitProblems()

	s.pauseRedis()
	s.hang()

	segments, err := filepath.Glob(filepath.Join(s.Config.DataDir, "cold/archives/*/*/*/default/orders/*.gz"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(segments[0], []byte("not gzip"), 0o600))
	require.Empty(t, s.lease(q, 3))
	b.visit("")
	s.awaitProblems("damaged")
	b.see(problems, "Damaged messages of default/orders, which cannot be read back: 3.")

	b.press("Sign out")
	b.seeAll(problems, "")
	b.signIn(s.key("acme", "", "read").Token)
	b.seeAll(light+".good", "Healthy")
}

// pauseRedis makes no call on a queue, so only the server's own check can notice.
func (s *troubled) pauseRedis() {
	b := s.b
	b.visit("")
	b.see(".banner.good", "No queue is behind")
	require.NoError(s.t, syscall.Kill(s.Redis.PID(), syscall.SIGSTOP))
	resume := func() { require.NoError(s.t, syscall.Kill(s.Redis.PID(), syscall.SIGCONT)) }
	defer resume()
	s.awaitProblems("redis_down")
	b.seeAll(light+".bad", "Down")
	require.NotContains(s.t, b.text("body"), "No queue is behind")
	require.ErrorContains(s.t, s.api.Ready(s.t.Context()), "not ready")
	b.shootFitting("redis-down")
	for _, page := range []string{"Topics", "Server", "Overview", "orders"} {
		b.press(page)
		b.see(problems, "Check that Redis runs")
	}
	resume()
	s.awaitProblems()
	b.seeAll(light+".good", "Healthy")
	require.NoError(s.t, s.api.Ready(s.t.Context()))
}

func (s *troubled) hang() {
	b := s.b
	evaluate[bool](b, `!(AbortSignal.timeout = (real => () => real(300))(AbortSignal.timeout.bind(AbortSignal)))`)
	s.hanging.Store(true)
	s.returnToTab()
	b.see(problems, "The server has not answered")
	b.seeAll(light+".bad", "Down")
	s.hanging.Store(false)
	b.visit("#/jobs")
	b.seeAll(light+".good", "Healthy")
}

func TestABucketThatRefusesIsNamedToTheOperatorAlone(t *testing.T) {
	bucket := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	t.Cleanup(bucket.Close)
	for _, setting := range append(s3test.Env(), "AWS_EC2_METADATA_DISABLED=true") {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	s := startTroubled(t, server.Config{ColdURL: (&s3test.Server{Endpoint: bucket.URL}).URL("archive")})
	s.awaitProblems("bucket_down")
	s.b.see(problems, "The bucket cannot be read")
	require.NoError(t, s.api.Ready(t.Context()))

	s.b.press("Sign out")
	s.b.signIn(s.key("acme", "", "send").Token)
	s.b.see(problems, "Older messages may not be readable")
	require.NotContains(t, strings.ToLower(s.b.text("body")), "bucket")
}
