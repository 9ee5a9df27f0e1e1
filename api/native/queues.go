package native

import (
	"net/http"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

func putQueue(c *call, request *wire.Settings) error {
	q, created, err := c.PutQueue(c.Broker, c.caller, c.param("queue"), func(s *queue.Settings, isNew bool) error {
		if err := c.checkPreconditions(c.param("queue"), s, isNew); err != nil {
			return err
		}
		return c.editQueue(s, request, c.param("topic") != "")
	})
	if err != nil {
		return err
	}
	if !created { // a change is audited because it can drop messages, as a shorter retention does
		c.auditAction("configure", q)
	} else if topic := q.Settings().Subscription.Topic; topic != "" { // from now on, others can read the topic's messages
		c.Audit(c.caller, "subscribe queue", q.Ref().Name+" to "+topic)
	}
	return afterChange(getQueue(c, q, nil))
}

// afterChange corrects an error in describing what a call has changed, since its code would say that nothing was changed.
func afterChange(err error) error {
	if !fault.Retryable(err) {
		return err
	}
	return fault.Transient(fault.UnknownOutcome, "the change is stored, but its result cannot be read at the moment: repeat the call", err)
}

// editQueue applies a request to the settings of a queue, which may be a subscription. Only if subscribes is set may it become one.
func (c *call) editQueue(s *queue.Settings, request *wire.Settings, subscribes bool) error {
	before := *s
	if target := request.DeadLetter.Value; target != nil && queue.DeadLetter(*target) != s.DeadLetter {
		if err := c.caller.Allow(auth.Admin, target.Queue); err != nil {
			return err
		}
	}
	if name := firstSubscriptionSetting(request); name != "" && before.Subscription.Topic == "" && !subscribes {
		return invalid("%s is a setting of a subscription, which PUT /v1/topics/TOPIC/subscriptions/NAME makes", name)
	}
	if err := applySettings(s, request); err != nil || s.Subscription.Topic == "" {
		return err
	}
	if s.Subscription != before.Subscription { // the filter decides what of the topic the queue's consumers can read
		if err := c.caller.Allow(auth.Admin, s.Subscription.Topic); err != nil {
			return err
		}
	}
	return checkStorageUnchanged(&before, s)
}

// auditAction writes the audit log's line for an action on a queue or a topic.
func (c *call) auditAction(verb string, q broker.Describer) {
	c.Audit(c.caller, verb+" "+q.Ref().Kind().String(), q.Ref().ShortName())
}

// placement says where a queue or a topic is. Only the operator of a cluster is told.
func (c *call) placement(ref message.QueueRef) []wire.Partition {
	if c.Cluster == nil || !c.caller.Operator {
		return nil
	}
	return c.Cluster.Partitions(ref.Tenant, ref.Name)
}

func getQueue[Q broker.Describer](c *call, q Q, _ *wire.Empty) error {
	info, err := q.Info(c.Context())
	if err != nil {
		return err
	}
	shown := c.showQueue(info)
	shown.ETag, shown.Placement = c.tagReply(c.visible(info.Settings)), c.placement(info.Ref)
	return c.reply(http.StatusOK, shown)
}

func getStats[Q broker.Describer](c *call, q Q, _ *wire.Empty) error {
	info, err := q.Info(c.Context())
	return c.replyOK(showStats(info.Stats), err)
}

func listQueues(c *call, _ *wire.Empty) error {
	page, err := c.readPage(c.Broker.Queues)
	if err != nil {
		return err
	}
	return c.replyLarge(&wire.QueueList{Queues: convert(page.infos, c.showQueue), Cursor: page.cursor}, page.size)
}

func deleteQueue[Q broker.Administrator](c *call, q Q, _ *wire.Empty) error {
	c.auditAction("delete", q)
	return c.noContent(q.Delete(c.Context()))
}

func purge[Q broker.Administrator](c *call, q Q, _ *wire.Empty) error {
	c.auditAction("purge", q)
	purged, err := q.Purge(c.Context())
	return c.replyOK(wire.PurgeReply{Purged: purged}, err)
}

func pause[Q broker.Administrator](c *call, q Q, _ *wire.Empty) error {
	return configure(c, q, &wire.Settings{Paused: new(true)})
}

func resume[Q broker.Administrator](c *call, q Q, _ *wire.Empty) error {
	return configure(c, q, &wire.Settings{Paused: new(false)})
}

func configure(c *call, q broker.Administrator, change *wire.Settings) error {
	if err := q.Configure(c.Context(), func(s *queue.Settings) error { return applySettings(s, change) }); err != nil {
		return err
	}
	return afterChange(getQueue(c, q, nil))
}

func moveQueue[Q broker.Maintainer](c *call, q Q, request *wire.MoveRequest) error {
	if err := c.move(q, request); err != nil {
		return err
	}
	return afterChange(getStats(c, q, nil))
}

func (c *call) move(q broker.Maintainer, request *wire.MoveRequest) error {
	tier, ok := map[string]message.Tier{"warm": message.Warm, "cold": message.Cold}[request.To]
	if !ok {
		return invalid(`to must be "warm" or "cold", not %.40q`, request.To)
	}
	c.ReleaseBudget()
	return q.Move(c.Context(), tier)
}

// visible leaves out of the settings what comes from messages, unless the caller may read those.
func (c *call) visible(s queue.Settings) queue.Settings {
	if !c.caller.Has(auth.Read) {
		s.PausedGroups = nil
	}
	return s
}

func (c *call) showQueue(info broker.Info) wire.Queue {
	return wire.Queue{
		Name:       info.Ref.Name,
		Settings:   showSettings(c.visible(info.Settings)),
		CreatedAt:  wire.Time(info.CreatedAt),
		ModifiedAt: wire.Time(info.ModifiedAt),
		Stats:      showStats(info.Stats),
	}
}

func showStats(s broker.Stats) wire.Stats {
	return wire.Stats{
		Ready:       s.Ready,
		InFlight:    s.InFlight,
		Delayed:     s.Delayed,
		Damaged:     s.Damaged,
		History:     s.History,
		Unfiltered:  s.Unfiltered,
		ByPriority:  wire.DepthsToShow(s.ByPriority),
		OldestReady: wire.SecondsOf(s.OldestReady),
		Totals: wire.Totals{
			Sent:         s.Totals.Sent,
			Received:     s.Totals.Received,
			Acknowledged: s.Totals.Acknowledged,
			Expired:      s.Totals.Expired,
			DeadLettered: s.Totals.DeadLettered,
		},
		Tiers: wire.Tiers{
			Hot:  wire.TierStats(s.Tiers[message.Hot]),
			Warm: wire.TierStats(s.Tiers[message.Warm]),
			Cold: wire.TierStats(s.Tiers[message.Cold]),
		},
		DeadLetterMissing: s.DeadLetterMissing,
	}
}
