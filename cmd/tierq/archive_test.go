package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
)

func TestTheArchiveIsShownByDate(t *testing.T) {
	s, _ := serveQueue(t)
	require.Contains(t, mustRun(t, "archive"), "Nothing is archived")
	require.JSONEq(t, `{"days": []}`, mustRun(t, "archive --json"))

	mustRun(t, "queues create r")
	mustRun(t, "tenants set acme")
	mustRun(t, "queues create q --tenant acme")
	archive := func(queue, messages string) {
		mustRun(t, "send "+queue+" "+messages)
		mustRun(t, "move --to cold "+queue)
	}
	archive("q", "a b")
	s.Advance(24 * time.Hour)
	archive("q", "c")
	archive("r", "d e f")
	archive("q --tenant acme", "g")
	s.Advance(2 * time.Second) // the figures are up to a second old

	require.Regexp(t, `\n2030-01-01 +1 +2 +\d+ B\n2030-01-02 +2 +4 +\d+ B\ntotal +3 +6 +\d`, mustRun(t, "archive"))
	for line, want := range map[string][]int64{"q": {2, 1}, "r": {3}, "--tenant acme": {1}, "--all-tenants": {2, 5}} {
		var got []int64
		for _, day := range runJSON[client.Archive](t, "archive "+line).Days {
			got = append(got, day.Messages)
		}
		require.Equal(t, want, got, line)
	}
	mustFail(t, "archive nope", exitNotFound, "tierq queues list")
	mustFail(t, "archive q --all-tenants", exitBadInput, "either")
}
