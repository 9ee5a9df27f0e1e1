package queue

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/message"
)

func TestOnlyAHistoryRemembersFailedTriesAndOnlyWhileItLasts(t *testing.T) {
	for history, rows := range map[time.Duration]int{0: 0, time.Hour: 1} {
		r := newRig(t, func(s *Settings) { s.History = history })
		seqs := r.send(message.Message{}, message.Message{})
		leased := r.lease(2)
		r.Nack(r.now, leased[:1], new(time.Duration), "busy", false)
		require.Empty(t, r.Ack(append(r.lease(1), leased[1]), AckLatest))
		r.save()
		r.crash()
		require.Equal(t, rows, r.rows.table(historyTriesTable).Len())
		failed, _ := r.Status(seqs[0])
		plain, _ := r.Status(seqs[1])
		require.Equal(t, []int{2 * rows, rows}, []int{failed.Receives, plain.Receives})

		r.pass(2 * time.Hour)
		require.Zero(t, r.rows.table(historyTriesTable).Len())
		require.Nil(t, r.remembered)
	}
}
