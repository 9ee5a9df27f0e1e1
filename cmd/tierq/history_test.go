package main

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
)

type browsed struct {
	Messages []struct{ Body, State, Tier string }
	Cursor   string
}

func (b browsed) bodies() (bodies string) {
	for _, m := range b.Messages {
		bodies += m.Body
	}
	return bodies
}

func TestBrowseReplayAndExportPickTheSameMessages(t *testing.T) {
	s, q := serveQueue(t)
	mustRun(t, "queues set q --history 7d")
	mustRun(t, "queues create again")
	mustRun(t, "send q a b")
	mustRun(t, "receive q")
	mustRun(t, "move q --to cold")
	s.Clock.Advance(time.Hour)
	mustRun(t, "send q c d --group g")

	require.Contains(t, mustRun(t, "stats q"), "History counts under BYTES only: 2 messages.")
	page := runJSON[browsed](t, "browse q --limit 3")
	require.Equal(t, "dcb", page.bodies())
	require.Equal(t, "a", runJSON[browsed](t, "browse q --cursor "+page.Cursor).bodies())
	require.Regexp(t, `acknowledged +cold .* a\n`, mustRun(t, "browse q"))
	for filter, want := range map[string]string{
		"": "abcd", "--state Acknowledged": "ab", "--group g": "cd", "--since 2030-01-01T12:30": "cd", "--to 2030-01-01T14:00+01:00": "ab", "--to 2030-01-01": "",
	} {
		require.Equal(t, want, runJSON[browsed](t, "browse q --oldest "+filter).bodies(), filter)
		require.Equal(t, len(want), strings.Count(mustRun(t, "export q "+filter), "\n"), filter)
		require.Equal(t, len(want), runJSON[map[string]int](t, "replay q --into again --dry-run "+filter)["messages"], filter)
		require.Empty(t, mustRun(t, "receive again"))
		require.EqualValues(t, len(want), runJSON[client.Job](t, "replay q --into again "+filter).Done, filter)
		require.Len(t, strings.Fields(mustRun(t, "receive again")), len(want), filter)
	}
	require.EqualValues(t, 2, statsOf(t, q).Ready)
}

func TestAnExportedFileIsCompleteOrAbsent(t *testing.T) {
	serveQueue(t)
	mustRun(t, "send q a b")
	dir := t.TempDir()
	path := filepath.Join(dir, "q.jsonl.gz")
	mustFail(t, "export nope -o "+path, exitNotFound, "was not written")
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)

	require.Contains(t, mustRun(t, "export q -o "+path), "exported 2 messages")
	mustFail(t, "export q -o "+path, exitBadInput, "add --yes")
	mustFail(t, "export q -y -o "+dir, exitBadInput, "not a regular file")
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	require.NoError(t, err)
	content, err := io.ReadAll(unzipped)
	require.NoError(t, err)
	require.Equal(t, mustRun(t, "export q"), string(content))
}

func TestDeadLettersShowTheirErrorAndAreRedriven(t *testing.T) {
	s, q := serveQueue(t)
	mustRun(t, "queues create dead")
	mustRun(t, "queues set q --dead-letter dead --max-receives 1")
	mustRun(t, "send q a")
	messages, _, err := q.Receive(t.Context(), client.ReceiveOptions{})
	require.NoError(t, err)
	_, err = q.Nack(t.Context(), client.NackOptions{Error: "no such customer"}, messages[0].Receipt)
	require.NoError(t, err)
	s.Advance(time.Second)
	require.Contains(t, mustRun(t, "browse dead"), "no such customer")
	require.Contains(t, mustRun(t, "redrive q"), `"tierq redrive dead" brings them back`)
	require.Equal(t, "moved 1 message from dead to where they came from\n", mustRun(t, "redrive dead"))
	require.Equal(t, "a\n", mustRun(t, "receive q"))
	require.Contains(t, mustRun(t, "replay q --into q"), "only if the queue or topic has a --history")
}

func TestASlowJobIsListedAndCancelled(t *testing.T) {
	serveQueue(t)
	mustSend(t, numberedLines(1, 500), "q")
	id := strings.TrimSpace(mustRun(t, "replay q --into q --rate 1 --no-wait"))
	require.Regexp(t, id+` +replay +q +q +running`, mustRun(t, "jobs"))
	require.Equal(t, "cancelled", runJSON[client.Job](t, "jobs cancel "+id).State)
	require.Contains(t, mustRun(t, "jobs show "+id), "cancelled")
	mustFail(t, "jobs wait "+id, exitFailed, "was cancelled")
}

func TestTimesInTheSpellingsPeopleUse(t *testing.T) {
	now := time.Date(2027, 1, 15, 10, 0, 0, 0, time.UTC)
	eight := now.Add(-2 * time.Hour)
	for _, text := range []string{
		"2h", "-2h", "2 hours ago", "120m", "1h 60m", "2027-01-15T08:00:00Z", "2027-01-15t08:00:00.000z", "2027-01-15 08:00", "2027-01-15  8:00:00 UTC",
		"2027-01-15T09:00:00+01:00", "2027-01-15 03:00:00 -0500", "2027-01-15 10:00:00+02", "@1800000000",
	} {
		at, err := parseTime(text, now)
		require.NoError(t, err)
		require.Equal(t, eight, at, text)
	}
	for text, want := range map[string]time.Duration{"now": 0, "Today": 10 * time.Hour, "2027-01-15": 10 * time.Hour, "yesterday": 34 * time.Hour} {
		at, err := parseTime(text, now)
		require.NoError(t, err)
		require.Equal(t, want, now.Sub(at), text)
	}
	for _, text := range []string{"", "2027", "1800000000", "01/02/2027", "08:00", "2027-02-30", "2027-01-15 08:00 EST", "6M", "0001-01-01"} {
		_, err := parseTime(text, now)
		require.Error(t, err, text)
	}
}

func FuzzParseTime(f *testing.F) {
	f.Add("2h ago")
	f.Add("2027-01-15 08:00:00.5+01")
	f.Fuzz(func(t *testing.T, text string) {
		if at, err := parseTime(text, time.Unix(1.8e9, 0)); err == nil {
			again, err := parseTime(at.Format(time.RFC3339Nano), time.Time{})
			require.NoError(t, err)
			require.Equal(t, at, again)
		}
	})
}
