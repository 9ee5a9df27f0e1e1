package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
)

const (
	tableQueues   = 50
	overviewPage  = 1000
	topicsTimeout = 5 * time.Second
)

var queueOrders = []string{"ready", "name", "in_flight", "delayed", "oldest", "bytes", "send_rate"}

func statsCommand() *cli.Command {
	return &cli.Command{
		Name: "stats", Usage: "show the server's problems, depth, age and rates, and where messages are stored", ArgsUsage: "[QUEUE]",
		Flags: queueFlags(
			textFlag("search", "only queues with this `TEXT` in their names"),
			textFlag("sort", "order queues by this `COLUMN`: "+strings.Join(queueOrders, ", ")),
			textFlag("limit", fmt.Sprintf("show this `NUMBER` of queues; 0 is all (default: %d, and all with --json)", tableQueues)),
			topicFlag(), watchFlag(), intervalFlag(),
		),
		Action: remoteUntimed(runStats),
	}
}

func runStats(ctx context.Context, command *cli.Command, c *client.Client) error {
	r := &flagReader{Command: command}
	options := client.OverviewOptions{Search: r.String("search"), Sort: valueOr(r, "sort", oneOf(queueOrders...), queueOrders[0]), Limit: tableQueues}
	if command.Bool("json") {
		options.Limit = 0
	}
	options.Limit = valueOr(r, "limit", parseCount, options.Limit)
	if r.err != nil {
		return r.err
	}
	if command.Bool("topic") {
		return showTopicStats(ctx, command, c)
	}
	if name := command.Args().First(); name != "" {
		return showStats(ctx, command, c, queueTables, func() (*client.QueueFigures, error) { return fetchQueueFigures(ctx, c, name) })
	}
	return showStats(ctx, command, c, serverStats.tables, func() (stats serverStats, err error) {
		if stats.Overview, err = fetchOverview(ctx, c, options); err == nil && stats.Totals.Topics > 0 {
			stats.Topics, stats.TopicsNote = fetchTopics(ctx, c, options)
		}
		return stats, err
	})
}

// serverStats is the overview, with the topics as "tierq topics" lists them.
type serverStats struct {
	*client.Overview
	Topics     []client.TopicInfo `json:"topics,omitempty"`
	TopicsNote string             `json:"topics_note,omitempty"` // why some are missing
}

func (s serverStats) tables() [][][]string {
	tables := overviewTables(s.Overview)
	if len(s.Topics) > 0 {
		tables = append(tables, topicRows(s.Topics...))
	}
	if s.TopicsNote != "" {
		tables = append(tables, sentence(s.TopicsNote))
	}
	return tables
}

// fetchOverview fetches pages until it has options.Limit queues, or all of them if that is 0.
func fetchOverview(ctx context.Context, c *client.Client, options client.OverviewOptions) (*client.Overview, error) {
	wanted, queues := options.Limit, []client.QueueFigures{}
	if wanted == 0 {
		wanted = math.MaxInt
	}
	for {
		options.Offset, options.Limit = len(queues), min(overviewPage, wanted-len(queues))
		page, err := c.Overview(ctx, options)
		if err != nil {
			return nil, err
		}
		if queues = append(queues, page.Queues...); len(page.Queues) == 0 || len(queues) >= min(wanted, page.Matched) {
			page.Queues = queues
			return &page, nil
		}
	}
}

// fetchTopics lists the topics that match the search. Their exact counts need storage, which the overview does not, so a
// failure is only noted.
func fetchTopics(ctx context.Context, c *client.Client, options client.OverviewOptions) (topics []client.TopicInfo, note string) {
	ctx, cancel := context.WithTimeout(ctx, topicsTimeout)
	defer cancel()
	for topic, err := range c.Topics(ctx, "") {
		switch {
		case err != nil:
			return topics, "Topics could not be listed: " + err.Error()
		case !strings.Contains(strings.ToLower(topic.Name), strings.ToLower(options.Search)):
		case options.Limit > 0 && len(topics) == options.Limit:
			return topics, `There are more topics: use --search, --limit or "tierq topics".`
		default:
			topics = append(topics, topic)
		}
	}
	return topics, ""
}

// fetchQueueFigures takes exact counts from the queue itself, and the rest from the overview.
func fetchQueueFigures(ctx context.Context, c *client.Client, name string) (*client.QueueFigures, error) {
	info, err := c.Queue(name).Info(ctx)
	if err != nil {
		return nil, err
	}
	alike, err := fetchOverview(ctx, c, client.OverviewOptions{Search: name})
	if err != nil {
		return nil, err
	}
	figures := figuresOf(info)
	for _, q := range alike.Queues {
		if q.Name == name {
			figures.SendRate, figures.AckRate, figures.IsDeadLetter = q.SendRate, q.AckRate, q.IsDeadLetter
			figures.Subscription = cmp.Or(q.Subscription, figures.Subscription)
		}
	}
	return &figures, nil
}

func figuresOf(q client.QueueInfo) client.QueueFigures {
	s := q.Stats
	var subscription *client.SubscriptionFigures
	if q.Topic != nil {
		subscription = &client.SubscriptionFigures{Topic: *q.Topic, Lag: unfinished(s)}
	}
	return client.QueueFigures{
		Subscription: subscription, ByPriority: s.ByPriority, DeadLetterMissing: s.DeadLetterMissing,
		Name: q.Name, FIFO: valueOf(q.FIFO), Paused: valueOf(q.Paused), DeadLetterQueue: valueOf(q.DeadLetter.Value).Queue,
		Figures: client.Figures{
			Queues: 1, Ready: s.Ready, InFlight: s.InFlight, Delayed: s.Delayed, Damaged: s.Damaged, History: s.History,
			OldestReady: s.OldestReady, Tiers: s.Tiers,
		},
	}
}
