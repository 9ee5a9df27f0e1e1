package native

import (
	"net/http"

	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/queue"
)

// subscriptionStatsSize bounds the encoded size of one subscription's stats.
const subscriptionStatsSize = 512

// onTopic is onQueue for the topic that the path names.
func onTopic[R any](serve func(*call, broker.Handle, *R) error) func(*call) error {
	return decoded(func(c *call, request *R) error {
		topic, err := c.topic()
		if err != nil {
			return err
		}
		return asNoTopic(serve(c, topic, request))
	})
}

// topic finds the topic that the path names.
func (c *call) topic() (broker.Handle, error) { return c.findTopic(c.caller.Tenant, c.param("topic")) }

func (c *call) findTopic(tenant, name string) (broker.Handle, error) {
	topic, err := c.Broker.Topic(tenant, name)
	return topic, asNoTopic(err)
}

// asNoTopic gives a missing topic its own code, since the broker reports it as it does a missing queue.
func asNoTopic(err error) error {
	if fault.CodeOf(err) == fault.NoQueue {
		return fault.New(exchange.NoTopic, "%v", err)
	}
	return err
}

func putTopic(c *call, request *wire.Settings) error {
	topic, created, err := c.PutTopic(c.Broker, c.caller, c.param("topic"), func(s *queue.Settings, isNew bool) error {
		if err := c.checkPreconditions(c.param("topic"), s, isNew); err != nil {
			return err
		}
		return editTopic(s, request)
	})
	if err != nil {
		return err
	}
	if !created {
		c.auditAction("configure", topic)
	}
	return asNoTopic(afterChange(getTopic(c, topic, nil)))
}

func editTopic(s *queue.Settings, request *wire.Settings) error {
	if name := firstDeliverySetting(request); name != "" {
		return invalid("%s is not a setting of a topic: each subscription has its own", name)
	}
	return applySettings(s, request)
}

func getTopic[T broker.Describer](c *call, topic T, _ *wire.Empty) error {
	info, err := topic.Info(c.Context())
	if err != nil {
		return err
	}
	shown := c.showTopic(info)
	shown.ETag, shown.Placement = c.tagReply(info.Settings), c.placement(info.Ref)
	return c.reply(http.StatusOK, shown)
}

func listTopics(c *call, _ *wire.Empty) error {
	page, err := c.readPage(c.Broker.Topics)
	if err != nil {
		return err
	}
	return c.replyLarge(&wire.TopicList{Topics: convert(page.infos, c.showTopic), Cursor: page.cursor}, page.size)
}

func deleteTopic(c *call, topic broker.Handle, _ *wire.Empty) error {
	if err := c.caller.AllowSubscriptions(c.Broker, topic.Ref().ShortName()); err != nil {
		return err
	}
	return deleteQueue(c, topic, nil)
}

func moveTopic[T broker.Maintainer](c *call, topic T, request *wire.MoveRequest) error {
	if err := c.move(topic, request); err != nil {
		return err
	}
	return afterChange(getTopicStats(c, topic, nil))
}

func getTopicStats[T broker.Describer](c *call, topic T, _ *wire.Empty) error {
	info, err := topic.Info(c.Context())
	if err != nil {
		return err
	}
	subscriptions, err := c.describe(c.subscriptions(info.Ref.ShortName()))
	if err != nil {
		return err
	}
	stats := showTopicStats(info.Stats, len(subscriptions))
	stats.Subscriptions = make([]wire.SubscriptionStats, len(subscriptions))
	for i, s := range subscriptions {
		stats.Subscriptions[i] = showSubscriptionStats(s)
	}
	return c.replyLarge(&stats, queueOverhead+subscriptionStatsSize*len(subscriptions))
}

func (c *call) showTopic(info broker.Info) wire.Topic {
	name := info.Ref.ShortName()
	return wire.Topic{
		Name:       name,
		Settings:   showStorageSettings(info.Settings),
		CreatedAt:  wire.Time(info.CreatedAt),
		ModifiedAt: wire.Time(info.ModifiedAt),
		Stats:      showTopicStats(info.Stats, len(c.subscriptions(name))),
	}
}

func showTopicStats(s broker.Stats, subscriptions int) wire.TopicStats {
	return wire.TopicStats{
		Published: s.Totals.Sent, Dropped: s.Dropped, Unfinished: s.Ready, Damaged: s.Damaged, History: s.History,
		Tiers: showStats(s).Tiers, SubscriptionCount: subscriptions,
	}
}
