// Package s3test gives a test a real S3 server of its own: SeaweedFS on loopback,
// behind a proxy that can count requests and stage an outage.
package s3test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/signer"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/daemontest"
)

// The only credentials that the server takes.
const (
	AccessKey = "tierq-test"
	SecretKey = "tierq-test-secret"
)

// Bucket exists once Start has returned. Tests keep apart by prefix.
const Bucket = "tierq"

// State is how the server treats requests.
type State int32

// The states.
const (
	Up                State = iota
	Down                    // connections are cut
	Silent                  // requests are never answered
	IgnoresConditions       // If-None-Match and If-Match have no effect
	RefusesConditions       // a request with either gets 501
)

// Server is an S3 server that stops when its test ends.
type Server struct {
	Endpoint string        // such as http://127.0.0.1:40001
	Client   *minio.Client // unaffected by Set, and not counted
	Process  *daemontest.Process

	state    atomic.Int32
	requests atomic.Int64
}

// Env gives a process the server's credentials, and no others.
func Env() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey, "AWS_SESSION_TOKEN=", "AWS_ACCESS_KEY=", "AWS_SECRET_KEY=",
		"AWS_REGION=us-east-1", "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull, "AWS_CONFIG_FILE=" + os.DevNull,
	}
}

// Setenv puts Env in the environment until the test ends.
func Setenv(t testing.TB) {
	t.Helper()
	for _, variable := range Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

// Start starts a server, which takes seconds: share it among subtests. It puts Env in the environment.
func Start(t testing.TB) *Server {
	t.Helper()
	Setenv(t)
	s := Launch(t, daemontest.Loopback)
	s.AwaitReady(t)
	return s.Proxied(t)
}

// Proxied is the same server behind a proxy of its own, so that Set affects only those who use the result.
func (s *Server) Proxied(t testing.TB) *Server {
	s = &Server{Client: s.Client, Process: s.Process}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.Process.Address})
	proxy.Transport, proxy.ErrorLog = &http.Transport{DisableCompression: true, IdleConnTimeout: time.Second}, log.New(io.Discard, "", 0)
	front := httptest.NewServer(s.gate(proxy))
	t.Cleanup(front.Close)
	t.Cleanup(front.CloseClientConnections)
	s.Endpoint = front.URL
	return s
}

// Launch starts a server on a host and does not wait for it. It has no proxy, so Set and Requests do not apply.
func Launch(t testing.TB, host daemontest.Host) *Server {
	t.Helper()
	port := daemontest.FreePorts(t, 8)
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		// SeaweedFS has no flag for where these sockets go.
		t.Cleanup(func() { _ = os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", part, port+2*i+1)) })
	}
	weed := daemontest.StartProcess(t, daemontest.ProcessOptions{Kind: "s3", Host: host, Address: host.Address(port), Env: Env()})
	client, err := minio.New(weed.Address, &minio.Options{
		Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), Region: "us-east-1", MaxRetries: 1,
	})
	require.NoError(t, err)
	return &Server{Endpoint: "http://" + weed.Address, Client: client, Process: weed}
}

// AwaitReady returns once the bucket can store an object.
func (s *Server) AwaitReady(t testing.TB) {
	t.Helper()
	s.Process.Await(t, "store an object", func() error { return s.probe(t) })
}

// probe succeeds once the bucket can store an object.
func (s *Server) probe(t testing.TB) error {
	if exists, _ := s.Client.BucketExists(t.Context(), Bucket); !exists {
		if err := s.Client.MakeBucket(t.Context(), Bucket, minio.MakeBucketOptions{}); err != nil {
			return err
		}
	}
	for range 2 { // SeaweedFS takes one write at once, and then none until its master has warmed up
		if _, err := s.Client.PutObject(t.Context(), Bucket, "probe", strings.NewReader("x"), 1, minio.PutObjectOptions{}); err != nil {
			return err
		}
	}
	return s.Client.RemoveObject(t.Context(), Bucket, "probe", minio.RemoveObjectOptions{})
}

func (s *Server) gate(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		switch State(s.state.Load()) {
		case Up:
			next.ServeHTTP(w, r)
		case IgnoresConditions:
			r.Header.Del("If-None-Match")
			r.Header.Del("If-Match")
			next.ServeHTTP(w, signer.SignV4(*r, AccessKey, SecretKey, "", "us-east-1"))
		case RefusesConditions:
			if r.Header.Get("If-None-Match")+r.Header.Get("If-Match") == "" {
				next.ServeHTTP(w, r)
				return
			}
			http.Error(w, "<Error><Code>NotImplemented</Code><Message>A header is not implemented.</Message></Error>", http.StatusNotImplemented)
		case Silent:
			_, _ = io.Copy(io.Discard, r.Body) // net/http notices that the client has gone only once the body is read
			<-r.Context().Done()
		case Down:
			panic(http.ErrAbortHandler)
		}
	}
}

// URL is a cold-url for a prefix of Bucket.
func (s *Server) URL(prefix string) string {
	return fmt.Sprintf("s3://%s/%s?endpoint=%s", Bucket, prefix, s.Endpoint)
}

// Set changes how requests are treated from now on.
func (s *Server) Set(state State) { s.state.Store(int32(state)) }

// Requests counts the requests so far, answered or not.
func (s *Server) Requests() int64 { return s.requests.Load() }

// Keys lists the objects of Bucket whose keys start with prefix.
func (s *Server) Keys(t testing.TB, prefix string) (keys []string) {
	t.Helper()
	for object := range s.Client.ListObjectsIter(t.Context(), Bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		require.NoError(t, object.Err)
		keys = append(keys, object.Key)
	}
	return keys
}
