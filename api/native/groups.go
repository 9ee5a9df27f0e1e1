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

var errNoGroup = invalid("group is required")

func pauseGroup[Q broker.Administrator](c *call, q Q, request *wire.GroupRequest) error {
	return c.setGroupPaused(q, request.Group, true)
}

func resumeGroup[Q broker.Administrator](c *call, q Q, request *wire.GroupRequest) error {
	return c.setGroupPaused(q, request.Group, false)
}

func (c *call) setGroupPaused(q broker.Administrator, group wire.Criterion, paused bool) error {
	if group == "" {
		return errNoGroup
	}
	err := q.Configure(c.Context(), func(s *queue.Settings) error {
		s.PauseGroup(string(group), paused)
		return nil
	})
	if err != nil {
		return err
	}
	return afterChange(getQueue(c, q, nil))
}

func purgeGroup[Q broker.JobStarter](c *call, q Q, request *wire.PurgeGroupRequest) error {
	if request.Group == "" {
		return errNoGroup
	}
	return deleteSelected(c, q, &wire.DeletionRequest{Filter: wire.Filter{Group: request.Group, Through: request.Through}})
}
