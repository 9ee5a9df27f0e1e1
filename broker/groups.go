package broker

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/journal"
	"github.com/tierq/tierq/broker/scan"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// maxListedGroups is low because each group's name costs the read of a message.
const maxListedGroups = 100

// Group is a group's share of a queue's live messages.
type Group struct {
	Name               string
	Messages, InFlight int64
}

// DeepestGroups lists the groups that have the most live messages. It walks the pages of the whole backlog, and changes nothing.
func (q *Queue) DeepestGroups(ctx context.Context, limit int) (groups []Group, err error) {
	if err := fault.Check(queue.CheckCount("limit", limit, 1, maxListedGroups)); err != nil {
		return nil, err
	}
	tally := queue.NewGroupTally(q.settings.Load())
	horizon, err := q.tallyGroups(ctx, tally)
	if err != nil {
		return nil, err
	}
	reader := scan.Reader{Queue: access{q}, Horizon: horizon}
	for _, depth := range tally.Deepest(limit) {
		name, err := q.groupName(ctx, &reader, depth)
		if err != nil {
			return nil, err
		}
		if name != "" {
			groups = append(groups, Group{name, depth.Messages, depth.InFlight})
		}
	}
	return MergeGroups(groups), nil
}

// CountGroups returns the depths of the named groups. It reads no body.
func (q *Queue) CountGroups(ctx context.Context, names []string) (groups []Group, err error) {
	tally := queue.NewGroupTally(q.settings.Load(), names...)
	_, err = q.tallyGroups(ctx, tally)
	for _, name := range names {
		groups = append(groups, Group{name, tally.Of(name).Messages, tally.Of(name).InFlight})
	}
	return groups, err
}

func (q *Queue) tallyGroups(ctx context.Context, tally *queue.GroupTally) (horizon message.Horizon, err error) {
	var seen journal.Commit
	for more := true; more && err == nil; err = cmp.Or(err, ctx.Err()) {
		seen, err = q.begin(ctx, func(now message.Time, _ *journal.Change) error {
			more, horizon = q.state.TallyGroups(tally), q.state.Horizon(now)
			return nil
		})
	}
	return horizon, cmp.Or(err, q.b.journal.Wait(ctx, seen))
}

// groupName reads the name from a message of the group. It is empty if both ends of the group have since finished, or are damaged.
func (q *Queue) groupName(ctx context.Context, reader *scan.Reader, depth *queue.GroupDepth) (string, error) {
	for _, seq := range []message.Seq{depth.Newest, depth.Oldest} {
		switch m, damage, err := reader.Read(ctx, []message.Seq{seq}); {
		case err != nil:
			return "", err
		case damage != nil:
			q.b.log.Error("listing groups has met damaged messages", "queue", q.ref.String(), "error", damage)
		case m != nil:
			return m.Group, nil
		}
	}
	return "", nil
}

// MergeGroups adds up the shares of each group, and returns the groups that have messages, deepest first and then by name.
func MergeGroups(shares []Group) (groups []Group) {
	slices.SortFunc(shares, func(a, b Group) int { return strings.Compare(a.Name, b.Name) })
	for _, share := range shares {
		if last := len(groups) - 1; last >= 0 && groups[last].Name == share.Name {
			groups[last].Messages += share.Messages
			groups[last].InFlight += share.InFlight
		} else if share.Messages > 0 {
			groups = append(groups, share)
		}
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(b.Messages, a.Messages) })
	return groups
}
