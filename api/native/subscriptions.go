package native

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
)

// onSubscription is onQueue for a queue that must be a subscription of the topic that the path names.
func onSubscription(serve func(*call, broker.Handle, *wire.Empty) error) func(*call) error {
	return decoded(func(c *call, request *wire.Empty) error {
		if _, err := c.topic(); err != nil {
			return err
		}
		q, err := c.Broker.Queue(c.caller.Tenant, c.param("queue"))
		if fault.CodeOf(err) == fault.NoQueue || (err == nil && q.Settings().Subscription.Topic != c.param("topic")) {
			return fault.New(fault.NoQueue, "the topic %q has no subscription named %q", c.param("topic"), c.param("queue"))
		} else if err != nil {
			return err
		}
		return serve(c, q, request)
	})
}

func putSubscription(c *call, request *wire.Settings) error {
	topic, err := c.topic()
	if err != nil {
		return err
	}
	if err := bindToTopic(request, topic); err != nil {
		return err
	}
	return putQueue(c, request)
}

// bindToTopic makes a request that of a subscription of the topic.
func bindToTopic(request *wire.Settings, topic broker.Describer) error {
	name, fifo := topic.Ref().ShortName(), topic.Settings().FIFO
	switch {
	case *cmp.Or(request.Topic, &name) != name:
		return invalid("topic must be %q, as in the path", name)
	case *cmp.Or(request.FIFO, &fifo) != fifo:
		return invalid("fifo must be %t, as it is for the topic %q", fifo, name)
	}
	request.Topic = &name
	return nil
}

func listSubscriptions(c *call, topic broker.Handle, _ *wire.Empty) error {
	page, err := c.readPage(func(tenant, prefix, after string, _ int) []broker.Handle {
		return slices.DeleteFunc(c.Broker.Subscriptions(tenant, topic.Ref().ShortName()), func(s broker.Handle) bool {
			ref := s.Ref()
			return ref.Kind() != message.KindQueue || !strings.HasPrefix(ref.Name, prefix) || ref.Name <= after
		})
	})
	if err != nil {
		return err
	}
	return c.replyLarge(&wire.SubscriptionList{Subscriptions: convert(page.infos, c.showQueue), Cursor: page.cursor}, page.size)
}

// subscriptions lists those of a topic's subscriptions, native or SNS, whose queue the caller may see.
func (c *call) subscriptions(topic string) []broker.Handle {
	return slices.DeleteFunc(c.Broker.Subscriptions(c.caller.Tenant, topic), func(s broker.Handle) bool {
		return !c.caller.CanSee(cmp.Or(s.Settings().Subscription.Forward.Queue, s.Ref().Name))
	})
}

func showSubscriptionStats(info broker.Info) wire.SubscriptionStats {
	s := info.Stats
	shown := wire.SubscriptionStats{
		Name: info.Ref.ShortName(), Ready: s.Ready, InFlight: s.InFlight, Delayed: s.Delayed,
		OldestReady: wire.SecondsOf(s.OldestReady), Unfiltered: s.Unfiltered, DeadLetterMissing: s.DeadLetterMissing,
	}
	if info.Ref.Kind() == message.KindForwarder {
		shown.Forward = &wire.Forward{
			Queue: info.Settings.Subscription.Forward.Queue, Dropped: s.Totals.Expired, DeadLettered: s.Totals.DeadLettered,
		}
	}
	return shown
}
