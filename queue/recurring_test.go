package queue

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/message"
)

func TestATickThatWasSentIsNotDueAfterACrash(t *testing.T) {
	s := Schedule{Name: "s", Cron: "@every 1s", TimeZone: "UTC", Missed: SendAll}
	r := newRig(t, func(settings *Settings) { settings.PutSchedule(s) })
	for range 2 { // the second time, the checkpoint has the first tick
		r.now = r.now.Add(time.Second)
		due, next, err := s.Ticks(r.ScheduleState("s"), r.now)
		require.NoError(t, err)
		require.Equal(t, []message.Time{next.Add(-time.Second)}, due)
		r.TickSent("s", due[0])
		r.crash()
		require.Equal(t, ScheduleState{Through: due[0], LastTick: due[0]}, r.ScheduleState("s"))
	}
}
