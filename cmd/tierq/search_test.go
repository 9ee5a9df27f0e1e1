package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSearchPrintsMatchesWithTheirStories(t *testing.T) {
	serveQueue(t)
	mustRun(t, "send q tea-1 milk tea-2 -a to=a,b:c")
	mustRun(t, "move q --to cold")
	mustRun(t, "send q tea-3")

	require.Regexp(t, `(?s)ready, hot\nsent +20\S+, to q\nbody +tea-3\n.*ready, cold.*tea-2\n.*tea-1\n`, mustRun(t, "search q tea"))
	for arguments, want := range map[string]int{"tea": 3, "tea --limit 2": 2, "--attribute to:a,b:c": 3, "tea --attribute to=a,b:c": 2} {
		require.Equal(t, want, strings.Count(mustRun(t, "search q --json "+arguments), `"story"`), arguments)
	}
	mustFail(t, "search q coffee", exitNotFound, "no match in 4 messages")
	mustFail(t, "search q", exitBadInput, "give a TEXT")
	mustFail(t, "search q --attribute to", exitBadInput, "NAME:VALUE")
}

func TestAnExcerptShowsTheMatchInWholeCharacters(t *testing.T) {
	long := strings.Repeat("€", 100)
	require.Equal(t, "…"+long[:27]+"!tea"+long[:180]+"…", excerpt(long+"!tea"+long, "tea"))
	require.Equal(t, "short", excerpt("short", ""))
}
