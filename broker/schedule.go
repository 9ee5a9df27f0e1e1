package broker

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// Schedules are part of a queue's settings, so Configure changes them. schedule_send.go sends their messages.

// ScheduleInfo describes a schedule at one instant.
type ScheduleInfo struct {
	Schedule       queue.Schedule
	NextAt, LastAt message.Time // the oldest tick that is still to be sent, and the newest that has been; zero if there is none
	LastError      string       // why a tick has not been sent, until one is
}

// Schedules describes the queue's schedules, by name. Given a name, it describes only that one.
func (q *Queue) Schedules(ctx context.Context, name string) (infos []ScheduleInfo, err error) {
	var states []queue.ScheduleState
	var at message.Time
	err = q.doWith(ctx, queue.CatchUpNone, func(now message.Time, _ *journal.Change) error {
		at = now
		for _, s := range q.state.Settings().Schedules {
			if name == "" || name == s.Name {
				infos = append(infos, ScheduleInfo{Schedule: s, LastError: q.schedules.failures[s.Name]})
				states = append(states, q.state.ScheduleState(s.Name))
			}
		}
		return nil
	})
	for i, state := range states {
		info := &infos[i]
		due, next, _ := info.Schedule.Ticks(state, at) // an error is in LastError
		info.NextAt, info.LastAt = append(due, next)[0], state.LastTick
	}
	return infos, err
}

// tickMessage is what a schedule sends at a tick. Its deduplication id keeps a queue that deduplicates by content from dropping it.
func tickMessage(s *queue.Schedule, tick message.Time) message.Message {
	m, at := s.Message, tick.UTC().Format(time.RFC3339Nano)
	m.DedupID = s.Name + "@" + at
	m.Attributes = slices.Concat(m.Attributes, []message.Attribute{
		{Name: message.ScheduleAttribute, Value: s.Name}, {Name: message.ScheduledAtAttribute, Value: at},
	})
	return m
}

// checkSchedules refuses settings under which a schedule could not send its message.
func checkSchedules(before, after *queue.Settings) error {
	for i := range after.Schedules {
		s := &after.Schedules[i]
		if err := CheckName("schedule", s.Name); err != nil {
			return err
		}
		if err := checkSchedule(s, before.Schedule(s.Name), after); err != nil {
			return fault.Check(fmt.Errorf("schedule %q: %w", s.Name, err))
		}
	}
	return nil
}

func checkSchedule(s, was *queue.Schedule, settings *queue.Settings) error {
	const longestTick = message.Time(1) // its text has milliseconds
	m := tickMessage(s, longestTick)
	switch {
	case settings.Subscription.Topic != "":
		return fmt.Errorf("a subscription gets messages only from its topic, so put the schedule on the topic %q", settings.Subscription.Topic)
	case s.Message.DedupID != "":
		return fmt.Errorf("the message takes no dedup_id, since each tick has one of its own, such as %q", s.Name+"@2027-01-15T08:00:00Z")
	case m.DeliverAt != 0:
		return fmt.Errorf("the message takes no deliver_at, since it is sent at each tick of %q; delay_seconds counts from there", s.Cron)
	case m.Size() > settings.MaxMessageBytes:
		return fmt.Errorf("the message has %d bytes with the attributes that a schedule adds, and max_message_bytes is %d", m.Size(), settings.MaxMessageBytes)
	case was != nil && DividesGroups(*settings) && was.Message.Group != m.Group: // two partitions could both send one tick
		return fmt.Errorf("its group %q decides its partition, and cannot change: delete the schedule first", was.Message.Group)
	}
	return checkMessage(&m, settings)
}
