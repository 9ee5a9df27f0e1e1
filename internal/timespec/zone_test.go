package timespec

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/robfig/cron/v3"
	"github.com/stretchr/testify/require"
)

func zonedSchedule(t *testing.T, spec, zoneName string) (cron.Schedule, *time.Location) {
	schedule, err := ParseSchedule(spec)
	require.NoError(t, err)
	zone, err := ParseZone(zoneName)
	require.NoError(t, err)
	return InZone(schedule, zone), zone
}

func TestTicksWhenTheClocksChange(t *testing.T) {
	const layout = "2006-01-02T15:04Z07:00"
	for _, c := range []struct{ spec, zone, ticks string }{ // the first time is where the walk starts
		{"30 2 * * *", "Europe/Berlin", "2030-03-30T02:30+01:00 2030-03-31T03:00+02:00 2030-04-01T02:30+02:00"},
		{"30 2 * * *", "Europe/Berlin", "2030-10-26T02:30+02:00 2030-10-27T02:30+02:00 2030-10-28T02:30+01:00"},
		{"30 2 * * *", "Europe/Berlin", "2030-10-27T02:10+01:00 2030-10-28T02:30+01:00"},
		{"0,30 2,3 * * *", "Europe/Berlin", "2030-03-31T00:00+01:00 2030-03-31T03:00+02:00 2030-03-31T03:30+02:00"},
		{"30 * * * *", "America/New_York", "2030-03-10T01:30-05:00 2030-03-10T03:30-04:00"},
		{"0 * * * *", "America/New_York", "2030-11-03T00:00-04:00 2030-11-03T01:00-04:00 2030-11-03T01:00-05:00 2030-11-03T02:00-05:00"},
		{"@daily", "America/Havana", "2030-03-09T00:00-05:00 2030-03-10T01:00-04:00 2030-03-11T00:00-04:00"},
		{"15 2 * * *", "Australia/Lord_Howe", "2030-10-05T02:15+10:30 2030-10-06T02:30+11:00 2030-10-07T02:15+11:00"},
		{"0 9 * * *", "Pacific/Apia", "2011-12-29T09:00-10:00 2011-12-31T00:00+14:00 2011-12-31T09:00+14:00"},
		{"0 12 * * *", "Europe/Berlin", "2040-12-30T12:00+01:00 2040-12-31T12:00+01:00 2041-01-01T12:00+01:00"},
		{"0 * 1 1 *", "Europe/Berlin", "2040-06-01T12:00+02:00 2041-01-01T00:00+01:00"},
		{"@every 24h", "Europe/Berlin", "2030-03-31T01:00+01:00 2030-04-01T02:00+02:00"},
	} {
		schedule, zone := zonedSchedule(t, c.spec, c.zone)
		want := strings.Fields(c.ticks)
		at, err := time.Parse(layout, want[0])
		require.NoError(t, err)
		for _, tick := range want[1:] {
			at = schedule.Next(at)
			require.Equal(t, tick, at.In(zone).Format(layout), "%s in %s", c.spec, c.zone)
		}
	}
}

func TestLastTicksAreTheEndOfAWalk(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, spec := range []string{"*/20 * * * *", "30 2 * * *", "*/10 1-3 * * sun", "@every 7h", "0 0 29 2 *"} {
		schedule, _ := zonedSchedule(t, spec, "Europe/Berlin")
		for range 20 {
			after := time.Date(2030, 10, 20, 0, random.IntN(10_000), 0, 0, time.UTC)
			until, n := after.Add(time.Duration(random.IntN(2000))*10*time.Minute), 1+random.IntN(300)
			var all []time.Time
			for tick := schedule.Next(after); !tick.After(until); tick = schedule.Next(tick) {
				all = append(all, tick)
			}
			require.Equal(t, all[max(0, len(all)-n):], LastTicks(schedule, after, until, n), spec)
		}
	}
}

func TestOnlyIANANamesAreZones(t *testing.T) {
	for _, name := range []string{"", "Local", "localtime", "europe/berlin", "Europe", "Europe//Berlin", "+01:00", "Mars/Olympus"} {
		_, err := ParseZone(name)
		require.ErrorContains(t, err, "is not a time zone", name)
	}
	for _, name := range []string{"UTC", "Etc/GMT+5", "America/Argentina/Buenos_Aires", "America/Port-au-Prince"} {
		_, err := ParseZone(name)
		require.NoError(t, err)
	}
}
