package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
)

func topicsCommand() *cli.Command {
	return &cli.Command{
		Name: "topics", Usage: "list, create, change and delete topics", Flags: queueFlags(), Action: remote(listTopics),
		Commands: []*cli.Command{{
			Name: "list", Usage: "list topics by name", Action: remote(listTopics),
			Flags: []cli.Flag{textFlag("prefix", "only those whose names start with `TEXT`")},
		}, {
			Name: "create", Usage: "create a topic or, if it exists, change the settings given", ArgsUsage: "NAME",
			Flags: settingFlags(storageFlags()...), DisableSliceFlagSeparator: true, Action: remoteUntimed(putTopic),
		}, {
			Name: "set", Usage: "change the settings given", ArgsUsage: "TOPIC",
			Flags: settingFlags(storageFlags()...), DisableSliceFlagSeparator: true, Action: remoteUntimed(putTopic),
		}, {
			Name: "show", Usage: "show a topic's settings", ArgsUsage: "TOPIC", Action: remote(showTopic),
		}, {
			Name: "stats", Usage: "show where a topic's messages are, and how far behind each subscription is", ArgsUsage: "TOPIC",
			Flags: []cli.Flag{watchFlag(), intervalFlag()}, Action: remoteUntimed(showTopicStats),
		}, {
			Name: "delete", Usage: "remove a topic, its messages and its subscriptions", ArgsUsage: "TOPIC",
			Flags: []cli.Flag{yesFlag()}, Action: remoteUntimed(deleteTopic),
		}},
	}
}

func listTopics(ctx context.Context, command *cli.Command, c *client.Client) error {
	topics := []client.TopicInfo{}
	for topic, err := range c.Topics(ctx, command.String("prefix")) {
		if err != nil {
			return err
		}
		topics = append(topics, topic)
	}
	rows := topicRows(topics...)
	if len(topics) == 0 {
		rows = sentence(`No topics found. "tierq topics create NAME" makes one.`)
	}
	return showReply(command, map[string][]client.TopicInfo{"topics": topics}, rows)
}

func putTopic(ctx context.Context, command *cli.Command, c *client.Client) error {
	topic := c.Topic(command.Args().First())
	current, err := topic.Info(ctx)
	if err != nil && (command.Name != "create" || client.CodeOf(err) != "topic_not_found") {
		return err
	}
	settings, err := confirmedSettings(ctx, command, client.QueueInfo{
		Name: current.Name, Settings: current.Settings, Stats: client.Stats{Ready: current.Stats.Unfinished, History: current.Stats.History},
	})
	if err != nil {
		return err
	}
	info, err := topic.PutIfMatch(ctx, current.ETag, settings)
	if changedMeanwhile(err) {
		return putTopic(ctx, command, c)
	} else if err != nil {
		return err
	}
	return showReply(command, info, settingRows(info.Name, info.Settings))
}

func showTopic(ctx context.Context, command *cli.Command, c *client.Client) error {
	info, err := c.Topic(command.Args().First()).Info(ctx)
	if err != nil {
		return err
	}
	return showReply(command, info, settingRows(info.Name, info.Settings),
		[][]string{{"created", showTime(info.CreatedAt)}, {"modified", showTime(info.ModifiedAt)}}, placementRows(info.Placement))
}

func showTopicStats(ctx context.Context, command *cli.Command, c *client.Client) error {
	name := command.Args().First()
	tables := func(s client.TopicStats) [][][]string {
		return [][][]string{
			tierRows(s.Tiers), historyNote(s.History), topicRows(client.TopicInfo{Name: name, Stats: s}), subscriptionRows(s.Subscriptions),
		}
	}
	return showStats(ctx, command, c, tables, func() (client.TopicStats, error) { return c.Topic(name).Stats(ctx) })
}

func deleteTopic(ctx context.Context, command *cli.Command, c *client.Client) error {
	name := command.Args().First()
	if !command.Bool("yes") {
		info, err := c.Topic(name).Info(ctx)
		if err != nil {
			return err
		}
		s := info.Stats
		action := fmt.Sprintf("delete topic %s, which holds %s, and its subscriptions (%d)", name, showMessages(s.Unfinished+s.Damaged+s.History), s.SubscriptionCount)
		if err := confirm(ctx, command, action); err != nil {
			return err
		}
	}
	if err := c.Topic(name).Delete(ctx); err != nil {
		return err
	}
	return showDone(command, "deleted", name)
}

func topicRows(topics ...client.TopicInfo) [][]string {
	rows := [][]string{{"TOPIC", "SUBSCRIPTIONS", "PUBLISHED", "DROPPED", "UNFINISHED", "STORED", "TIERS", "NOTES"}}
	for _, t := range topics {
		s := t.Stats
		rows = append(rows, []string{
			t.Name, strconv.Itoa(s.SubscriptionCount), humanize.Comma(s.Published), humanize.Comma(s.Dropped), humanize.Comma(s.Unfinished),
			showSize(sumTiers(s.Tiers).Bytes), orDash(tierBar(s.Tiers)),
			queueNotes(client.QueueFigures{FIFO: valueOf(t.FIFO), Figures: client.Figures{Damaged: s.Damaged, History: s.History}}),
		})
	}
	return rows
}

func subscriptionRows(subscriptions []client.SubscriptionStats) [][]string {
	if len(subscriptions) == 0 {
		return sentence(`No subscriptions. "tierq subscribe TOPIC NAME" makes one.`)
	}
	rows := [][]string{{"SUBSCRIPTION", "READY", "IN FLIGHT", "DELAYED", "OLDEST", "NOTES"}}
	for _, s := range subscriptions {
		var notes []string
		if f := s.Forward; f != nil {
			notes = append(notes, "SNS, feeds "+f.Queue)
			if f.Dropped+f.DeadLettered > 0 {
				notes = append(notes, humanize.Comma(f.Dropped)+" DROPPED", humanize.Comma(f.DeadLettered)+" dead-lettered")
			}
		}
		if s.Unfiltered > 0 {
			notes = append(notes, humanize.Comma(s.Unfiltered)+" yet to be filtered")
		}
		rows = append(rows, []string{
			s.Name, humanize.Comma(s.Ready), humanize.Comma(s.InFlight), humanize.Comma(s.Delayed), showAge(s.OldestReady), strings.Join(notes, ", "),
		})
	}
	return rows
}
