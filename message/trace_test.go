package message

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const someTraceparent = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01"

func TestOnlyValidTraceHeadersAreKept(t *testing.T) {
	of := func(parent string, states ...string) TraceContext {
		return TraceContextOf(map[string][]string{"Traceparent": {parent}, "Tracestate": states})
	}
	require.EqualValues(t, someTraceparent+" a=1,b=2", of(someTraceparent, "a=1", "b=2"))
	require.EqualValues(t, someTraceparent, of(someTraceparent, strings.Repeat("a", 513)))
	later := "01" + someTraceparent[2:] + "-more"
	require.EqualValues(t, later, of(later))
	for _, bad := range []string{
		"", someTraceparent[1:], someTraceparent + "-more", strings.ToUpper(someTraceparent), "ff" + someTraceparent[2:], later + " x",
		"00-" + strings.Repeat("0", 32) + someTraceparent[35:], someTraceparent[:36] + strings.Repeat("0", 16) + "-01",
	} {
		require.Empty(t, of(bad, "a=1"), bad)
	}
}

func FuzzTraceContext(f *testing.F) {
	f.Add(someTraceparent, "a=1, b=2")
	f.Fuzz(func(t *testing.T, parent, state string) {
		if trace, err := NewTraceContext(parent, state); err == nil {
			gotParent, gotState := trace.Split()
			require.Equal(t, []string{parent, state}, []string{gotParent, gotState})
		}
	})
}
