package cluster_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
)

func (e *erasing) recordsInEtcd() string {
	etcd, err := clientv3.NewFromURLs(e.engines.Etcd.Endpoints())
	require.NoError(e.t, err)
	defer etcd.Close()
	reply, err := etcd.Get(e.t.Context(), "/tierq/"+e.config.Etcd.Cluster+"/", clientv3.WithPrefix())
	require.NoError(e.t, err)
	return fmt.Sprint(reply.Kvs)
}

func testEncryption(t *testing.T, engines *shared) {
	e, ctx := newErasing(t, engines, ""), t.Context()
	e.plantEverywhere()
	e.requireFound()
	pausedGroup := rand.Text()
	e.queue("plain", native.Fields{"paused_groups": []string{pausedGroup}})
	require.Contains(t, e.recordsInEtcd(), pausedGroup)

	e.queue("q", native.Fields{"encrypted": true})
	e.queue("dead", native.Fields{"encrypted": true})
	e.plant("meanwhile", 4)
	var list struct{ Jobs []struct{ ID string } }
	require.NoError(t, e.client().Call(ctx, http.MethodGet, "/v1/jobs", nil, &list))
	require.NotEmpty(t, list.Jobs)
	for _, job := range list.Jobs {
		e.requireDone(e.client(), job.ID)
	}
	require.Empty(t, e.traces(e.stores()))
	daemontest.Await(t, "etcd's records to be sealed", func() bool { return !strings.Contains(e.recordsInEtcd(), pausedGroup) })

	var status wire.Encryption
	rotate := func() error {
		return e.at(0, clustertest.Token).Call(ctx, http.MethodPost, "/v1/encryption/rotations", nil, &status)
	}
	master := seal.NewKey()
	for i, n := range e.nodes {
		if i == 2 {
			require.ErrorContains(t, rotate(), clustertest.NodeName(2)+" lacks it")
		}
		n.Config.MasterKeys = master
		n.Restart()
	}
	require.NoError(t, rotate())
	require.Equal(t, wire.Encryption{DataKeys: 2, MasterKey: "supplied"}, status)
	require.NotContains(t, e.recordsInEtcd(), "AGE-SECRET-KEY")
	daemontest.Await(t, "the bucket to have only the new keyring", func() bool {
		copies := engines.Bucket.Keys(t, e.config.Etcd.Cluster+"/"+e.config.Etcd.Cluster+"/keyrings/")
		return len(copies) == 1 && strings.HasSuffix(copies[0], "KEYRING-000002")
	})
	require.ErrorIs(t, e.refusal(func(*server.Config) {}), seal.ErrKey)

	e.plant("later", 4)
	require.Len(t, e.drain(e.q), 24+8+8)
	require.Len(t, e.drain(e.dead), 24)
	require.Empty(t, e.traces(e.stores()))
}
