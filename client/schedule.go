package client

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/tierq/tierq/internal/wire"
)

// Schedule sends a message to a queue or a topic at each tick of a cron expression.
type Schedule struct {
	Name     string
	Cron     string   // five fields, as in a crontab, or the likes of "@daily" and "@every 90s"
	TimeZone string   // an IANA name, such as "Europe/Berlin"; empty: UTC
	Message  Outgoing // without a DedupID or a DeliverAt
	Missed   string   // which ticks are sent after an outage: "latest" (or empty), "all" or "skip"
	Paused   bool

	// The server sets these.
	NextAt    time.Time // the oldest tick that is still to be sent; zero while paused
	LastAt    time.Time // the newest tick that has been sent, if any has
	LastError string    // why a tick has not been sent, until one is
}

// MarshalJSON writes the schedule as the API does.
func (s Schedule) MarshalJSON() ([]byte, error) { return wire.JSON{}.Append(nil, s.toWire()) }

func (s *Schedule) toWire() wire.Schedule {
	stamp := func(t time.Time) Time { return Time(max(0, t.UnixMilli())) }
	return wire.Schedule{
		Name: s.Name, Cron: s.Cron, TimeZone: s.TimeZone, Message: s.Message.toWire(wire.JSON{}.Body(s.Message.Body, new(string))),
		Missed: s.Missed, Paused: s.Paused, NextAt: stamp(s.NextAt), LastAt: stamp(s.LastAt), LastError: s.LastError,
	}
}

func scheduleOf(s *wire.Schedule) Schedule {
	return Schedule{
		Name: s.Name, Cron: s.Cron, TimeZone: s.TimeZone, Message: outgoingOf(&s.Message), Missed: s.Missed, Paused: s.Paused,
		NextAt: timeOf(s.NextAt), LastAt: timeOf(s.LastAt), LastError: s.LastError,
	}
}

// outgoingOf converts a message that the server has checked.
func outgoingOf(m *wire.Outgoing) Outgoing {
	stored := messageOf(&wire.Message{Body: m.Body})
	out := Outgoing{
		Body: stored.Body, Attributes: m.Attributes, Group: m.Group, Priority: m.Priority, Traceparent: m.Traceparent, Tracestate: m.Tracestate,
		AWSTraceHeader: m.AWSTrace,
	}
	out.TTL, _ = m.TTL.Duration()
	if m.Delay != nil {
		out.Delay = new(time.Duration)
		*out.Delay, _ = m.Delay.Duration()
	}
	return out
}

// PutSchedule creates a schedule, or replaces the one of its Name. Putting one back unchanged neither repeats nor loses a tick.
func (q *store) PutSchedule(ctx context.Context, s Schedule) (Schedule, error) {
	reply, err := fetch[wire.Schedule](ctx, q.client, http.MethodPut, q.schedulePath(s.Name), s.toWire())
	return scheduleOf(&reply), err
}

// Schedule describes one schedule.
func (q *store) Schedule(ctx context.Context, name string) (Schedule, error) {
	reply, err := fetch[wire.Schedule](ctx, q.client, http.MethodGet, q.schedulePath(name), nil)
	return scheduleOf(&reply), err
}

// Schedules describes every schedule, by name.
func (q *store) Schedules(ctx context.Context) ([]Schedule, error) {
	reply, err := fetch[wire.ScheduleList](ctx, q.client, http.MethodGet, q.path+"/schedules", nil)
	schedules := make([]Schedule, len(reply.Schedules))
	for i := range schedules {
		schedules[i] = scheduleOf(&reply.Schedules[i])
	}
	return schedules, err
}

// DeleteSchedule removes a schedule. The messages that it has sent stay.
func (q *store) DeleteSchedule(ctx context.Context, name string) error {
	return q.client.do(ctx, http.MethodDelete, q.schedulePath(name), nil, nil)
}

func (q *store) schedulePath(name string) string {
	return q.path + "/schedules/" + url.PathEscape(name)
}
