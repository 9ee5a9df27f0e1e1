package etcd

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"

	"github.com/tierq/tierq/internal/await"
)

const changeTimeout = 2 * time.Second

// askToJoin has the running members add this one, and returns the list of all as a new member needs it.
func (m *Member) askToJoin(ctx context.Context) (initialCluster string, err error) {
	client, err := m.Others.Connect()
	if err != nil {
		return "", err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), changeTimeout)
	defer cancel()
	list, err := client.MemberList(ctx)
	if err != nil {
		return "", err
	}
	own, members := new(peerURL(m.URL)).String(), list.Members
	for _, former := range members {
		if former.ID != m.id && (former.Name == m.Node || slices.Contains(former.PeerURLs, own)) {
			m.Log.Warn("this node has lost its data in etcd, so it joins as a new member")
			if _, err := client.MemberRemove(ctx, former.ID); err != nil {
				return "", err
			}
		}
	}
	if !slices.ContainsFunc(members, func(other *etcdserverpb.Member) bool { return other.ID == m.id }) {
		added, err := client.MemberAddAsLearner(ctx, []string{own})
		if err != nil {
			return "", err
		}
		m.id, members = added.Member.ID, added.Members
	}
	var all []string
	for _, other := range members {
		name := fmt.Sprintf("#%x", other.ID) // etcd matches them by URL, and one that has yet to start has no name
		if other.ID == m.id {
			name = m.Node
		}
		all = append(all, name+"="+other.PeerURLs[0])
	}
	return strings.Join(all, ","), nil
}

// awaitVote returns once the member has a vote, and so have most of the peers. Until then one disk could be the only copy.
func (m *Member) awaitVote(ctx context.Context) error {
	server := m.etcd.Server
	for {
		if await.Closed(server.ReadyNotify()) && server.IsLearner() {
			promoting, cancel := context.WithTimeout(ctx, changeTimeout)
			_, _ = server.PromoteMember(promoting, uint64(server.MemberID())) // the leader refuses until this one has caught up
			cancel()
		}
		voters := slices.DeleteFunc(server.Cluster().Members(), func(other *membership.Member) bool { return other.IsLearner })
		switch {
		case await.Closed(server.StopNotify()):
			return errStopped
		case await.Closed(server.ReadyNotify()) && !server.IsLearner() && len(voters) > len(m.Peers)/2:
			return nil
		case !await.Pause(ctx, retryDelay/4, nil):
			return context.Cause(ctx)
		}
	}
}
