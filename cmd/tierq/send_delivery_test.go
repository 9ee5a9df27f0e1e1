package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/server"
)

func TestPrioritiesTimesAndTracesSurviveCopies(t *testing.T) {
	const traceparent = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01"
	serveQueueWith(t, server.Config{Now: time.Now})
	due := time.Now().Add(time.Hour).Truncate(time.Millisecond)
	mustRun(t, "send q plain")
	mustRun(t, "send q urgent --priority 9 --traceparent "+traceparent)
	mustRun(t, "send q later --priority 2 --deliver-at "+showInstant(due))
	mustFail(t, "send q m --priority 10", exitBadInput, "from 0 to 9")
	mustFail(t, "send q m --delay 1s --deliver-at 2020-01-01", exitBadInput, "either")
	mustRun(t, "move q --to cold")
	require.Regexp(t, `priority 9 +1 message\npriority 2 +1 message\npriority 0 +1 message`, mustRun(t, "stats q"))
	require.True(t, due.Equal(browsedByBody(t, "q")["later"].DueAt.UTC()))

	mustRun(t, "queues create copy")
	_, err := feed(t, mustRun(t, "export q"), "send copy --format jsonl")
	require.NoError(t, err)
	copies := browsedByBody(t, "copy")
	require.Equal(t, traceparent, copies["urgent"].Traceparent)
	require.WithinDuration(t, due, copies["later"].DueAt.UTC(), time.Minute)
	require.Equal(t, 2, copies["later"].Priority)
	require.Equal(t, []string{"urgent", "plain"}, strings.Fields(mustRun(t, "receive copy --all")))

	mustSend(t, fmt.Sprintf(`{"Messages": [{"Body": "moved", "ReceiptHandle": "r", "MessageAttributes": {
		"traceparent": {"DataType": "String", "StringValue": %q}, "tierq.deliver-at": {"DataType": "String", "StringValue": %q},
		"tierq.priority": {"DataType": "Number", "StringValue": "4"}}}]}`, traceparent, showInstant(due)), "copy --format sqs")
	moved := browsedByBody(t, "copy")["moved"]
	require.Equal(t, traceparent, moved.Traceparent)
	require.Equal(t, 4, moved.Priority)
	require.True(t, due.Equal(moved.DueAt.UTC()))

	mustRun(t, "send q once --dedup-id d")
	require.JSONEq(t, `{"sent": 0, "duplicates": 1}`, mustRun(t, "send q twice --dedup-id d --json"))
}
