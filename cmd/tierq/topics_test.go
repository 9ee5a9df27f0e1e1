package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
)

func TestTopics(t *testing.T) {
	serveQueue(t)
	t.Chdir(t.TempDir())
	mustFail(t, "publish q x", exitNotFound, "tierq topics create")
	require.Equal(t, strings.Fields("name q dedup-window 5m max-message-bytes 1.0 MiB"), strings.Fields(mustRun(t, "topics create q")))
	require.Equal(t, "published 1 message to q\n", mustRun(t, "publish q unheard"))
	mustRun(t, "topics set q --history 1h")
	_, err := feed(t, "total\n500\n5\n", "publish q --format csv")
	require.NoError(t, err)
	id := strings.TrimSpace(mustRun(t, "publish q tea -a kind=order --ids"))

	require.Regexp(t, `topic +q\nfilter +\{"kind":\["order"\]\}\n(.|\n)*start +oldest`, mustRun(t, `subscribe q orders --filter {"kind":["order"]} --start OLDEST`))
	require.Equal(t, "tea\n", mustRun(t, "receive orders --wait 20s --max 1"))
	require.NoError(t, os.WriteFile("filter.json", []byte("\ufeff{\r\n  \"total\": [\"500\"]\r\n}\r\n\r\n"), 0o600))
	mustRun(t, "subscribe q large --filter-file filter.json --filter-scope body --start 2000-01-01 --visibility 1m")
	require.Equal(t, `{"total":"500"}`+"\n", mustRun(t, "receive large --wait 20s --max 1"))
	mustRun(t, "subscribe q all --start oldest")
	for line, want := range map[string]string{
		"subscribe q x --filter=":                             "JSON object",
		"subscribe q x --filter {} --filter-file filter.json": "either",
		"subscribe q x --filter-file absent":                  "absent",
		"subscribe q x --start soon":                          "--start",
		"subscribe q x --hot-age 1m":                          "hot-age",
		"topics set q --visibility 1m":                        "visibility",
		"topics set q --retention 1h":                         "add --yes",
		"topics delete q":                                     "3 messages, and its subscriptions (3)",
		"stats --topic":                                       "needs the topic",
		"send all x":                                          "publish to the topic",
	} {
		mustFail(t, line, exitBadInput, want)
	}

	require.Regexp(t, `cold +3 `, mustRun(t, "move q --topic --to cold"))
	require.Regexp(t, `total +1 +3 `, mustRun(t, "archive q --topic"))
	mustFail(t, "archive absent --topic", exitNotFound, "topic_not_found")
	require.Equal(t, "tea", mustRun(t, "get --topic q --raw "+id))
	require.Contains(t, mustRun(t, "browse q --topic"), id)
	require.Contains(t, mustRun(t, "export q --topic"), id)
	require.Contains(t, mustRun(t, "replay q --topic --into q"), "replayed 3 messages")
	for _, line := range []string{"topics", "topics stats q", "stats"} {
		require.Regexp(t, `DROPPED.*\nq +3 +4 +1 +3 `, mustRun(t, line))
	}
	require.Regexp(t, `\nall +3 +0 +0 `, mustRun(t, "stats q --topic"))
	for _, line := range []string{"queues", "stats", "stats all"} {
		require.Regexp(t, `\nall .*fed by q`, mustRun(t, line))
	}
	require.EqualValues(t, 1, runJSON[serverStats](t, "stats").Topics[0].Stats.Dropped)
	require.Len(t, runJSON[client.TopicStats](t, "topics stats q").Subscriptions, 3)
	require.Contains(t, mustRun(t, "erase q --topic -y --id "+id), "erased from q;")
	for _, command := range []string{"publish", "subscribe", "topics stats", "browse --topic"} {
		require.Equal(t, "q\n", mustRun(t, command+" --generate-shell-completion"), command)
	}
	require.Equal(t, "deleted q\n", mustRun(t, "topics delete q -y"))
	mustFail(t, "receive all", exitNotFound, "queue_not_found")
}
