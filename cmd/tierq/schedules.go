package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/timespec"
)

func schedulesCommand() *cli.Command {
	return &cli.Command{
		Name: "schedules", Usage: "send a message at set times, again and again", Flags: queueFlags(topicFlag()),
		Commands: []*cli.Command{{
			Name: "list", Usage: "list the schedules, with their last and next ticks", ArgsUsage: "QUEUE", Action: remote(listSchedules),
		}, {
			Name: "create", Usage: "create a schedule, or replace the one of that name", ArgsUsage: "QUEUE NAME MESSAGE",
			Flags: append([]cli.Flag{
				textFlag("cron", "send at these `TIMES`: five cron fields such as \"0 9 * * mon-fri\", or \"@daily\", or \"@every 90s\""),
				textFlag("time-zone", "read --cron in this `ZONE`, such as Europe/Berlin (default: UTC)"),
				textFlag("missed", "`WHICH` ticks to send after an outage: latest, all or skip (default: latest)"),
				boolFlag("paused", "send nothing until it is resumed"),
			}, messageFlags()...),
			DisableSliceFlagSeparator: true, Action: remote(createSchedule),
		}, {
			Name: "pause", Usage: "stop a schedule's ticks", ArgsUsage: "QUEUE NAME", Action: remote(pauseSchedule),
		}, {
			Name: "resume", Usage: "go on from the next tick", ArgsUsage: "QUEUE NAME", Action: remote(pauseSchedule),
		}, {
			Name: "delete", Usage: "remove a schedule; the messages that it has sent stay", ArgsUsage: "QUEUE NAME", Action: remote(deleteSchedule),
		}},
	}
}

func listSchedules(ctx context.Context, command *cli.Command, c *client.Client) error {
	schedules, err := sourceOf(command, c).Schedules(ctx)
	if err != nil {
		return err
	}
	rows := scheduleRows(schedules...)
	if len(schedules) == 0 {
		rows = sentence(`No schedules. "tierq schedules create" makes one.`)
	}
	return show(command, map[string][]client.Schedule{"schedules": schedules}, rows)
}

func createSchedule(ctx context.Context, command *cli.Command, c *client.Client) error {
	r := &flagReader{Command: command}
	s := client.Schedule{
		Name: command.Args().Get(1), Cron: r.String("cron"), TimeZone: r.String("time-zone"), Message: r.messageDefaults(),
		Missed: valueOr(r, "missed", oneOf("latest", "all", "skip"), ""), Paused: r.Bool("paused"),
	}
	if s.Message.Body = []byte(command.Args().Get(2)); s.Cron == "" {
		return usageError(command, errors.New("--cron must say when to send"))
	} else if r.err != nil {
		return r.err
	}
	return putSchedule(ctx, command, c, s)
}

func pauseSchedule(ctx context.Context, command *cli.Command, c *client.Client) error {
	s, err := sourceOf(command, c).Schedule(ctx, command.Args().Get(1))
	if err != nil {
		return err
	}
	s.Paused = command.Name == "pause"
	return putSchedule(ctx, command, c, s)
}

func putSchedule(ctx context.Context, command *cli.Command, c *client.Client, s client.Schedule) error {
	s, err := sourceOf(command, c).PutSchedule(ctx, s)
	if err != nil {
		return err
	}
	return show(command, s, scheduleRows(s))
}

func deleteSchedule(ctx context.Context, command *cli.Command, c *client.Client) error {
	name := command.Args().Get(1)
	if err := sourceOf(command, c).DeleteSchedule(ctx, name); err != nil {
		return err
	}
	return showDone(command, "deleted", name)
}

func scheduleRows(schedules ...client.Schedule) [][]string {
	rows := [][]string{{"SCHEDULE", "CRON", "TIME ZONE", "MISSED", "LAST", "NEXT", "NOTES"}}
	for _, s := range schedules {
		var notes []string
		if s.Paused {
			notes = append(notes, "paused")
		}
		if s.LastError != "" {
			notes = append(notes, "FAILING: "+s.LastError)
		}
		rows = append(rows, []string{
			s.Name, s.Cron, s.TimeZone, s.Missed, showTick(s.LastAt, s.TimeZone), showTick(s.NextAt, s.TimeZone), strings.Join(notes, ", "),
		})
	}
	return rows
}

// showTick shows a tick in its schedule's time zone, where it can be compared with the cron expression.
func showTick(tick time.Time, zoneName string) string {
	if tick.IsZero() {
		return "-"
	}
	if zone, err := timespec.ParseZone(zoneName); err == nil {
		tick = tick.In(zone)
	}
	return tick.Format(time.RFC3339)
}
