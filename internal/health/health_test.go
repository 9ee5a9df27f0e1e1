package health

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/wire"
)

var operator = Viewer{Operator: true}

func finding(found ...Finding) *Monitor {
	m := New(time.Now)
	m.Watch(func() []Finding { return append([]Finding(nil), found...) })
	return m
}

func TestEveryKindIsInTheManualAndHidesItsCauseFromTenants(t *testing.T) {
	manual, err := os.ReadFile("../../docs/production/health.md")
	require.NoError(t, err)
	for _, kind := range Kinds {
		m := finding(Finding{Code: kind.Code, Cause: "secret", Tenant: "other"})
		require.Equal(t, "secret", m.Account(operator).Problems[0].Cause)
		fails := map[bool]string{true: "yes", false: "(no|for a connection)"}[m.Ready() != nil]
		require.Regexp(t, "\\| `"+string(kind.Code)+"` \\| "+kind.Severity+" \\| "+fails, string(manual))
		for _, p := range m.Account(Viewer{Tenant: "acme"}).Problems {
			require.NotRegexp(t, "(?i)secret|redis|etcd|shard|node|bucket|journal", p.Code+p.Cause+p.Action)
			require.Contains(t, string(manual), "\n| `"+p.Code+"` | ")
		}
	}
}

func TestDamageIsShownOnlyToKeysThatSeeTheQueue(t *testing.T) {
	var found []Finding
	for _, queue := range []string{"a", "b", "c", "my-1", "my-2"} {
		found = append(found, Finding{Code: Damaged, Subject: queue, Cause: queue + ".", Tenant: "acme", Queue: queue})
	}
	m := finding(found...)
	require.Equal(t, "a. b. c. And 2 more.", m.Account(operator).Problems[0].Cause)
	require.Equal(t, "my-1. my-2.", m.Account(Viewer{Tenant: "acme", Prefix: "my-"}).Problems[0].Cause)
	require.Equal(t, wire.Health{Status: "ok", Problems: []wire.HealthProblem{}}, m.Account(Viewer{Tenant: "other"}))
}

func TestAnotherNodesProblemLeavesThisOneReady(t *testing.T) {
	m := finding(Finding{Code: OutOfFiles, Cause: "No files.", Node: "b", Since: 7}, Finding{Code: "from_a_later_release", Node: "b"})
	require.NoError(t, m.Ready())
	require.Empty(t, m.Own())
	account := m.Account(operator)
	require.Equal(t, "degraded", account.Status)
	require.Len(t, account.Problems, 1)
	require.Equal(t, "Node b reports: No files.", account.Problems[0].Cause)
	require.EqualValues(t, 7, account.Problems[0].Since)
}

func TestAProbeCountsAfterItsGraceAndKeepsItsDate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failing atomic.Bool
		failing.Store(true)
		m, began := New(time.Now), time.Now()
		m.Probe(Probe{Every: time.Second, Grace: 2 * time.Second, Find: Ping(RedisDown, "", "Redis", func(context.Context) error {
			return map[bool]error{true: errors.New("refused")}[failing.Load()]
		})})
		go m.Run(t.Context())
		after := func(d time.Duration) wire.Health {
			await.Pause(t.Context(), d, nil)
			return m.Account(operator)
		}
		require.Equal(t, "ok", after(1500*time.Millisecond).Status)
		require.Equal(t, "down", after(time.Second).Status)
		require.EqualError(t, m.Ready(), "Redis: refused.")
		require.EqualValues(t, began.UnixMilli(), after(time.Minute).Problems[0].Since)
		failing.Store(false)
		require.Equal(t, "ok", after(time.Second).Status)
	})
}
