package message

import (
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
)

func TestAMessageThatGoesBackAndForthDoesNotGrow(t *testing.T) {
	m := Message{Seq: 5, SentAt: 1000, TTL: time.Second}
	for round := range 100 {
		m.PrepareMove(1)
		m.Seq, m.SentAt = Seq(10+round), m.SentAt+1
		m.PrepareMove(2)
		m.CountRedrive()
	}
	require.Equal(t, ID{Queue: 1, Seq: 5}, m.ID(1))
	past, sent := m.GetLineage().Past, Event{Kind: Sent, At: 1001}
	require.Equal(t, Lineage{FormerIDs: []ID{{Queue: 2, Seq: 10}}, Redrives: 100, ExpiresAt: 2000, Past: past}, m.GetLineage())
	require.Len(t, past, maxPast)
	require.Equal(t, []Event{sent, {Kind: Redriven, Count: 100}}, []Event{past[0], past[maxPast-1]})

	m.MarkAsCopy()
	require.Equal(t, ID{Queue: 3, Seq: m.Seq}, m.ID(3))
	require.Equal(t, Lineage{CopyOf: []ID{{Queue: 1, Seq: 5}, {Queue: 2, Seq: 10}}, ExpiresAt: 2000, Past: []Event{sent, {Kind: Replayed}}}, m.GetLineage())
}

func TestIDsAfterRedrivesDifferAndLeadBack(t *testing.T) {
	id, seen := ID{Queue: NewQueueID(), Seq: 1<<53 + 7}, map[ID]bool{}
	for n := range 1000 {
		variant := id.AfterRedrives(n)
		require.Equal(t, n > 255, seen[variant], n)
		require.Equal(t, id, variant.WithoutRedrives())
		require.Equal(t, uuid.RFC4122, uuid.MustParse(variant.String()).Variant())
		seen[variant] = true
	}
}
