package main

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
)

func TestEverySettingHasAFlag(t *testing.T) {
	serveQueue(t)
	mustRun(t, "queues create dead --fifo")
	table := mustRun(t, `queues create f --fifo --paused --visibility 90 --retention 2weeks --history 1.5d --delay 500ms --wait 20s
		--dedup-window 1h --content-dedup --dedup-per-group --max-message-bytes 64KiB --backoff 2s --backoff-max 5m --backoff-factor 3
		--dead-letter dead --max-receives 5 --hot-age 1m --hot-bytes 8MiB --warm-age 2h --warm-bytes 1GiB --archive-schedule @daily
		--quota-bytes 10GiB --quota-rate 2.5 --tag team=a,b --tag old=1`)
	require.Equal(t, strings.Fields(`name f fifo true paused true visibility 90s retention 14d history 36h delay 500ms wait 20s
		dedup-window 1h content-dedup true dedup-per-group true max-message-bytes 64 KiB backoff 2s backoff-max 5m backoff-factor 3
		dead-letter dead max-receives 5 hot-age 1m hot-bytes 8.0 MiB warm-age 2h warm-bytes 1.0 GiB archive-schedule @daily
		quota-bytes 10 GiB quota-rate 2.5 tag old=1 tag team=a,b`), strings.Fields(table))

	changed := mustRun(t, "queues set f --json --max-receives 9 --backoff-max 1m --untag old --tag new=2 --paused=false")
	for _, want := range []string{
		`{"queue":"dead","max_receives":9}`, `{"initial_seconds":2,"max_seconds":60,"factor":3}`, `"tags":{"new":"2","team":"a,b"}`, `"paused":false`, `"visibility_seconds":90`,
	} {
		require.Contains(t, changed, want)
	}
	mustFail(t, "queues set f --retention 6M", exitBadInput, "minutes or months")
	mustFail(t, "queues delete dead", exitBadInput, "takes the dead letters of f;")
	mustRun(t, "queues delete dead --yes")
	for _, line := range []string{"stats", "queues", "queues show f"} {
		require.Contains(t, mustRun(t, line), "dead-letter queue dead is MISSING", line)
	}
	mustRun(t, "queues create dead --fifo")
	require.Contains(t, mustRun(t, "queues set f --json --dead-letter= --backoff 0"), `"backoff":null,"dead_letter":null`)
	require.Regexp(t, `group-max-in-flight +4`, mustRun(t, "queues set q --group-max-in-flight 4"))
	require.Regexp(t, `^NAME.*\ndead .*fifo\nf .*\nq `, mustRun(t, "queues"))
	require.Len(t, runJSON[map[string][]struct{}](t, "queues list --prefix d")["queues"], 1)
	mustFail(t, "queues set typo --wait 1", exitNotFound, "queue_not_found")
}

func TestWhatDestroysNeedsYes(t *testing.T) {
	_, q := serveQueue(t)
	ids := strings.Fields(mustRun(t, "send q a b c --ids"))
	for _, line := range []string{"queues purge q", "queues delete q", "queues set q --retention 1h", "delete q " + ids[0], "erase q --group g"} {
		mustFail(t, line, exitBadInput, "add --yes")
	}
	require.EqualValues(t, 3, statsOf(t, q).Ready)
	read, err := q.Info(t.Context())
	require.NoError(t, err)
	mustRun(t, "queues set q --tag theirs=1")
	_, err = q.PutIfMatch(t.Context(), read.ETag, client.Settings{Tags: map[string]string{}})
	require.True(t, changedMeanwhile(err), err)
	mustRun(t, "delete q --yes "+ids[0])
	mustFail(t, "get q "+ids[0], exitNotFound, "tierq browse")
	require.Equal(t, "purged 2 messages from q\n", mustRun(t, "queues purge q -y"))
	require.Equal(t, "deleted q\n", mustRun(t, "queues delete q -y"))
	require.Contains(t, mustRun(t, "queues list"), "tierq queues create")
}

func TestStatsShowWhereMessagesAre(t *testing.T) {
	s, _ := serveQueue(t)
	mustRun(t, "queues create q2 --paused")
	mustRun(t, "send q a b c")
	require.Regexp(t, `cold +3 `, mustRun(t, "move q --to COLD"))
	mustRun(t, "send q d e")
	mustRun(t, "move q --to warm")
	mustRun(t, "send q f")
	s.Clock.Advance(90 * time.Second)
	for _, line := range []string{"stats --url " + s.URL, "stats q"} {
		table := mustRun(t, line)
		require.Regexp(t, `hot +1 .* 17% █{5}\nwarm +2 .* 33% ▒{10}\ncold +3 .* 50% ░{15}\n`, table)
		require.Regexp(t, `\nq +6 +0 +0 +1m30s .* ██▒▒▒▒░░░░░░`, table)
	}
	require.Regexp(t, `q2 .*paused`, mustRun(t, "stats"))
	require.Contains(t, mustRun(t, "stats --limit 1"), "And 1 more")
	require.Len(t, runJSON[client.Overview](t, "stats").Queues, 2)
	require.EqualValues(t, 3, runJSON[client.QueueFigures](t, "stats q").Tiers.Cold.Messages)

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	looks := 0
	screen := writerFunc(func(p []byte) (int, error) {
		if looks++; looks == 3 {
			interrupt()
		}
		return len(p), nil
	})
	require.NoError(t, runWith(ctx, nil, screen, io.Discard, "stats", "--watch", "--interval", "1ms"))
	require.Equal(t, 3, looks)
}

func TestATierBarHasOneWidthAndShowsEveryTierInUse(t *testing.T) {
	counts := []int64{0, 1, 7, 1e9}
	for i := 1; i < 64; i++ {
		tiers := client.Tiers{Hot: client.TierStats{Messages: counts[i%4]}, Warm: client.TierStats{Messages: counts[i/4%4]}, Cold: client.TierStats{Messages: counts[i/16]}}
		bar := tierBar(tiers)
		require.Equal(t, queueBarWidth, utf8.RuneCountInString(bar))
		for j, tier := range eachTier(tiers) {
			require.Equal(t, tier.Messages > 0, strings.Contains(bar, tierShades[j]))
		}
	}
}
