package sns

import (
	"cmp"
	"time"

	"github.com/tierq/tierq/broker"
)

// A forwarder has a backlog while its queue is over quota or unreachable, and during a replay. Deleting the forwarder would
// lose messages whose publishes were confirmed, unless it is replaying: those stay in the archive, and nothing else stops a replay.

const (
	deliveryWait = 2 * time.Second
	deliveryPoll = 20 * time.Millisecond
)

func backlog(s broker.Stats) int64 { return s.Ready + s.InFlight + s.Delayed + s.Unfiltered }

// awaitDelivery waits a little for forwarders to deliver the messages that they have now, and fails if one does not.
func (c *call) awaitDelivery(forwarders ...broker.Handle) error {
	var deadline time.Time
	for _, forwarder := range forwarders {
		first, err := forwarder.Info(c.Context())
		for now := first; err == nil && !hasDelivered(first.Stats, now.Stats); now, err = forwarder.Info(c.Context()) {
			if deadline = cmp.Or(deadline, time.Now().Add(deliveryWait)); time.Now().After(deadline) {
				return invalidState.Errorf("A subscription has %d published messages that its queue has yet to take, and they would be lost. "+
					"Try again once the queue has room, or delete the queue to give them up.", backlog(now.Stats))
			}
			time.Sleep(deliveryPoll)
		}
		if err = unlessNotFound(err); err != nil {
			return err
		}
	}
	return nil
}

// hasDelivered does not need an empty backlog, which a busy topic may never have.
func hasDelivered(first, now broker.Stats) bool {
	return now.Unfiltered == 0 && backlog(now) <= int64(now.Totals.Sent-first.Totals.Sent)
}

// replaysArchive reports whether a forwarder has a ReplayPolicy, and its topic still has an archive.
func (c *call) replaysArchive(forwarder broker.Describer) bool {
	s := forwarder.Settings()
	topic, err := c.Broker.Topic(c.Caller.Tenant, s.Subscription.Topic)
	return err == nil && topic.Settings().History > 0 && view{c, "", &s}.extras().Get(replayPolicy) != ""
}
