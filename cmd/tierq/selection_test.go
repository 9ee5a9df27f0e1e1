package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCommandsCountASelectionFirst(t *testing.T) {
	_, q := serveQueue(t)
	mustRun(t, "queues create other --paused")
	mustRun(t, "send q tea teapot rice --group a -a kind=x,y")
	mustRun(t, "send q tea milk --group b")
	for line, want := range map[string]string{
		"delete q":                         "expected one ID",
		"delete q x --group a":             "expected one ID",
		"delete q x --dry-run --yes":       "need a filter",
		"delete q --contains= --yes":       "--contains is empty",
		"delete q --group a --to= --yes":   "is not a time",
		"redrive q --into other --id=":     "not a message id",
		"delete q --contains tea":          "this would delete 3 messages from q; add --yes",
		"groups purge q b":                 "this would delete 2 messages from q; add --yes",
		"redrive q --into other --state x": "--state",
		"resume":                           "either a QUEUE or --all",
		"resume q --all":                   "either a QUEUE or --all",
	} {
		mustFail(t, line, exitBadInput, want)
	}
	require.Equal(t, "would move 3 messages from q to other\n", mustRun(t, "redrive q --into other --attribute kind:x,y --dry-run"))
	require.Equal(t, "would export 3 messages\n", mustRun(t, "export q --contains tea --dry-run"))
	require.Contains(t, onTerminal(t, "tierq replay q --into other --contains milk", "\n"), "This will replay 1 message from q into other")
	require.Contains(t, onTerminal(t, "tierq redrive q --into other --contains rice", "y\n"), "moved 1 message from q to other")
	require.Equal(t, "moved 1 message from q to other\n", mustRun(t, "redrive q --into other --contains pot"))

	mustRun(t, "groups pause q b")
	require.Regexp(t, `b +2 +0 +paused\na +1 +0`, mustRun(t, "groups list q"))
	require.Regexp(t, `paused group +b`, mustRun(t, "queues show q"))
	mustRun(t, "groups resume q b")
	require.NotContains(t, mustRun(t, "groups list q"), "paused")
	require.Equal(t, "deleted 1 message from q\n", mustRun(t, "delete q --contains milk --yes"))
	require.Equal(t, "deleted 1 message from q\n", mustRun(t, "groups purge q b --yes"))
	require.EqualValues(t, 1, statsOf(t, q).Ready)
	require.Equal(t, "queues resumed: 1\n", mustRun(t, "resume --all"))
	require.Contains(t, mustRun(t, "receive other --all"), "teapot")
}
