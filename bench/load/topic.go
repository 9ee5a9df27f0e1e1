package load

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/bench/driver"
	"github.com/tierq/tierq/client"
)

const (
	// deliveries counts what consumers have received and acknowledged, over all subscriptions.
	deliveries = "deliveries/s"
	// backlogPerPhase is how many times deeper a lagging subscription's backlog is than a timed phase is long.
	backlogPerPhase = 100
	diskGroups      = 10_000
)

// fanOut publishes while every subscription is consumed. The clock runs until the last acknowledgement of the last one.
func fanOut(ctx context.Context, r *run) {
	r.do("subscribe", func() error { return r.subscribeReaders(ctx) })
	t, used := r.profiled(ctx, "fan-out", func() (traffic, error) { return r.deliver(ctx, r.Count) })
	r.note(deliveries, t.rate())
	r.noteCost("", used, t.messages)
	r.note("seconds", t.elapsed.Seconds())
}

// crowd times a fan-out alone, and again once idle subscriptions have joined it.
func crowd(ctx context.Context, r *run) {
	var idle []*run
	r.do("subscribe", func() error { return r.subscribeReaders(ctx) })
	r.addDeliveries(ctx, "alone", r.Count)
	r.do("subscribe the idle", func() (err error) {
		idle, err = r.subscribe(ctx, "idle", max(1, r.Crowd-r.Subscriptions))
		return err
	})
	r.addDeliveries(ctx, "crowded", r.Count)
	r.do("check the idle", func() error { return checkBacklogs(ctx, idle, r.Count) })
}

// behind times a fan-out alone, beside a subscription whose backlog is in cold, and beside the drain of that backlog.
func behind(ctx context.Context, r *run) {
	phase := max(1, r.Count/backlogPerPhase)
	var lagging []*run
	r.do("subscribe", func() error { return r.subscribeReaders(ctx) })
	r.addDeliveries(ctx, "alone", phase)
	r.do("start again", func() error { return r.topics.DeleteTopic(ctx) })
	r.readers = nil
	r.do("subscribe the laggard", func() (err error) {
		lagging, err = r.subscribe(ctx, "lagging", 1)
		return err
	})
	r.addRate("filled/s", func() (traffic, error) { return r.fill(ctx, r.Count) })
	r.addTime("archiving", func() error { return r.topics.MoveTopic(ctx, "cold") })
	r.do("subscribe again", func() error { return r.subscribeReaders(ctx) })
	r.addDeliveries(ctx, "lagging", phase)
	r.do("drain", func() error {
		var drained traffic
		r.ledger.allow(phase) // before the drain starts, so that it waits for these too
		workers, ctx := errgroup.WithContext(ctx)
		workers.Go(func() (err error) {
			drained, err = lagging[0].drain(ctx, 0)
			return err
		})
		workers.Go(func() error {
			r.addDeliveries(ctx, "draining", phase)
			return r.err
		})
		err := workers.Wait()
		r.note("cold drained/s", drained.rate())
		return err
	})
	r.do("check the laggard", func() error { return lagging[0].awaitEmpty(ctx) })
}

// filtered gives each subscription an equal share of the messages by an attribute, and one consumer.
func filtered(ctx context.Context, r *run) {
	r.topics.Label(func(m *client.Outgoing) {
		m.Attributes = []client.Attribute{{Name: "share", Value: shareOf(m.Body, r.Crowd)}}
	})
	defer r.topics.Label(nil)
	all := &shares{}
	for i := range r.Crowd {
		r.do("subscribe", func() (err error) {
			all.Driver, err = r.topics.SubscribeFiltered(ctx, fmt.Sprint("share-", i), fmt.Appendf(nil, `{"share":["%d"]}`, i))
			all.each = append(all.each, all.Driver)
			return err
		})
	}
	r.driver = all
	r.ledger.allow(r.Count)
	r.addRateAndCost(ctx, "filtered", deliveries, func() (traffic, error) { return r.exchange(ctx, r.Producers, r.Crowd, 0) })
}

func shareOf(body []byte, shares int) string {
	n, _ := readStamp(body)
	return strconv.Itoa(int(n) % shares)
}

// shares is a driver whose consumers take one filtered subscription each.
type shares struct {
	driver.Driver
	each   []driver.Driver
	opened int
}

func (s *shares) Consumer(ctx context.Context, batch int) (driver.Consumer, error) {
	c, err := s.each[s.opened].Consumer(ctx, batch)
	checked := shareConsumer{c, strconv.Itoa(s.opened), len(s.each)}
	s.opened++
	return checked, err
}

func (s *shares) Depth(ctx context.Context) (sum int64, err error) {
	for _, d := range s.each {
		depth, err := d.Depth(ctx)
		if err != nil {
			return 0, err
		}
		sum += depth
	}
	return sum, nil
}

// shareConsumer fails on a message that belongs to another subscription.
type shareConsumer struct {
	driver.Consumer
	share  string
	shares int
}

func (c shareConsumer) Receive(ctx context.Context, visit func([]byte)) error {
	var stray error
	err := c.Consumer.Receive(ctx, func(body []byte) {
		if share := shareOf(body, c.shares); share != c.share {
			stray = fmt.Errorf("subscription %s got a message for %s", c.share, share)
		}
		visit(body)
	})
	return cmp.Or(err, stray)
}

// topicDisk compares the disk's use for one backlog in a queue and in a topic, without groups and with them.
func topicDisk(ctx context.Context, r *run) {
	defer r.topics.Label(nil)
	root := r.driver
	for _, prefix := range []string{"", "grouped "} {
		r.add(prefix+"queue bytes/message", func() (float64, error) { return r.backlogSize(ctx, root, false) })
		r.add(prefix+"topic bytes/message", func() (float64, error) { return r.backlogSize(ctx, root, true) })
		r.topics.Label(func(m *client.Outgoing) { m.Group = shareOf(m.Body, diskGroups) })
	}
}

// backlogSize puts a backlog into the warm tier of an empty data folder, and returns that folder's bytes for each message.
func (r *run) backlogSize(ctx context.Context, root driver.Driver, inTopic bool) (float64, error) {
	r.driver, r.ledger = root, &ledger{bodies: r.ledger.bodies}
	if err := cmp.Or(r.server.Kill(), os.RemoveAll(r.dataDir), os.Mkdir(r.dataDir, 0o700), root.Start(ctx, r.server, r.dataDir)); err != nil {
		return 0, err
	}
	holders, move := []*run{r}, r.move
	if inTopic {
		var err error
		if holders, err = r.subscribe(ctx, "holder", r.Subscriptions); err != nil {
			return 0, err
		}
		move = r.topics.MoveTopic
	}
	if err := cmp.Or(errorOf(r.fill(ctx, r.Count)), move(ctx, "warm")); err != nil {
		return 0, err
	}
	size, err := r.diskPerMessage(ctx)
	return size, cmp.Or(err, checkBacklogs(ctx, holders, r.Count))
}

// subscribe returns a run for each of count new subscriptions, with a ledger of its own. From now on, r's producers publish.
func (r *run) subscribe(ctx context.Context, prefix string, count int) (subscriptions []*run, err error) {
	for i := range count {
		d, err := r.fanOut.Subscribe(ctx, fmt.Sprint(prefix, "-", i))
		if err != nil {
			return nil, err
		}
		subscriptions = append(subscriptions, &run{Options: r.Options, driver: d, ledger: r.ledger.follow()})
	}
	r.driver = subscriptions[0].driver
	return subscriptions, nil
}

func (r *run) subscribeReaders(ctx context.Context) (err error) {
	r.readers, err = r.subscribe(ctx, "reader", r.Subscriptions)
	return err
}

// deliver publishes count messages, and returns once every reader has acknowledged them all.
func (r *run) deliver(ctx context.Context, count int) (traffic, error) {
	r.ledger.allow(count)
	t, err := r.exchange(ctx, r.Producers, r.Consumers, 0)
	for _, reader := range r.readers {
		if err == nil {
			err = reader.awaitEmpty(ctx)
		}
	}
	return t, err
}

func (r *run) addDeliveries(ctx context.Context, phase string, count int) {
	t, _ := r.profiled(ctx, phase, func() (traffic, error) { return r.deliver(ctx, count) })
	r.note(phase+" "+deliveries, t.rate())
}

// checkBacklogs checks that each of holders counts so many messages, and drains the first.
func checkBacklogs(ctx context.Context, holders []*run, count int) error {
	for i, holder := range holders {
		if depth, err := holder.driver.Depth(ctx); err != nil || depth != int64(count) {
			return cmp.Or(err, fmt.Errorf("subscription %d holds %d of %d messages", i, depth, count))
		}
	}
	return cmp.Or(errorOf(holders[0].drain(ctx, 0)), holders[0].awaitEmpty(ctx))
}
