package timespec

import (
	"fmt"
	"regexp"
	"sync"
	"time"
	_ "time/tzdata" // for a system without a time zone database, such as a bare container

	"github.com/robfig/cron/v3"
)

// zoneName leaves out the other spellings of a path, and the files that mean something different on each machine, like "localtime".
var zoneName = regexp.MustCompile(`^[A-Z][A-Za-z0-9_+-]{0,31}(/[A-Z][A-Za-z0-9_+-]{0,31}){0,2}$`)

// zones has each *time.Location that has been loaded, by name. The database bounds its size.
var zones sync.Map

// ParseZone finds a time zone by its IANA name.
func ParseZone(name string) (*time.Location, error) {
	if known, ok := zones.Load(name); ok {
		return known.(*time.Location), nil
	}
	if zoneName.MatchString(name) && name != "Local" {
		if zone, err := time.LoadLocation(name); err == nil {
			zones.Store(name, zone)
			return zone, nil
		}
	}
	return nil, fmt.Errorf(`%.80q is not a time zone: want an IANA name with its own capitals, such as "Europe/Berlin" or "UTC"`, name)
}

// InZone makes a schedule from ParseSchedule follow the clocks of a time zone. When they change, a schedule for every hour of the
// day keeps its pace. One that names its hours ticks once for each time: the first time that the clocks reach it or jump over it.
// The cron library would skip such a tick in spring, and repeat it in autumn.
func InZone(schedule cron.Schedule, zone *time.Location) cron.Schedule {
	const allHours = 1<<24 - 1
	switch spec, ok := schedule.(*cron.SpecSchedule); {
	case !ok: // "@every" reads no clock
		return schedule
	case spec.Hour&allHours == allHours:
		return everyHour{spec, zone}
	default:
		return namedHours{spec, zone}
	}
}

// Both kinds give the library the reading of the zone's clocks as if it were a time in UTC, where the clocks never change.
type (
	everyHour  zoned
	namedHours zoned
	zoned      struct {
		spec *cron.SpecSchedule
		zone *time.Location
	}
)

func (s everyHour) Next(after time.Time) time.Time {
	for at := after; ; {
		offset, end := offsetAt(at, s.zone)
		reading := s.spec.Next(after.UTC().Add(offset))
		if reading.IsZero() {
			return reading
		}
		if tick := reading.Add(-offset); end.IsZero() || tick.Before(end) {
			return tick
		}
		at, after = end, end.Add(-time.Nanosecond)
	}
}

func (s namedHours) Next(after time.Time) time.Time {
	offset, _ := offsetAt(after, s.zone)
	for reading := after.UTC().Add(offset); ; {
		if reading = s.spec.Next(reading); reading.IsZero() {
			return reading
		}
		if tick := firstReaching(reading, s.zone); tick.After(after) {
			return tick
		}
	}
}

// firstReaching is the first instant at which a zone's clocks show the reading, or a later one.
func firstReaching(reading time.Time, zone *time.Location) time.Time {
	const maxOffset = 24 * time.Hour
	for at := reading.Add(-maxOffset); ; {
		offset, end := offsetAt(at, zone)
		switch instant := reading.Add(-offset); {
		case instant.Before(at):
			return at
		case end.IsZero() || instant.Before(end):
			return instant
		}
		at = end
	}
}

// offsetAt returns how far a zone is ahead of UTC, and a later time until which that holds, or zero if it always will.
func offsetAt(at time.Time, zone *time.Location) (offset time.Duration, end time.Time) {
	_, seconds := at.In(zone).Zone()
	if _, end = at.In(zone).ZoneBounds(); !end.IsZero() && !end.After(at) {
		end = at.Add(time.Hour) // on the last day of a leap year, ZoneBounds can give an end that has passed
	}
	return time.Duration(seconds) * time.Second, end.UTC()
}

// LastTicks returns, oldest first, the last n ticks that come after one time and no later than another.
// It looks back from the end, so a long span costs little more than a short one.
func LastTicks(schedule cron.Schedule, after, until time.Time, n int) (ticks []time.Time) {
	const longest = 100 * 366 * 24 * time.Hour
	for span := time.Second; len(ticks) < n && until.After(after); span = min(2*span, longest) {
		from := until.Add(-span)
		if from.Before(after) {
			from = after
		}
		var earlier []time.Time
		for tick := schedule.Next(from.UTC()); !tick.IsZero() && !tick.After(until); tick = schedule.Next(tick) {
			earlier = append(earlier, tick)
		}
		ticks, until = append(earlier[max(0, len(earlier)+len(ticks)-n):], ticks...), from
	}
	return ticks
}
