package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/mover/diskguard"
	"github.com/tierq/tierq/server"
)

func TestStatsStartWithTheServersProblems(t *testing.T) {
	s, _ := serveQueueWith(t, server.Config{MeasureDisk: func(string) (diskguard.Usage, error) {
		return diskguard.Usage{Free: 1 << 30, Total: 20 << 30}, nil
	}})
	mustRun(t, "topics create t")
	s.Connections.Exceeded()
	for _, line := range []string{"stats", "stats q", "stats t --topic"} {
		require.Regexp(t, `^The server is DEGRADED.\nwarning: connections_full, since 2030-.*\n.*\n.*\nwarning: disk_low.*\n.* nearly full.*\n  Add space`, mustRun(t, line))
		require.Equal(t, "degraded", runJSON[struct{ Health client.Health }](t, line).Health.Status)
	}
	mustRun(t, "send q hello")
	mustRun(t, "move q --to cold")
	require.Regexp(t, `\nlast archive +2030-\S+, 1 message in \d+ B\n`, mustRun(t, "stats"))
}
