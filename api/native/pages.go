package native

import (
	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/wire"
)

const (
	defaultPage = "100"
	// queueOverhead bounds the encoded size of a queue or a topic, without its tags and its filter.
	queueOverhead = 2560
)

// page is one page of a list of queues, topics or subscriptions.
type page struct {
	infos  []broker.Info
	cursor string // empty on the last page
	size   int    // an upper bound, once it is encoded
}

// readPage gets the page that the query asks for, of the names that the caller may see.
func (c *call) readPage(list func(tenant, prefix, after string, limit int) []broker.Handle) (p page, err error) {
	limit, err := c.limit(defaultPage)
	if err != nil {
		return p, err
	}
	var handles []broker.Handle
	if prefix, some := c.caller.NarrowPrefix(c.query.Get("prefix")); some {
		handles = list(c.caller.Tenant, prefix, c.query.Get("cursor"), limit+1)
	}
	for i, h := range handles {
		if i == limit || p.size > wire.MaxBytes/2 {
			handles, p.cursor = handles[:i], handles[i-1].Ref().ShortName()
			break
		}
		settings := h.Settings()
		p.size += queueOverhead + len(settings.Subscription.Filter)
		for _, group := range settings.PausedGroups {
			p.size += attributeOverhead + wire.MaxExpansion*len(group)
		}
		for key, value := range settings.Tags {
			p.size += attributeOverhead + wire.MaxExpansion*(len(key)+len(value))
		}
	}
	p.infos, err = c.describe(handles)
	return p, err
}

// describe gets the details of queues or topics, several at once since in a cluster each takes a call to another node.
// It leaves out those that have been deleted since they were listed.
func (c *call) describe(handles []broker.Handle) (found []broker.Info, err error) {
	const atOnce = 32
	group, ctx := errgroup.WithContext(c.Context())
	group.SetLimit(atOnce)
	infos := make([]*broker.Info, len(handles))
	for i, h := range handles {
		group.Go(func() error {
			info, err := h.Info(ctx)
			if fault.CodeOf(err) == fault.NoQueue {
				return nil
			}
			infos[i] = &info
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for _, info := range infos {
		if info != nil {
			found = append(found, *info)
		}
	}
	return found, nil
}
