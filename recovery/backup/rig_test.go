package backup_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/recovery/backup"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/servertest"
)

const timeout, poll = 30 * time.Second, 10 * time.Millisecond

// A store is a running server and a client of it.
type store struct {
	*client.Client
	t      *testing.T
	server *servertest.Server
}

func start(t *testing.T, c server.Config) *store {
	t.Helper()
	c.Now = time.Now
	srv := servertest.Start(t, c)
	cl, err := client.New(srv.URL, client.Options{Token: c.RootToken})
	require.NoError(t, err)
	t.Cleanup(cl.Close)
	return &store{Client: cl, t: t, server: srv}
}

// send adds messages whose bodies are numbered from first, and moves the queue to a tier.
func (s *store) send(queue string, first, count int, tier string) []string {
	s.t.Helper()
	q := s.Queue(queue)
	_, err := q.Put(s.t.Context(), client.Settings{})
	require.NoError(s.t, err)
	var messages []client.Outgoing
	for _, body := range bodies(first, count) {
		messages = append(messages, client.Outgoing{Body: []byte(body)})
	}
	ids, err := q.Send(s.t.Context(), messages...)
	require.NoError(s.t, err)
	if tier != "hot" {
		_, err = q.Move(s.t.Context(), tier)
		require.NoError(s.t, err)
	}
	return ids
}

// fill puts 100 messages in each tier of the queue q.
func (s *store) fill() (ids []string) {
	for i, tier := range []string{"cold", "warm", "hot"} {
		ids = append(ids, s.send("q", 100*i, 100, tier)...)
	}
	return ids
}

func bodies(first, count int) (all []string) {
	for i := range count {
		all = append(all, fmt.Sprint("message ", first+i))
	}
	return all
}

// drain receives and acknowledges all that is ready.
func (s *store) drain(queue string) (got []string) {
	s.t.Helper()
	options := client.ReceiveOptions{Max: client.MaxBatch}
	for {
		messages, failed, err := s.Queue(queue).Receive(s.t.Context(), options)
		require.NoError(s.t, err)
		require.Empty(s.t, failed)
		if options.Ack = nil; len(messages) == 0 {
			return got
		}
		for _, m := range messages {
			got, options.Ack = append(got, string(m.Body)), append(options.Ack, m.Receipt)
		}
	}
}

func (s *store) backUp(dir string) backup.Result {
	s.t.Helper()
	result, err := backup.Take(s.t.Context(), s, dir, nil)
	require.NoError(s.t, err)
	return result
}

func (s *store) archived() []string {
	return filesIn(s.t, filepath.Join(s.server.Config.DataDir, "cold"))
}

// restore starts a server on a restored copy. Of c, it uses ColdURL and RootToken.
func restore(t *testing.T, from string, c server.Config) *store {
	t.Helper()
	c.DataDir = filepath.Join(t.TempDir(), "restored")
	restored, err := server.Restore(t.Context(), server.RestoreConfig{From: from, DataDir: c.DataDir, ColdURL: c.ColdURL, Now: time.Now()})
	require.NoError(t, err)
	require.Empty(t, restored.Report.Findings)
	for _, q := range restored.Rewound {
		require.True(t, q.Lost.Empty(), q.Queue)
	}
	return start(t, c)
}

// restoreDamaged is restore for a backup that came with damage, which it describes.
func restoreDamaged(t *testing.T, from string) (s *store, damage string) {
	t.Helper()
	dir := t.TempDir()
	restored, err := server.Restore(t.Context(), server.RestoreConfig{From: from, DataDir: dir, Now: time.Now()})
	require.NoError(t, err)
	require.Error(t, restored.Report.Err())
	return start(t, server.Config{DataDir: dir}), restored.Report.Err().Error()
}

func filesIn(t *testing.T, dir string) (names []string) {
	t.Helper()
	_ = filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error { // a server may be deleting
		if err == nil && !entry.IsDir() {
			names = append(names, strings.TrimPrefix(name, dir+"/"))
		}
		return nil
	})
	return names
}

// meddler lets a test change a stream, or act while it is open.
type meddler struct {
	backup.Server
	wrap func(io.Reader) io.Reader
}

func (m meddler) OpenBackup(ctx context.Context, request wire.BackupRequest) (io.ReadCloser, string, error) {
	body, contentType, err := m.Server.OpenBackup(ctx, request)
	if err != nil {
		return nil, "", err
	}
	return struct {
		io.Reader
		io.Closer
	}{m.wrap(body), body}, contentType, nil
}
