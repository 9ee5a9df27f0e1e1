package schedules

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/recovery/backup"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/servertest"
)

// rig is one case's queue, on a server whose clock stands still.
type rig struct {
	*testing.T
	server *servertest.Server
	client *client.Client
	q      *client.Queue
}

func TestSchedules(t *testing.T) {
	s := servertest.Start(t, server.Config{})
	c, err := client.New(s.URL, client.Options{DisableStream: true})
	require.NoError(t, err)
	defer c.Close()
	for _, test := range []struct {
		name string
		run  func(rig)
	}{
		{"daylight-saving", bothChangesOfDaylightSaving}, // first, since it needs dates
		{"outage", ticksAcrossAnOutage},
		{"changes", changesNeitherRepeatNorInventTicks},
		{"failure", aRefusedTickIsShownAndRetried},
		{"wrong-clock", aWrongClockSilencesNothing},
		{"restore", schedulesGoOnAfterARestore},
		{"topic", aTopicPublishesItsTicks},
		{"refusals", refusals},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := rig{t, s, c, c.Queue(test.name)}
			s.Clock.Set(s.Clock.Now().Truncate(time.Hour).Add(time.Hour))
			r.configure(client.Settings{ContentDedup: new(true)}) // which must not take one tick for a repeat of another
			test.run(r)
			require.NoError(t, r.q.Delete(t.Context()))
		})
	}
}

func (r rig) configure(settings client.Settings) {
	_, err := r.q.Put(r.Context(), settings)
	require.NoError(r, err)
}

func (r rig) put(s client.Schedule) client.Schedule {
	s, err := r.q.PutSchedule(r.Context(), s)
	require.NoError(r, err)
	return s
}

func (r rig) get(name string) client.Schedule {
	s, err := r.q.Schedule(r.Context(), name)
	require.NoError(r, err)
	return s
}

// take empties the queue, and returns the ticks of each schedule in a layout.
func (r rig) take(layout string) map[string][]string {
	ticks := map[string][]string{}
	for {
		messages, _, err := r.q.Receive(r.Context(), client.ReceiveOptions{Max: client.MaxBatch})
		require.NoError(r, err)
		if len(messages) == 0 {
			_, err := r.q.Purge(r.Context())
			require.NoError(r, err)
			return ticks
		}
		for _, m := range messages {
			at, err := time.Parse(time.RFC3339, m.Attribute(message.ScheduledAtAttribute))
			require.NoError(r, err)
			name := m.Attribute(message.ScheduleAttribute)
			ticks[name] = append(ticks[name], at.Format(layout))
		}
	}
}

func bothChangesOfDaylightSaving(r rig) {
	for _, night := range []struct {
		start time.Time
		want  map[string][]string
	}{ // Berlin's clocks change at 01:00 UTC
		{time.Date(2030, time.March, 31, 0, 0, 0, 0, time.UTC), map[string][]string{"nightly": {"01:00"}, "hourly": {"00:30", "01:30", "02:30"}}},
		{time.Date(2030, time.October, 27, 0, 0, 0, 0, time.UTC), map[string][]string{"nightly": {"00:30"}, "hourly": {"00:30", "01:30", "02:30"}}},
	} {
		r.server.Clock.Set(night.start)
		r.put(client.Schedule{Name: "nightly", Cron: "30 2 * * *", TimeZone: "Europe/Berlin"})
		r.put(client.Schedule{Name: "hourly", Cron: "30 * * * *", TimeZone: "Europe/Berlin"})
		for range 6 {
			r.server.Advance(30 * time.Minute)
		}
		require.Equal(r, night.want, r.take("15:04"))
		require.NoError(r, r.q.DeleteSchedule(r.Context(), "nightly"))
		require.NoError(r, r.q.DeleteSchedule(r.Context(), "hourly"))
	}
}

func ticksAcrossAnOutage(r rig) {
	start := r.server.Clock.Now()
	for _, missed := range []string{"latest", "all", "skip"} {
		require.Equal(r, start.Add(10*time.Minute), r.put(client.Schedule{Name: missed, Cron: "*/10 * * * *", Missed: missed}).NextAt)
	}
	r.server.Advance(10*time.Minute - time.Millisecond)
	require.Empty(r, r.take("04"))
	r.server.Advance(time.Minute)
	require.Equal(r, map[string][]string{"latest": {"10"}, "all": {"10"}, "skip": {"10"}}, r.take("04"), "a tick that is under a minute late")

	r.server.Stop()
	r.server.Clock.Set(start.Add(45 * time.Minute))
	r.server.Restart()
	r.server.Advance(0)
	require.Equal(r, map[string][]string{"latest": {"40"}, "all": {"20", "30", "40"}}, r.take("04"))
	skipper := r.get("skip")
	require.Equal(r, []time.Time{start.Add(10 * time.Minute), start.Add(50 * time.Minute)}, []time.Time{skipper.LastAt, skipper.NextAt})

	skipper.Missed = "all"
	r.put(skipper)
	r.server.Advance(0)
	require.Empty(r, r.take("04"), "what was skipped stays skipped")
	require.NoError(r, r.q.DeleteSchedule(r.Context(), "skip"))

	r.server.Advance(20*24*time.Hour + 5*time.Minute)
	got := r.take(time.RFC3339)
	require.Equal(r, []string{r.server.Clock.Now().Format(time.RFC3339)}, got["latest"], "a tick in time stands for the missed ones")
	require.Len(r, slices.Compact(got["all"]), 1001)
	require.Equal(r, got["latest"][0], got["all"][1000])
}

func changesNeitherRepeatNorInventTicks(r rig) {
	sent := client.Outgoing{
		Body: []byte{0xff}, Attributes: []client.Attribute{{Name: "a", Value: "b"}}, Group: "g", Delay: new(time.Duration(0)), TTL: time.Hour,
		Priority: 3,
	}
	s := r.put(client.Schedule{Name: "s", Cron: "* * * * *", Missed: "all", Message: sent})
	require.Equal(r, sent, s.Message)
	r.server.Clock.Advance(time.Minute)
	s.Message.Group = "other"
	r.put(s)
	r.server.Advance(0)
	require.Equal(r, r.get("s"), r.put(r.get("s")))
	r.server.Advance(0)
	require.Equal(r, []string{"01"}, r.take("04")["s"])

	s.Paused = true
	require.Zero(r, r.put(s).NextAt)
	r.server.Advance(5 * time.Minute)
	s.Paused = false
	r.put(s)
	r.server.Advance(time.Minute)
	require.Equal(r, []string{"07"}, r.take("04")["s"])

	require.NoError(r, r.q.DeleteSchedule(r.Context(), "s"))
	r.server.Advance(time.Minute)
	require.Empty(r, r.take("04"))
	require.Equal(r, "schedule_not_found", client.CodeOf(r.q.DeleteSchedule(r.Context(), "s")))
}

func aRefusedTickIsShownAndRetried(r rig) {
	r.configure(client.Settings{Quota: client.QueueQuota{Bytes: new(int64(1))}})
	due := r.put(client.Schedule{Name: "s", Cron: "@hourly"}).NextAt
	r.server.Advance(time.Hour + 10*time.Minute)
	failing := r.get("s")
	require.Contains(r, failing.LastError, "quota")
	require.Equal(r, due, failing.NextAt)
	require.Zero(r, failing.LastAt)
	require.Contains(r, r.failing(), "The schedule s of default/failure cannot send its message")
	require.Contains(r, r.failing(), "quota")

	r.configure(client.Settings{Quota: client.QueueQuota{Bytes: new(int64(0))}})
	messages, _, err := r.q.Receive(r.Context(), client.ReceiveOptions{Wait: new(30 * time.Second)}) // only the background can end this
	require.NoError(r, err)
	require.Len(r, messages, 1)
	require.Equal(r, due, r.get("s").LastAt)
	require.Empty(r, r.get("s").LastError)
	require.Empty(r, r.failing())

	r.configure(client.Settings{Quota: client.QueueQuota{Bytes: new(int64(1))}})
	for _, end := range []func(){
		func() { r.put(client.Schedule{Name: "s", Cron: "@hourly", Paused: true}) },
		func() { require.NoError(r, r.q.Delete(r.Context())) },
	} {
		r.put(client.Schedule{Name: "s", Cron: "@hourly"})
		r.server.Advance(time.Hour)
		require.NotEmpty(r, r.failing())
		end()
		require.Empty(r, r.failing())
	}
	r.configure(client.Settings{})
}

// failing returns the cause of the server's problem with schedules, if it has one.
func (r rig) failing() string {
	health, err := r.client.Health(r.Context())
	require.NoError(r, err)
	for _, problem := range health.Problems {
		if problem.Code == "schedule_failing" {
			return problem.Cause
		}
	}
	return ""
}

func aWrongClockSilencesNothing(r rig) {
	const year = 365 * 24 * time.Hour
	r.configure(client.Settings{DedupWindow: new(client.Seconds(1))})
	start := r.server.Clock.Now()
	r.put(client.Schedule{Name: "s", Cron: "0 * * * *"})
	r.server.Advance(year)
	require.Len(r, r.take("04")["s"], 1)
	r.server.Clock.Set(start.Add(time.Hour))
	messages, _, err := r.q.Receive(r.Context(), client.ReceiveOptions{Wait: new(30 * time.Second)}) // only the background can end this
	require.NoError(r, err)
	require.Len(r, messages, 1)
	require.Equal(r, start.Add(2*time.Hour), r.get("s").NextAt)

	r.server.Advance(-2 * time.Hour)
	r.server.Advance(2 * time.Hour)
	require.Empty(r, r.take("04"), "a small step back repeats no tick")

	// This time it is the step back that is wrong.
	require.NoError(r, r.q.DeleteSchedule(r.Context(), "s"))
	r.put(client.Schedule{Name: "s", Cron: "0 * * * *", Missed: "all"})
	r.server.Advance(-year)
	require.Len(r, r.take("04")["s"], 1)
	r.server.Restart()
	r.server.Advance(year + time.Hour)
	require.Equal(r, []string{start.Add(2 * time.Hour).Format(time.RFC3339)}, r.take(time.RFC3339)["s"])
}

func schedulesGoOnAfterARestore(r rig) {
	for _, missed := range []string{"all", "skip"} {
		r.put(client.Schedule{Name: missed, Cron: "*/10 * * * *", Missed: missed})
	}
	r.server.Advance(10 * time.Minute)
	from, original := r.TempDir(), r.server.Config.DataDir
	_, err := backup.Take(r.Context(), r.client, from, nil)
	require.NoError(r, err)
	r.server.Advance(25 * time.Minute)

	r.server.Stop()
	r.server.Config.DataDir = filepath.Join(r.TempDir(), "restored")
	defer func() {
		r.server.Config.DataDir = original
		r.server.Restart()
	}()
	_, err = server.Restore(r.Context(), server.RestoreConfig{From: from, DataDir: r.server.Config.DataDir, Now: r.server.Clock.Now()})
	require.NoError(r, err)
	r.server.Restart()
	r.server.Advance(5 * time.Minute)
	require.Equal(r, map[string][]string{"all": {"10", "20", "30", "40"}, "skip": {"10", "40"}}, r.take("04"))
}

func aTopicPublishesItsTicks(r rig) {
	topic := r.client.Topic("events")
	_, err := topic.Put(r.Context(), client.Settings{})
	require.NoError(r, err)
	_, err = topic.Subscribe(r.Context(), "reader", client.Settings{Filter: []byte(`{"tierq.schedule": ["wanted"]}`)})
	require.NoError(r, err)
	for _, name := range []string{"wanted", "other"} {
		_, err = topic.PutSchedule(r.Context(), client.Schedule{Name: name, Cron: "@every 20s"})
		require.NoError(r, err)
	}
	r.server.Advance(40 * time.Second)
	r.q = r.client.Queue("reader")
	require.Equal(r, map[string][]string{"wanted": {"20", "40"}}, r.take("05"))
	_, err = r.q.PutSchedule(r.Context(), client.Schedule{Name: "s", Cron: "@daily"})
	require.ErrorContains(r, err, `put the schedule on the topic "events"`)
	require.NoError(r, topic.Delete(r.Context()))
}

func refusals(r rig) {
	for want, s := range map[string]client.Schedule{
		"five cron fields":     {Cron: "* * * *"},
		"never comes":          {Cron: "0 0 30 2 *"},
		"give it as time_zone": {Cron: "CRON_TZ=UTC @daily"},
		"is not a time zone":   {Cron: "@daily", TimeZone: "Berlin"},
		"missed must be":       {Cron: "@daily", Missed: "some"},
		"takes no dedup_id":    {Cron: "@daily", Message: client.Outgoing{DedupID: "d"}},
		"takes no deliver_at":  {Cron: "@daily", Message: client.Outgoing{DeliverAt: r.server.Clock.Now()}},
		"counts from the send": {Cron: "@daily", Message: client.Outgoing{Delay: new(time.Hour), TTL: time.Minute}},
		"at most 131072 bytes": {Cron: "@daily", Message: client.Outgoing{Body: make([]byte, 128<<10+1)}},
		"must be 1 to 80":      {Cron: "@daily", Name: strings.Repeat("n", 80)},
	} {
		s.Name += "s"
		_, err := r.q.PutSchedule(r.Context(), s)
		require.ErrorContains(r, err, want)
		require.Equal(r, "invalid_request", client.CodeOf(err))
	}
	for i := range 100 {
		r.put(client.Schedule{Name: fmt.Sprint(i), Cron: "@daily"})
	}
	_, err := r.q.PutSchedule(r.Context(), client.Schedule{Name: "more", Cron: "@daily"})
	require.ErrorContains(r, err, "at most 100 schedules")
	_, err = r.q.Put(r.Context(), client.Settings{MaxMessageBytes: new(10)})
	require.ErrorContains(r, err, `schedule "0": the message has`)
}
