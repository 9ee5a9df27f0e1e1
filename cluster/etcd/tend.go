package etcd

import (
	"context"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/tierq/tierq/internal/await"
)

const (
	tendInterval = time.Second
	tendTimeout  = 30 * time.Second
	// leastWaste is the least free space in the database's file that is worth the pause of a defragmentation.
	leastWaste  = 8 << 20
	repackEvery = 60 // rounds of tending
)

// tend keeps the member's database small. An etcd that has once been full takes no writes until its alarm is cleared.
func (m *Member) tend(ctx context.Context) {
	for failing := false; await.Pause(ctx, tendInterval, nil); {
		err := m.makeRoom(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			m.Log.Warn("could not make room in etcd", "error", err)
		}
		failing = err != nil
	}
}

func (m *Member) makeRoom(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, tendTimeout)
	defer cancel()
	server, alarms := m.etcd.Server, m.etcd.Server.Alarms()
	if revision := server.KV().Rev(); (len(alarms) > 0 || server.Backend().SizeInUse() > m.Quota/2) && revision > server.KV().FirstRev() {
		_, _ = server.Compact(ctx, &etcdserverpb.CompactionRequest{Revision: revision, Physical: true}) // another member may be first
		server.Backend().ForceCommit()
	}
	if m.fullFor++; len(alarms) == 0 {
		m.fullFor = 0
	}
	// Defragmenting holds up the renewal of leases, and a full etcd grants no new ones. So a member that is full does it at once only
	// if that is sure to make room, and otherwise now and then, since half-empty pages count as used.
	size, used, roomy := server.Backend().Size(), server.Backend().SizeInUse(), m.Quota*9/10
	if size-used > max(used, leastWaste) || m.fullFor > 0 && size > roomy && (used <= roomy || m.fullFor%repackEvery == 0) {
		if err := server.Defragment(); err != nil {
			return err
		}
	}
	// The member that raised an alarm may be down. One that is still full raises it again.
	for _, alarm := range alarms {
		if alarm.Alarm != etcdserverpb.AlarmType_NOSPACE || server.Backend().Size() > roomy {
			continue
		}
		m.Log.Warn("etcd was full, and has been compacted")
		request := &etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm}
		if _, err := server.Alarm(ctx, request); err != nil {
			return err
		}
	}
	return nil
}
