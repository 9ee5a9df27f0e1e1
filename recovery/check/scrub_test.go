package check_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/internal/health"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
	"github.com/tierq/tierq/recovery/check"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/servertest"
)

func fill(t *testing.T, s *servertest.Server, name string, to message.Tier) *broker.Queue {
	t.Helper()
	q, _, err := s.Broker.PutQueue(t.Context(), broker.DefaultTenant, name, func(*queue.Settings, bool) error { return nil })
	require.NoError(t, err)
	messages := make([]message.Message, 50)
	for i := range messages {
		messages[i].Body = fmt.Append(nil, name, i)
	}
	_, err = q.Send(t.Context(), messages, "")
	require.NoError(t, err)
	require.NoError(t, q.Move(t.Context(), to))
	return q
}

func spoil(t *testing.T, s *servertest.Server, name, suffix string) string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(s.Config.DataDir, "cold/archives/*/*/*/default", name, "*"+suffix))
	require.NoError(t, err)
	require.Len(t, paths, 1)
	data, err := os.ReadFile(paths[0])
	require.NoError(t, err)
	data[len(data)/2] ^= 1
	require.NoError(t, os.WriteFile(paths[0], data, 0o600))
	return paths[0]
}

func TestScrubSetsDamageAsideAndRebuildsSidecars(t *testing.T) {
	s := servertest.Start(t, server.Config{ScrubRate: 1 << 30})
	fill(t, s, "sound", message.Warm)
	fill(t, s, "sidecar", message.Cold)
	damaged := fill(t, s, "damaged", message.Cold)
	spoil(t, s, "sidecar", ".idx")
	segment := spoil(t, s, "damaged", ".gz")

	require.NoError(t, s.Scrub.Pass(t.Context()))
	status := s.Scrub.Status()
	require.Equal(t, status.Total, status.Bytes)
	require.EqualValues(t, 1, status.RebuiltSidecars)
	require.EqualValues(t, 1, status.DamagedRanges)
	require.Len(t, status.Findings, 1)
	require.Equal(t, []string{segment}, status.Findings[0].Files)
	require.EqualValues(t, 50, status.Findings[0].Messages.Numbers.Len())
	info, err := damaged.Info(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, 50, info.Stats.Damaged)
	require.True(t, slices.ContainsFunc(s.Metrics.Findings(), func(f health.Finding) bool { return f.Code == health.ScrubFoundDamage }))

	s.Stop()
	report, err := server.Check(t.Context(), s.Config, nil)
	require.NoError(t, err)
	require.Len(t, report.Findings, 1)
	require.Equal(t, check.Damaged, report.Findings[0].Kind)
}

// onLog calls do for each line of the log that has text.
type onLog struct {
	text string
	do   func()
}

func (l onLog) Write(line []byte) (int, error) {
	if strings.Contains(string(line), l.text) {
		l.do()
	}
	return io.Discard.Write(line)
}

func TestScrubResumesAfterARestartAndThenRestsAWeek(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	s := servertest.Start(t, server.Config{ScrubRate: 1 << 30, Log: slog.New(slog.NewTextHandler(onLog{"the scrub found damage", interrupt}, nil))})
	for _, name := range []string{"a", "b", "c"} {
		fill(t, s, name, message.Cold)
		spoil(t, s, name, ".gz")
	}
	require.ErrorIs(t, s.Scrub.Pass(ctx), context.Canceled)
	require.EqualValues(t, 1, s.Scrub.Status().DamagedRanges)

	finished := make(chan struct{})
	s.Config.Log = slog.New(slog.NewTextHandler(onLog{"the scrub has been through", func() { close(finished) }}, nil))
	s.Restart()
	<-finished
	s.Stop()
	status := s.Scrub.Status()
	require.EqualValues(t, 2, status.DamagedRanges)
	require.Equal(t, s.Clock.Now().Add(7*24*time.Hour), status.Due)
}

func TestScrubIsNotMisledByMoves(t *testing.T) {
	s := servertest.Start(t, server.Config{ScrubRate: 1 << 30})
	ctx, stop := context.WithCancel(t.Context())
	var (
		scrubbing sync.WaitGroup
		err       error
	)
	scrubbing.Go(func() {
		for err == nil {
			err = s.Scrub.Pass(ctx)
		}
	})
	for i := range 30 {
		if q := fill(t, s, "busy", message.Warm+message.Tier(i%2)); i%7 == 0 {
			_, err := q.Purge(t.Context())
			require.NoError(t, err)
		}
	}
	stop()
	scrubbing.Wait()
	require.ErrorIs(t, err, context.Canceled)
	require.Empty(t, s.Scrub.Status().Findings)
	require.Zero(t, s.Scrub.Status().RebuiltSidecars)
}
