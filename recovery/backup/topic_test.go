package backup_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/native"
)

func (s *store) native() native.Client {
	return native.Client{URL: func() string { return s.server.URL }}
}

func (s *store) publish(number int) error {
	m := native.Content{Body: bodies(number, 1)[0], Group: "g", Attributes: map[string]string{"parity": []string{"even", "odd"}[number%2]}}
	_, err := s.native().Topic("t").Send(s.t.Context(), native.Outgoing{Content: m})
	return err
}

func TestARestoreKeepsTopicsAndTheirSubscriptions(t *testing.T) {
	s, dir, ctx := start(t, server.Config{}), t.TempDir(), t.Context()
	topic := s.native().Topic("t")
	require.NoError(t, topic.Put(ctx, native.Fields{"fifo": true}))
	require.NoError(t, topic.Subscribe(ctx, "ahead", native.Fields{}))
	require.NoError(t, topic.Subscribe(ctx, "even", native.Fields{"filter": native.Fields{"parity": []string{"even"}}}))
	require.NoError(t, s.native().Queue("fed").Put(ctx, native.Fields{"fifo": true}))
	s.server.Forward(t, "t", "fed", "")
	for i, tier := range []string{"cold", "warm"} {
		require.NoError(t, s.publish(i))
		require.NoError(t, topic.Move(ctx, tier))
	}
	require.Equal(t, bodies(0, 2), s.drain("ahead"))
	leased, _, err := s.Queue("even").Receive(ctx, client.ReceiveOptions{Max: 1})
	require.NoError(t, err)
	require.Len(t, leased, 1)

	var publisher errgroup.Group
	publisher.Go(func() (err error) {
		for i := 2; i < 100 && err == nil; i++ {
			err = s.publish(i)
		}
		return err
	})
	s.backUp(dir)
	require.NoError(t, publisher.Wait())

	folder := filepath.Join(t.TempDir(), "restored")
	restored, err := server.Restore(ctx, server.RestoreConfig{From: dir, DataDir: folder, Paused: true, Now: time.Now()})
	require.NoError(t, err)
	require.Empty(t, restored.Report.Findings)
	s = start(t, server.Config{DataDir: folder})
	require.NoError(t, s.publish(100))
	for _, name := range []string{"ahead", "even", "fed"} {
		require.Empty(t, s.drain(name))
		require.NoError(t, s.native().Queue(name).Act(ctx, "resume"))
	}
	ahead := s.drain("ahead")
	all := append(bodies(0, len(ahead)+1), bodies(100, 1)...) // the backup has an unknown number of the publishes
	require.Equal(t, all[2:], ahead)
	require.Equal(t, all, s.drain("fed"))
	var even []string
	for i := 0; i < len(all)-1; i += 2 {
		even = append(even, all[i])
	}
	require.Equal(t, append(even, all[len(all)-1]), s.drain("even"))
	require.Len(t, s.server.Broker.Service().Subscriptions(broker.DefaultTenant, "t"), 3)
}
