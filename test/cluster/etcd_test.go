//go:build faults

package cluster

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/tierq/tierq/test/daemontest"
)

// onEtcd makes calls on a peer's member of etcd.
func (r *rig) onEtcd(peer int, calls func(context.Context, *clientv3.Client) error) error {
	socket := filepath.Join(r.Nodes[peer].DataDir, "etcd", "etcd.sock")
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{"unix:" + socket}, Logger: zap.NewNop()})
	require.NoError(r.t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(r.t.Context(), 2*time.Second)
	defer cancel()
	return calls(ctx, client)
}

// awaitEtcd repeats calls on one peer after another until they succeed, and returns that peer.
func (r *rig) awaitEtcd(what string, calls func(context.Context, *clientv3.Client) error) (peer int) {
	r.t.Helper()
	daemontest.Await(r.t, what, func() bool {
		r.supervise()
		peer = (peer + 1) % len(r.Peers)
		return r.onEtcd(peer, calls) == nil
	})
	return peer
}

func (r *rig) etcdLeader() int {
	return r.awaitEtcd("etcd to have a leader", func(ctx context.Context, c *clientv3.Client) error {
		s, err := c.Status(ctx, c.Endpoints()[0])
		if err == nil && s.Leader != s.Header.MemberId {
			return rpctypes.ErrNotLeader
		}
		return err
	})
}

// makeLeader has a peer's member lead etcd.
func (r *rig) makeLeader(peer int) {
	var id uint64
	daemontest.Await(r.t, "the member to answer", func() bool {
		return r.onEtcd(peer, func(ctx context.Context, c *clientv3.Client) error {
			s, err := c.Status(ctx, c.Endpoints()[0])
			if err == nil {
				id = s.Header.MemberId
			}
			return err
		}) == nil
	})
	r.awaitEtcd("etcd's leader to hand over", func(ctx context.Context, c *clientv3.Client) error {
		_, err := c.MoveLeader(ctx, id)
		return err
	})
}

// fillEtcd writes until etcd raises its alarm. Healing only deletes the keys, which frees nothing until the nodes compact etcd.
func (r *rig) fillEtcd(int) (heal func()) {
	const prefix = "/filler/"
	filler, written := strings.Repeat("x", 1<<20), 0
	r.awaitEtcd("etcd to be full", func(ctx context.Context, c *clientv3.Client) (err error) {
		for ; err == nil; written++ {
			_, err = c.Put(ctx, fmt.Sprint(prefix, written), filler)
		}
		if errors.Is(err, rpctypes.ErrNoSpace) {
			return nil
		}
		return err
	})
	return func() {
		r.awaitEtcd("etcd to delete the filler", func(ctx context.Context, c *clientv3.Client) error {
			_, err := c.Delete(ctx, prefix, clientv3.WithPrefix())
			return err
		})
		r.awaitEtcd("the nodes to make room in etcd", func(ctx context.Context, c *clientv3.Client) error {
			_, err := c.Put(ctx, prefix, filler)
			return err
		})
	}
}
