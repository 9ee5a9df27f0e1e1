package api_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestProfilesAreForTheOperatorAlone(t *testing.T) {
	s, _ := startGuarded(t)
	_, admin := s.key("acme", "admin", "")
	for _, path := range []string{"", "goroutine?debug=1", "heap", "trace?seconds=0.01"} {
		route := "GET /debug/pprof/" + path
		requireProblem(t, s.do(route, ""), 401, "unauthenticated", "")
		requireProblem(t, s.do(route, "", admin), 403, "forbidden", "operator")
		require.Equal(t, 200, s.do(route, "", root).status, route)
	}
	require.Equal(t, 404, s.do("GET /debug/pprof/cmdline", "", root).status)
}
