package etcd

import (
	"context"
	"math"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/tierq/tierq/internal/await"
)

const (
	tendInterval = time.Second
	tendTimeout  = 30 * time.Second
	// leastWaste is the least free space in the database's file that is worth the pause of a defragmentation.
	leastWaste = 8 << 20
)

// tend keeps the member's database small. An etcd that has once been full takes no writes until its alarm is cleared.
func (m *Member) tend(ctx context.Context) {
	m.packed = math.MaxInt64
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
	if len(alarms) == 0 {
		m.packed = math.MaxInt64
	}
	// Defragmenting holds up the renewal of leases, so an etcd that stays full is left alone until something has been freed.
	if used := server.Backend().SizeInUse(); len(alarms) > 0 && used < m.packed || server.Backend().Size()-used > max(used, leastWaste) {
		if err := server.Defragment(); err != nil {
			return err
		}
		m.packed = server.Backend().SizeInUse()
	}
	// The member that raised an alarm may be down. One that is still full raises it again.
	for _, alarm := range alarms {
		if alarm.Alarm != etcdserverpb.AlarmType_NOSPACE || server.Backend().Size() > m.Quota*9/10 {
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
