package backup_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/backup"
	"github.com/tierq/tierq/internal/node"
	"github.com/tierq/tierq/internal/s3test"
	"github.com/tierq/tierq/message"
)

func TestWithABucket(t *testing.T) {
	bucket := s3test.Start(t)
	for title, test := range map[string]func(*testing.T, *s3test.Server){
		"a restored copy shares the prefix": testSharedPrefix,
		"an outage only delays archiving":   testOutage,
		"changing the setting loses none":   testChangedSetting,
	} {
		t.Run(title, func(t *testing.T) {
			defer bucket.Set(s3test.Up)
			test(t, bucket)
		})
	}
}

func segmentsIn(t *testing.T, bucket *s3test.Server, prefix string) (count int) {
	t.Helper()
	for _, key := range bucket.Keys(t, prefix+"/") {
		require.NotContains(t, key, "set-aside")
		if strings.HasSuffix(key, ".gz") {
			count++
		}
	}
	return count
}

func testSharedPrefix(t *testing.T, bucket *s3test.Server) {
	config := node.Config{ColdURL: bucket.URL("shared")}
	original, dir := start(t, config), t.TempDir()
	original.fill()
	require.Empty(t, original.archived())
	result := original.backUp(dir)
	require.Equal(t, bodies(0, 300), restore(t, dir, node.Config{}).drain("q"))

	undo := flipBit(t, filepath.Join(dir, keysOf(result.Manifest, ".idx")[0]))
	_, err := node.Restore(t.Context(), node.RestoreConfig{From: dir, DataDir: t.TempDir(), ColdURL: config.ColdURL})
	require.ErrorIs(t, err, backup.ErrDamaged)
	require.Equal(t, 1, segmentsIn(t, bucket, "shared"))
	undo()

	twin, stranger := restore(t, dir, config), start(t, config)
	stranger.send("q", 0, 10, "cold")
	require.Equal(t, 3, segmentsIn(t, bucket, "shared"))
	require.Equal(t, bodies(0, 300), twin.drain("q"))
	for _, s := range []*store{twin, stranger, original} {
		s.server.Restart()
		s.server.Advance(0)
	}
	require.Equal(t, 2, segmentsIn(t, bucket, "shared"))
	require.Equal(t, bodies(0, 300), original.drain("q"))
	require.Equal(t, bodies(0, 10), stranger.drain("q"))
}

func testOutage(t *testing.T, bucket *s3test.Server) {
	s := start(t, node.Config{ColdURL: bucket.URL("outage")})
	s.send("q", 0, 100, "cold")
	bucket.Set(s3test.Down)
	s.server.Config.Tiers = message.TierPolicy{WarmBytes: 1} // all of warm is due at once
	s.server.Restart()
	tiers := func() client.Tiers {
		stats, _ := s.Queue("q").Stats(t.Context())
		return stats.Tiers
	}
	for i := 1; i <= 3; i++ {
		s.send("q", 100*i, 100, "warm")
		require.EqualValues(t, 100*i, tiers().Warm.Messages)
	}
	impatient, err := client.New(s.server.URL, client.Options{RetryFor: time.Millisecond})
	require.NoError(t, err)
	_, _, err = impatient.Queue("q").Receive(t.Context(), client.ReceiveOptions{})
	require.ErrorContains(t, err, "unavailable")
	_, err = backup.Take(t.Context(), s, t.TempDir(), nil)
	require.ErrorContains(t, err, "s3://tierq/outage/")

	bucket.Set(s3test.Up)
	require.Eventually(t, func() bool { return tiers().Cold.Messages == 400 }, 2*patience, glance)
	require.Equal(t, bodies(0, 400), s.drain("q"))
	s.server.Advance(0)
	require.Zero(t, segmentsIn(t, bucket, "outage"))
}

func testChangedSetting(t *testing.T, bucket *s3test.Server) {
	s := start(t, node.Config{})
	s.fill()
	refused := func(url, cause string) {
		t.Helper()
		s.server.Stop()
		config := s.server.Config
		config.ColdURL = url
		_, err := node.Open(t.Context(), config)
		require.ErrorContains(t, err, cause)
	}
	refused(strings.Replace(bucket.URL("moved"), "s3://tierq", "s3://mistyped", 1), "bucket does not exist")
	s.server.Restart()
	require.Len(t, s.archived(), 2)

	s.server.Config.ColdURL = bucket.URL("moved")
	s.server.Restart()
	require.Empty(t, s.archived())
	require.Equal(t, 1, segmentsIn(t, bucket, "moved"))
	refused("", "archive is in s3://tierq/moved")
	refused(bucket.URL("other"), "archive is in s3://tierq/moved")

	place := filepath.Join(s.server.Config.DataDir, "BUCKET")
	require.NoError(t, os.Rename(place, place+".away"))
	refused(bucket.URL("moved"), "put the file BUCKET back")
	require.NoError(t, os.Rename(place+".away", place))

	s.server.Config.ColdURL += "&timeout=1m"
	s.server.Restart()
	require.Equal(t, bodies(0, 300), s.drain("q"))
	s.server.Advance(0)
	s.server.Config.ColdURL = "" // allowed, now that the bucket holds nothing
	s.server.Restart()
	s.send("q", 0, 1, "cold")
	require.Len(t, s.archived(), 2)
}
