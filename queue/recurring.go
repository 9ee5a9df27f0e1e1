package queue

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/tierq/tierq/internal/timespec"
	"github.com/tierq/tierq/message"
)

// The limits of a queue's schedules. They are part of its settings, which every snapshot and a cluster's catalog hold whole.
const (
	MaxSchedules     = 100
	MaxScheduleBytes = 128 << 10 // of all their messages together
)

const (
	// missedAfter is how late a tick can be sent without counting as missed. It outlasts a restart or a failover.
	missedAfter = time.Minute
	// maxMissed is the most missed ticks that a schedule makes up for.
	maxMissed = 1000
	// maxAhead is how long a schedule waits for a clock that has gone back. If it has got further than that, the clock was wrong.
	maxAhead = 3 * time.Hour
)

// A Schedule sends a message at each tick of a cron expression. Copies share the message's body and attributes, which never change.
type Schedule struct {
	Name     string          `cbor:"1,keyasint"`
	Cron     string          `cbor:"2,keyasint"`
	TimeZone string          `cbor:"3,keyasint"`
	Message  message.Message `cbor:"4,keyasint"`
	Missed   Missed          `cbor:"5,keyasint,omitempty"`
	Paused   bool            `cbor:"6,keyasint,omitempty"`
}

// Missed says which of the ticks that could not be sent in time are sent late. The values are stored.
type Missed uint8

// The choices of Missed.
const (
	SendLatest Missed = iota // the newest, unless a tick that is still in time stands for it
	SendAll
	SendNone
)

// ScheduleState is how far a schedule has got. It changes in the commit that stores a tick's message.
type ScheduleState struct {
	Through  message.Time `cbor:"1,keyasint"`           // no tick at or before this time is still to be sent
	LastTick message.Time `cbor:"2,keyasint,omitempty"` // the newest that was sent
	// Reached is how far it had got before the clock went back. That may be the right time after all, and the clock may return to it.
	Reached message.Time `cbor:"3,keyasint,omitempty"`
}

// Bytes is what counts against MaxScheduleBytes.
func (s *Schedule) Bytes() int {
	return s.Message.Size() + len(s.Message.Group) + len(s.Message.TraceContext)
}

func (s *Schedule) parse() (cron.Schedule, error) {
	ticks, err := timespec.ParseSchedule(s.Cron)
	switch {
	case errors.Is(err, timespec.ErrZoneInSchedule):
		return nil, errors.New("cron takes no time zone: give it as time_zone")
	case err != nil:
		return nil, fmt.Errorf("cron: %w", err)
	}
	zone, err := timespec.ParseZone(s.TimeZone)
	if err != nil {
		return nil, fmt.Errorf("time_zone: %w", err)
	}
	return timespec.InZone(ticks, zone), nil
}

// Ticks returns those that are to be sent now, oldest first, and the one that follows them. A paused schedule has neither.
func (s *Schedule) Ticks(state ScheduleState, now message.Time) (due []message.Time, next message.Time, err error) {
	if s.Paused {
		return nil, 0, nil
	}
	schedule, err := s.parse()
	if err != nil {
		return nil, 0, err
	}
	if state.Through > now.Add(maxAhead) {
		state.Through = now.Add(-missedAfter)
	} else if state.Reached != 0 && state.Reached <= now {
		state.Through = max(state.Through, state.Reached)
	}
	missedThrough := max(state.Through, now.Add(-missedAfter))
	ticks := timespec.LastTicks(schedule, missedThrough.UTC(), now.UTC(), int(missedAfter/time.Second))
	switch {
	case s.Missed == SendAll:
		ticks = append(timespec.LastTicks(schedule, state.Through.UTC(), missedThrough.UTC(), maxMissed), ticks...)
	case s.Missed == SendLatest && len(ticks) == 0:
		ticks = timespec.LastTicks(schedule, state.Through.UTC(), missedThrough.UTC(), 1)
	}
	for _, tick := range ticks {
		due = append(due, message.TimeOf(tick))
	}
	if tick := schedule.Next(max(state.Through, now).UTC()); !tick.IsZero() {
		next = message.TimeOf(tick)
	}
	return due, next, nil
}

func (s *Settings) findSchedule(name string) (int, bool) {
	return slices.BinarySearchFunc(s.Schedules, name, func(s Schedule, name string) int { return strings.Compare(s.Name, name) })
}

// Schedule returns the schedule of that name, or nil. The caller must not change it.
func (s *Settings) Schedule(name string) *Schedule {
	if i, found := s.findSchedule(name); found {
		return &s.Schedules[i]
	}
	return nil
}

// PutSchedule adds a schedule, or replaces the one of its name.
func (s *Settings) PutSchedule(schedule Schedule) {
	if len(schedule.Message.Body) == 0 {
		schedule.Message.Body = nil // as it is read back, so that Equal holds
	}
	if i, found := s.findSchedule(schedule.Name); found {
		s.Schedules[i] = schedule
	} else {
		s.Schedules = slices.Insert(s.Schedules, i, schedule)
	}
}

// DeleteSchedule removes a schedule, and reports whether there was one.
func (s *Settings) DeleteSchedule(name string) bool {
	i, found := s.findSchedule(name)
	if found {
		s.Schedules = slices.Delete(s.Schedules, i, i+1)
	}
	return found
}

func validateSchedules(schedules []Schedule) error {
	if len(schedules) > MaxSchedules {
		return fmt.Errorf("a queue or topic has at most %d schedules", MaxSchedules)
	}
	bytes := 0
	for i := range schedules {
		if _, err := schedules[i].parse(); err != nil {
			return fmt.Errorf("schedule %q: %w", schedules[i].Name, err)
		}
		bytes += schedules[i].Bytes()
	}
	if bytes > MaxScheduleBytes {
		return fmt.Errorf("the messages of all the schedules of a queue or topic have at most %d bytes, not %d", MaxScheduleBytes, bytes)
	}
	return nil
}

// ScheduleState says how far the named schedule has got.
func (q *Queue) ScheduleState(name string) ScheduleState { return q.schedules[name] }

// TickSent records that a schedule has got as far as tick. The caller sends the messages in the same commit.
func (q *Queue) TickSent(name string, tick message.Time) {
	q.record(Record{Kind: tickSent, At: tick, Text: name})
}

func (q *Queue) applyTickSent(name string, tick message.Time) {
	was := q.schedules[name]
	state := ScheduleState{Through: tick, LastTick: tick}
	if reached := max(was.Through, was.Reached); reached > tick {
		state.Reached = reached
	}
	q.schedules[name] = state
}

// applySchedules precedes a change of settings. A schedule has no ticks from before it was made, given new times or resumed,
// and the ticks that it has skipped stay skipped.
func (q *Queue) applySchedules(now message.Time, schedules []Schedule) {
	before := q.schedules
	if q.schedules = nil; len(schedules) > 0 {
		q.schedules = make(map[string]ScheduleState, len(schedules))
	}
	for _, s := range schedules {
		state := before[s.Name]
		switch was := q.settings.Schedule(s.Name); {
		case was == nil || was.Paused || was.Cron != s.Cron || was.TimeZone != s.TimeZone:
			state.Through = max(state.Through, now)
		case was.Missed == SendNone && s.Missed != SendNone:
			state.Through = max(state.Through, now.Add(-missedAfter))
		}
		q.schedules[s.Name] = state
	}
}
