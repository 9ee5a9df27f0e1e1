package native

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// scheduleOverhead is about the most that a schedule takes in JSON, apart from its message.
const scheduleOverhead = 1024

var missedNames = []string{queue.SendLatest: "latest", queue.SendAll: "all", queue.SendNone: "skip"}

func listSchedules[Q broker.Scheduler](c *call, q Q, _ *wire.Empty) error {
	infos, err := q.Schedules(c.Context(), "")
	if err != nil {
		return err
	}
	list, size := wire.ScheduleList{Schedules: []wire.Schedule{}}, 0
	for _, info := range infos {
		list.Schedules, size = append(list.Schedules, c.showSchedule(info)), size+scheduleOverhead+info.Schedule.Bytes()
	}
	return c.replyLarge(&list, size)
}

func getSchedule[Q broker.Scheduler](c *call, q Q, _ *wire.Empty) error {
	if err := broker.CheckName("schedule", c.param("schedule")); err != nil {
		return err
	}
	infos, err := q.Schedules(c.Context(), c.param("schedule"))
	if err != nil || len(infos) == 0 {
		return cmp.Or(err, c.noSuchSchedule(q))
	}
	return c.replyOK(new(c.showSchedule(infos[0])), nil)
}

func putSchedule[Q broker.Scheduler](c *call, q Q, request *wire.Schedule) error {
	schedule, err := readSchedule(c.param("schedule"), request)
	if err != nil {
		return err
	}
	err = q.Configure(c.Context(), func(s *queue.Settings) error {
		s.PutSchedule(schedule)
		return nil
	})
	if err := c.auditedSchedule("put", q, err); err != nil {
		return err
	}
	return afterChange(getSchedule(c, q, nil))
}

func deleteSchedule[Q broker.Scheduler](c *call, q Q, _ *wire.Empty) error {
	err := q.Configure(c.Context(), func(s *queue.Settings) error {
		if !s.DeleteSchedule(c.param("schedule")) {
			return c.noSuchSchedule(q)
		}
		return nil
	})
	return c.noContent(c.auditedSchedule("delete", q, err))
}

func (c *call) auditedSchedule(verb string, q broker.Describer, err error) error {
	return c.audited(verb+" schedule of "+q.Ref().Kind().String(), q.Ref().ShortName()+"/"+c.param("schedule"), err)
}

func (c *call) noSuchSchedule(q broker.Describer) error {
	return fault.New(exchange.NoSchedule, "%s %q has no schedule named %.100q", q.Ref().Kind(), q.Ref().ShortName(), c.param("schedule"))
}

func readSchedule(name string, in *wire.Schedule) (queue.Schedule, error) {
	cron := strings.TrimSpace(strings.ReplaceAll(in.Cron, "\u00a0", " ")) // text from a web page has no-break spaces
	s := queue.Schedule{Name: name, Cron: cron, TimeZone: cmp.Or(strings.TrimSpace(in.TimeZone), "UTC"), Paused: in.Paused}
	missed := slices.Index(missedNames, cmp.Or(in.Missed, missedNames[queue.SendLatest]))
	switch err := readMessage(&s.Message, &in.Message); {
	case err != nil:
		return s, invalid("message%v", err)
	case in.Name != "" && in.Name != name:
		return s, invalid("name is %.100q, but the path names the schedule %q", in.Name, name)
	case missed < 0:
		return s, invalid(`missed must be "latest", "all" or "skip", not %.40q`, in.Missed)
	}
	s.Missed = queue.Missed(missed)
	slices.SortFunc(s.Message.Attributes, func(a, b message.Attribute) int { return strings.Compare(a.Name, b.Name) })
	return s, nil
}

func (c *call) showSchedule(info broker.ScheduleInfo) wire.Schedule {
	s := &info.Schedule
	return wire.Schedule{
		Name: s.Name, Cron: s.Cron, TimeZone: s.TimeZone, Message: c.showOutgoing(&s.Message), Missed: missedNames[s.Missed], Paused: s.Paused,
		NextAt: wire.Time(info.NextAt), LastAt: wire.Time(info.LastAt), LastError: info.LastError,
	}
}

// showOutgoing undoes readMessage.
func (c *call) showOutgoing(m *message.Message) wire.Outgoing {
	shown := showMessage(m, "", c.codec.Body(m.Body, new(string)))
	out := wire.Outgoing{
		AWSTrace: m.Trace,
		Body:     shown.Body, Attributes: shown.Attributes, Group: shown.Group, TTL: wire.SecondsOf(m.TTL),
		Priority: shown.Priority, Traceparent: shown.Traceparent, Tracestate: shown.Tracestate,
	}
	if m.Delay != broker.QueueDelay {
		out.Delay = seconds(m.Delay)
	}
	return out
}
