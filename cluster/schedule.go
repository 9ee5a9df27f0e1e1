package cluster

import (
	"context"
	"slices"
	"strings"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cluster/placement"
	"github.com/tierq/tierq/queue"
)

// senderOf is the one partition that has a schedule in its settings. In a FIFO queue it must be that of the message's group.
func senderOf(record *directory.Queue, s *queue.Schedule) int {
	if record.Settings.FIFO {
		return placement.Bucket(s.Message.Group, len(record.Parts))
	}
	return 0
}

// schedulesOf lists the schedules that a partition sends.
func schedulesOf(record *directory.Queue, part int) (own []queue.Schedule) {
	for _, s := range record.Settings.Schedules {
		if senderOf(record, &s) == part {
			own = append(own, s)
		}
	}
	return own
}

var schedulesOp = newQueueOp("schedules", repeatable, (*broker.Queue).Schedules)

// Schedules asks only the partitions that send them.
func (h handle) Schedules(ctx context.Context, name string) ([]broker.ScheduleInfo, error) {
	record := h.latest()
	var senders []int
	for _, s := range record.Settings.Schedules {
		if part := senderOf(record, &s); (name == "" || name == s.Name) && !slices.Contains(senders, part) {
			senders = append(senders, part)
		}
	}
	if len(senders) == 0 {
		return nil, nil
	}
	shares, err := fanOut(len(senders), func(i int) ([]broker.ScheduleInfo, error) {
		return schedulesOp.call(ctx, h.c, partOf(record, senders[i]), name)
	})
	infos := slices.Concat(shares...)
	slices.SortFunc(infos, func(a, b broker.ScheduleInfo) int { return strings.Compare(a.Schedule.Name, b.Schedule.Name) })
	return infos, err
}

// installScheduled creates the shard's partitions of the queues that have schedules. Others can wait for their first call.
func (v *servedShard) installScheduled(ctx context.Context) error {
	for _, record := range v.c.dir.Scheduled() {
		i := slices.IndexFunc(record.Parts, func(p directory.Part) bool { return p.Shard == v.shard })
		if i < 0 {
			continue
		}
		if _, err := v.partition(ctx, target{Queue: record.PartRef(i)}); err != nil && fault.CodeOf(err) != fault.NoQueue {
			return err
		}
	}
	return nil
}
