package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
)

func queuesCommand() *cli.Command {
	return &cli.Command{
		Name: "queues", Usage: "list, create, change, pause, purge and delete queues", Flags: queueFlags(), Action: remote(listQueues),
		Commands: []*cli.Command{{
			Name: "list", Usage: "list queues by name", Action: remote(listQueues),
			Flags: []cli.Flag{textFlag("prefix", "only those whose names start with `TEXT`")},
		}, {
			Name: "create", Usage: "create a queue or, if it exists, change the settings given", ArgsUsage: "NAME",
			Flags: queueSettingFlags(), DisableSliceFlagSeparator: true, Action: remoteUntimed(putQueue),
		}, {
			Name: "set", Usage: "change the settings given", ArgsUsage: "QUEUE",
			Flags: queueSettingFlags(), DisableSliceFlagSeparator: true, Action: remoteUntimed(putQueue),
		}, {
			Name: "show", Usage: "show a queue's settings and totals", ArgsUsage: "QUEUE", Action: remote(showQueue),
		}, {
			Name: "pause", Usage: "stop deliveries; sends go on", ArgsUsage: "QUEUE", Action: remote(actOnQueue("paused", (*client.Queue).Pause)),
		}, {
			Name: "resume", Usage: "deliver again", ArgsUsage: "QUEUE", Action: remote(actOnQueue("resumed", (*client.Queue).Resume)),
		}, {
			Name: "purge", Usage: "remove every message but the history", ArgsUsage: "QUEUE", Flags: []cli.Flag{yesFlag()}, Action: remoteUntimed(purgeQueue),
		}, {
			Name: "delete", Usage: "remove a queue and its messages", ArgsUsage: "QUEUE", Flags: []cli.Flag{yesFlag()}, Action: remoteUntimed(deleteQueue),
		}},
	}
}

func listQueues(ctx context.Context, command *cli.Command, c *client.Client) error {
	queues, rows := []client.QueueInfo{}, [][]string{{"NAME", "READY", "IN FLIGHT", "DELAYED", "STORED", "NOTES"}}
	for q, err := range c.Queues(ctx, command.String("prefix")) {
		if err != nil {
			return err
		}
		queues = append(queues, q)
		rows = append(rows, []string{
			q.Name, humanize.Comma(q.Stats.Ready), humanize.Comma(q.Stats.InFlight), humanize.Comma(q.Stats.Delayed),
			showSize(sumTiers(q.Stats.Tiers).Bytes), queueNotes(figuresOf(q)),
		})
	}
	if len(queues) == 0 {
		rows = sentence(noQueues)
	}
	return showReply(command, map[string][]client.QueueInfo{"queues": queues}, rows)
}

const noQueues = `No queues found. "tierq queues create NAME" makes one.`

func putQueue(ctx context.Context, command *cli.Command, c *client.Client) error {
	q := c.Queue(command.Args().First())
	current, err := q.Info(ctx)
	if err != nil && (command.Name != "create" || client.CodeOf(err) != "queue_not_found") {
		return err
	}
	settings, err := confirmedSettings(ctx, command, current)
	if err != nil {
		return err
	}
	info, err := q.PutIfMatch(ctx, current.ETag, settings)
	if changedMeanwhile(err) {
		return putQueue(ctx, command, c)
	} else if err != nil {
		return err
	}
	return showReply(command, info, settingRows(info.Name, info.Settings))
}

// changedMeanwhile reports whether someone else changed settings after a command read them. The command then starts again,
// so that it keeps their change and asks about the right loss.
func changedMeanwhile(err error) bool { return client.CodeOf(err) == "precondition_failed" }

// confirmedSettings returns the changes that the flags ask for. It asks first if they would drop messages.
func confirmedSettings(ctx context.Context, command *cli.Command, current client.QueueInfo) (client.Settings, error) {
	settings, err := readSettings(command, current.Settings)
	if dropped := droppedBy(settings, current); err == nil && len(dropped) > 0 {
		err = confirm(ctx, command, fmt.Sprintf("drop from %s %s", current.Name, strings.Join(dropped, " and ")))
	}
	return settings, err
}

// droppedBy describes the messages that a shorter retention or history would remove from a queue.
func droppedBy(next client.Settings, current client.QueueInfo) (dropped []string) {
	if to, from := valueOf(next.Retention), valueOf(current.Retention); to > 0 && (from == 0 || to < from) && unfinished(current.Stats) > 0 {
		dropped = append(dropped, "the messages older than "+showSeconds(to))
	}
	if next.History != nil && *next.History < valueOf(current.History) && current.Stats.History > 0 {
		dropped = append(dropped, "the history older than "+showSeconds(*next.History))
	}
	return dropped
}

func unfinished(s client.Stats) int64 { return s.Ready + s.InFlight + s.Delayed + s.Damaged }

func showQueue(ctx context.Context, command *cli.Command, c *client.Client) error {
	info, err := c.Queue(command.Args().First()).Info(ctx)
	if err != nil {
		return err
	}
	totals := info.Stats.Totals
	var warning [][]string
	if target := info.DeadLetter.Value; target != nil && info.Stats.DeadLetterMissing {
		warning = sentence("The", missingDeadLetterQueue(target.Queue)+", so failed messages are retried without end. Create it again.")
	}
	return showReply(command, info, settingRows(info.Name, info.Settings), warning, [][]string{
		{"created", showTime(info.CreatedAt)}, {"modified", showTime(info.ModifiedAt)},
		{"sent", humanize.Comma(totals.Sent)}, {"received", humanize.Comma(totals.Received)}, {"acknowledged", humanize.Comma(totals.Acknowledged)},
		{"expired", humanize.Comma(totals.Expired)}, {"dead-lettered", humanize.Comma(totals.DeadLettered)},
	}, placementRows(info.Placement))
}

func actOnQueue(done string, act func(*client.Queue, context.Context) error) remoteCall {
	return func(ctx context.Context, command *cli.Command, c *client.Client) error {
		name := command.Args().First()
		if err := act(c.Queue(name), ctx); err != nil {
			return err
		}
		return showDone(command, done, name)
	}
}

// confirmLoss asks before a purge or a delete removes the messages of the command's queue.
func confirmLoss(ctx context.Context, command *cli.Command, c *client.Client) error {
	if command.Bool("yes") {
		return nil
	}
	name := command.Args().First()
	stats, err := c.Queue(name).Stats(ctx)
	if err != nil {
		return err
	}
	lost, role := unfinished(stats), ""
	if command.Name == "delete" { // a purge leaves the history, and the queue goes on taking dead letters
		lost += stats.History
		if role, err = deadLetterRole(ctx, c, name); err != nil {
			return err
		}
	}
	return confirm(ctx, command, fmt.Sprintf("%s queue %s, which holds %s%s", command.Name, name, showMessages(lost), role))
}

// deadLetterRole names the queues that send their dead letters to a queue, as the end of a sentence. It is "" if there are none.
func deadLetterRole(ctx context.Context, c *client.Client, name string) (string, error) {
	const namedAtMost = 10
	sources, err := c.Overview(ctx, client.OverviewOptions{SourcesOf: name, Limit: namedAtMost})
	if err != nil || sources.Matched == 0 {
		return "", err
	}
	var names []string
	for _, source := range sources.Queues {
		names = append(names, source.Name)
	}
	if more := sources.Matched - len(names); more > 0 {
		names = append(names, fmt.Sprint("and ", more, " more"))
	}
	return " and takes the dead letters of " + strings.Join(names, ", "), nil
}

func purgeQueue(ctx context.Context, command *cli.Command, c *client.Client) error {
	if err := confirmLoss(ctx, command, c); err != nil {
		return err
	}
	name := command.Args().First()
	purged, err := c.Queue(name).Purge(ctx)
	if err != nil {
		return err
	}
	return show(command, map[string]int64{"purged": purged}, sentence("purged", showMessages(purged), "from", name))
}

func deleteQueue(ctx context.Context, command *cli.Command, c *client.Client) error {
	if err := confirmLoss(ctx, command, c); err != nil {
		return err
	}
	return actOnQueue("deleted", (*client.Queue).Delete)(ctx, command, c)
}
