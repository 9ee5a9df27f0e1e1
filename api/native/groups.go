package native

import (
	"slices"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/queue"
)

const defaultGroups = "20"

func listGroups[Q broker.GroupLister](c *call, q Q, _ *wire.Empty) error {
	limit, err := c.limit(defaultGroups)
	if err != nil {
		return err
	}
	if err := c.Reserve(queue.GroupTallyBytes); err != nil {
		return err
	}
	groups, err := q.DeepestGroups(c.Context(), limit)
	paused := q.Settings().PausedGroups
	return c.replyOK(wire.GroupList{Groups: convert(groups, func(g broker.Group) wire.Group {
		return wire.Group{Group: g.Name, Messages: g.Messages, InFlight: g.InFlight, Paused: slices.Contains(paused, g.Name)}
	})}, err)
}

func pauseGroup[Q broker.Administrator](c *call, q Q, _ *wire.Empty) error {
	return c.setGroupPaused(q, true)
}

func resumeGroup[Q broker.Administrator](c *call, q Q, _ *wire.Empty) error {
	return c.setGroupPaused(q, false)
}

func (c *call) setGroupPaused(q broker.Administrator, paused bool) error {
	err := q.Configure(c.Context(), func(s *queue.Settings) error {
		s.PauseGroup(c.param("group"), paused)
		return nil
	})
	if err != nil {
		return err
	}
	return getQueue(c, q, nil)
}

func purgeGroup[Q broker.JobStarter](c *call, q Q, request *wire.PurgeGroupRequest) error {
	if c.param("group") == "" {
		return invalid("the path names no group")
	}
	return deleteSelected(c, q, &wire.DeletionRequest{Filter: wire.Filter{Group: c.param("group"), Through: request.Through}})
}
