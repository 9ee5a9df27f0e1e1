//go:build faults

package faults

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/native"
)

// A repair must leave a store that passes its check and serves. It may give up only
// messages of the tier that was harmed, none for a sidecar, and must say so if it does.
func TestRepair(t *testing.T) {
	t.Parallel()
	forEachDamage(t, func(s *stored, kind string, _ func()) {
		said, err := s.run("repair", "--give-up", "--yes")
		require.NoError(s.t, err, said)
		checked, err := s.run("check")
		require.NoError(s.t, err, "repair said:\n%s\ncheck said:\n%s", said, checked)
		s.restart()

		for _, m := range s.takeEverything() {
			require.Equal(s.t, s.sent[m.Body], m.Content, "broken promise: a message was altered")
			if _, live := s.tiers[m.Body]; !live {
				require.Regexp(s.t, `(?i)may return`, said, "broken promise: a message returned without warning")
			}
			delete(s.tiers, m.Body)
		}
		for _, tier := range s.tiers {
			require.True(s.t, strings.HasPrefix(kind, tier) && kind != "cold/*.idx", "broken promise: a %s message is lost. Repair said:\n%s", tier, said)
		}
		if len(s.tiers) > 0 {
			require.Regexp(s.t, `(?i)g(iving|ave) up|lost`, said, "broken promise: messages were given up in silence")
		}
		s.t.Logf("%d messages given up", len(s.tiers))
	})
}

// takeEverything resumes and drains every queue, since a repair may pause or rename one.
func (s *stored) takeEverything() (all []native.Message) {
	ctx := s.t.Context()
	var list struct{ Queues []struct{ Name string } }
	require.NoError(s.t, s.client().Call(ctx, http.MethodGet, "/v1/queues", nil, &list))
	for _, listed := range list.Queues {
		q := s.client().Queue(listed.Name)
		require.NoError(s.t, q.Act(ctx, "resume"))
		for got, more := (native.Received{}), true; more; more = len(got.Messages) > 0 {
			var err error
			got, err = q.Receive(ctx, native.Fields{"max": 1000, "ack": native.Receipts(got.Messages)})
			require.NoError(s.t, err)
			all = append(all, got.Messages...)
		}
	}
	return all
}
