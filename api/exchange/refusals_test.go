package exchange

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRefusalsAreLimitedAndCounted(t *testing.T) {
	var text strings.Builder
	log := NewRefusalLog(slog.New(slog.NewTextHandler(&text, nil)))
	admitted := 0
	for i := range 1000 {
		if log.admit(refusal{reason: UnknownKey, key: fmt.Sprint(i / 2)}) {
			require.Zero(t, i%2, "a repeat is left out")
			admitted++
		}
	}
	require.Equal(t, maxRefusals, admitted)
	log.Summarize()
	require.True(t, log.admit(refusal{reason: UnknownKey, key: "0"}))
	log.Summarize()
	require.Regexp(t, `^[^\n]* msg=audit action="omit refusals" count=950\n$`, text.String())
}
