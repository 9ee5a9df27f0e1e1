package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestSchedules(t *testing.T) {
	s, _ := serveQueue(t)
	require.Contains(t, mustRun(t, "schedules list q"), "No schedules")
	require.Regexp(t, `report +@daily +Asia/Tokyo +all +- +2030-01-02T00:00:00\+09:00`,
		mustRun(t, "schedules create q report run --cron @daily --time-zone Asia/Tokyo --missed ALL -a kind=daily --ttl 1d"))
	s.Advance(3 * time.Hour)
	require.Equal(t, "run\n", mustRun(t, "receive q --all"))
	require.Regexp(t, `2030-01-02T00:00:00\+09:00 +- +paused`, mustRun(t, "schedules pause q report"))
	mustRun(t, "schedules resume q report")
	require.JSONEq(t, `{"schedules": [{"name": "report", "cron": "@daily", "time_zone": "Asia/Tokyo", "missed": "all", "paused": false,
		"message": {"body": "run", "attributes": {"kind": "daily"}, "ttl_seconds": 86400},
		"last_at": "2030-01-01T15:00:00Z", "next_at": "2030-01-02T15:00:00Z"}]}`, mustRun(t, "schedules list q --json"))
	mustFail(t, "schedules create q report run", exitBadInput, "--cron")
	mustFail(t, "schedules list q --topic", exitNotFound, "tierq topics create")
	require.Equal(t, "deleted report\n", mustRun(t, "schedules delete q report"))
	mustFail(t, "schedules pause q report", exitNotFound, "tierq schedules list")
}
