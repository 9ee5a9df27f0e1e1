package bucket_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/cold/bucket"
	"github.com/tierq/tierq/cold/coldtest"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/test/s3test"
)

func open(t *testing.T, url, folder string, fresh bool) *bucket.Bucket {
	t.Helper()
	location, err := bucket.Parse(url)
	require.NoError(t, err)
	b, err := bucket.Open(location, bucket.Options{Folder: folder, Fresh: fresh, Scratch: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(b.Close)
	return b
}

func TestBucket(t *testing.T) {
	server := s3test.Start(t)
	t.Run("contract", func(t *testing.T) {
		coldtest.TestObjects(t, func(t *testing.T) cold.Objects { return open(t, server.URL("shared"), rand.Text(), true) })
	})
	for title, test := range map[string]func(*testing.T, *s3test.Server){
		"only a missing object is damage":                testFailuresAreNotDamage,
		"the probe tells how a server treats conditions": testProbe,
		"a drain reads ahead":                            testReadAhead,
		"a repeated upload succeeds":                     testRepeatedUpload,
		"credentials from a file":                        testCredentialsFile,
	} {
		t.Run(title, func(t *testing.T) { test(t, server) })
	}
}

const perBlock = 100

func writeSegment(t *testing.T, archive *cold.Archive, blocks int) cold.Segment {
	t.Helper()
	q := message.QueueRef{ID: 7, Tenant: "Acme", Name: "orders"}
	segment, err := archive.Write(t.Context(), cold.NewName(q, 1, 1, message.Seq(blocks*perBlock), false), q, func(yield func(message.Block, error) bool) {
		for i := range blocks {
			block := message.Block{Queue: q.ID}
			for j := range perBlock {
				body := fmt.Append(nil, i*perBlock+j+1, " ", rand.Text(), strings.Repeat(".", 300))
				block.Messages = append(block.Messages, message.Message{Seq: message.Seq(i*perBlock + j + 1), SentAt: 1, Body: body})
			}
			if !yield(block, nil) {
				return
			}
		}
	})
	require.NoError(t, err)
	return segment
}

func testFailuresAreNotDamage(t *testing.T, server *s3test.Server) {
	url := server.URL("failures")
	segment := writeSegment(t, cold.New(open(t, url, "store", true), 0, nil), 1)
	read := func(url string) (damaged bool, err error) {
		_, err = cold.NewRemote(open(t, url, "store", false), 0, 0, nil).Read(t.Context(), segment, 1)
		_, damaged = errors.AsType[*message.DamageError](err)
		return damaged, err
	}
	refused := func(url, cause string) {
		t.Helper()
		damaged, err := read(url)
		require.ErrorContains(t, err, cause)
		require.False(t, damaged, err)
		_, err = open(t, url, "store", false).Size(t.Context(), segment.Name)
		require.Error(t, err)
		require.NotErrorIs(t, err, fs.ErrNotExist)
		require.Error(t, open(t, url, "store", false).Remove(t.Context(), segment.Name))
	}
	server.Set(s3test.Down)
	refused(url, "s3://tierq/failures/store/")
	server.Set(s3test.Silent)
	refused(url+"&timeout=50ms", "timeout")
	server.Set(s3test.Up)
	refused(strings.Replace(url, "s3://tierq", "s3://absent", 1), "bucket does not exist")
	refused(server.URL("elsewhere"), "STORE is missing")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
	refused(url, "signature")
	t.Setenv("AWS_SECRET_ACCESS_KEY", s3test.SecretKey)

	_, err := read(url)
	require.NoError(t, err)
	require.NoError(t, server.Client.RemoveObject(t.Context(), s3test.Bucket, "failures/store/"+segment.Name, minio.RemoveObjectOptions{}))
	damaged, err := read(url)
	require.True(t, damaged, err)
}

func testReadAhead(t *testing.T, server *s3test.Server) {
	const blocks = 300
	archive := cold.NewRemote(open(t, server.URL("ahead"), "store", true), 1<<20, 1<<20, nil)
	segment := writeSegment(t, archive, blocks)
	before, members := server.Requests(), int64(0)
	for seq := message.Seq(1); seq <= segment.Last; members++ {
		block, err := archive.Read(t.Context(), segment, seq)
		require.NoError(t, err)
		for _, m := range block.Messages {
			require.True(t, strings.HasPrefix(string(m.Body), fmt.Sprint(seq, " ")))
			seq++
		}
	}
	requests := server.Requests() - before
	t.Logf("%d requests for %d members", requests, members)
	require.Less(t, 10*requests, members)

	server.Set(s3test.Down)
	defer server.Set(s3test.Up)
	require.Error(t, archive.Verify(t.Context(), segment), "a check must not pass on cached bytes")
}

func testCredentialsFile(t *testing.T, server *s3test.Server) {
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	t.Setenv("AWS_PROFILE", "")
	location, err := bucket.Parse(server.URL("file"))
	require.NoError(t, err)
	_, err = bucket.Open(location, bucket.Options{Folder: "store"})
	require.ErrorContains(t, err, "there are no credentials")

	file := filepath.Join(t.TempDir(), "credentials")
	text := fmt.Sprintf("\ufeff[default]\r\naws_access_key_id = %s\r\naws_secret_access_key = %s\r\n", s3test.AccessKey, s3test.SecretKey)
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
	require.NoError(t, coldtest.Put(t.Context(), open(t, server.URL("file"), "store", true), "archives/a", "x"))
}

func testRepeatedUpload(t *testing.T, server *s3test.Server) {
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host, _ = strings.Cut(server.Endpoint, "://")
	}}
	for name, mishap := range map[string]http.HandlerFunc{
		"archives/lost-reply": func(_ http.ResponseWriter, r *http.Request) {
			proxy.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		},
		"archives/conflict": func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusConflict)
			_, _ = io.WriteString(w, "<Error><Code>ConditionalRequestConflict</Code></Error>")
		},
	} {
		var happened atomic.Bool
		front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, name) && !happened.Swap(true) {
				mishap(w, r)
			} else {
				proxy.ServeHTTP(w, r)
			}
		}))
		t.Cleanup(front.Close)
		b := open(t, strings.Replace(server.URL("repeated"), server.Endpoint, front.URL, 1), "store", true)
		require.NoError(t, coldtest.Put(t.Context(), b, name, "first"), name)
		require.True(t, happened.Load())
		require.ErrorIs(t, coldtest.Put(t.Context(), b, name, "first"), fs.ErrExist, "another Put is no repeat")
		var stored strings.Builder
		require.NoError(t, cold.CopyTo(t.Context(), &stored, b, name))
		require.Equal(t, "first", stored.String())
	}
}

func testProbe(t *testing.T, server *s3test.Server) {
	defer server.Set(s3test.Up)
	b := open(t, server.URL("probed"), "store", true)
	require.NoError(t, b.CheckCreateOnly(t.Context()))
	for state, cause := range map[s3test.State]string{s3test.IgnoresConditions: "overwrites", s3test.RefusesConditions: "refuses"} {
		server.Set(state)
		err := b.CheckCreateOnly(t.Context())
		require.ErrorIs(t, err, bucket.ErrNoCreateOnly)
		require.ErrorContains(t, err, cause)
	}
	require.Empty(t, server.Keys(t, "probed/"))

	// Neither an outage nor a wrong key says anything about conditions.
	server.Set(s3test.Down)
	outage := b.CheckCreateOnly(t.Context())
	server.Set(s3test.Up)
	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
	for _, err := range []error{outage, open(t, server.URL("probed"), "store", true).CheckCreateOnly(t.Context())} {
		require.Error(t, err)
		require.NotErrorIs(t, err, bucket.ErrNoCreateOnly)
	}
}
