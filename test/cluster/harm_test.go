//go:build faults

package cluster

import (
	"os"
	"path/filepath"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/daemontest"
)

// A harm strikes a node, and returns what ends it. Neither waits for the cluster, so that harms can overlap.
type harm func(r *rig, victim int) (heal func())

func (r *rig) kill(victim int) (heal func()) {
	r.killed[victim] = true
	r.Nodes[victim].Kill()
	r.shun(victim)
	return func() {
		r.Nodes[victim].Respawn()
		delete(r.killed, victim)
	}
}

func (r *rig) wipe(victim int) (heal func()) {
	redis := r.Nodes[victim].Redis()
	restart := r.kill(victim)
	return func() {
		redis.Wait()
		require.NoError(r.t, os.RemoveAll(r.Nodes[victim].DataDir))
		restart()
	}
}

// unplug cuts the power of nodes at one moment, so that each loses what it had not synced.
func (r *rig) unplug(victims ...int) (heal func()) {
	var servers []daemontest.Child
	for _, i := range victims {
		servers = append(servers, r.Nodes[i].Redis())
	}
	for n, i := range victims {
		r.Nodes[i].Signal(syscall.SIGSTOP)
		servers[n].Signal(syscall.SIGSTOP)
	}
	for n, i := range victims {
		r.disks[i].Cut()
		servers[n].Signal(syscall.SIGKILL)
		r.Nodes[i].Kill()
		r.killed[i] = true
	}
	return func() {
		for _, i := range victims {
			r.disks[i].Remount()
			r.Nodes[i].Respawn()
			delete(r.killed, i)
		}
	}
}

func (r *rig) unplugOne(victim int) (heal func()) { return r.unplug(victim) }

// pause later wakes a node with calls half done, and more in its sockets.
func (r *rig) pause(victim int) (heal func()) {
	r.Nodes[victim].Signal(syscall.SIGSTOP)
	r.linger(pace / 2) // any longer, and every client would be waiting for it
	r.shun(victim)
	return func() { r.Nodes[victim].Signal(syscall.SIGCONT) }
}

func (r *rig) isolateNode(victim int) (heal func()) {
	r.isolate(r.hosts[victim])
	return r.mend
}

// cutFromNodes leaves a node within reach of clients and the bucket.
func (r *rig) cutFromNodes(victim int) (heal func()) {
	r.part(r.hosts[victim], r.hosts...)
	return r.mend
}

func (r *rig) cutOneLink(victim int) (heal func()) {
	r.part(r.hosts[victim], r.hosts[r.anyBut(victim)])
	return r.mend
}

func (r *rig) loseBucket(int) (heal func()) {
	r.isolate(r.bucketHost)
	return r.mend
}

func (r *rig) killRedis(victim int) (heal func()) {
	r.Nodes[victim].Redis().Kill()
	return func() {} // its node starts it again
}

func (r *rig) frozenRedis(victim int) daemontest.Child {
	redis := r.Nodes[victim].Redis()
	redis.Signal(syscall.SIGSTOP)
	return redis
}

func (r *rig) freezeRedis(victim int) (heal func()) {
	redis := r.frozenRedis(victim)
	return func() { redis.Signal(syscall.SIGCONT) }
}

func (r *rig) redisFiles(node int) string {
	return filepath.Join(r.Nodes[node].DataDir, "hot", "appendonlydir")
}

// emptyRedis has a Redis restart at once, without its data, under a node that stays up.
func (r *rig) emptyRedis(victim int) (heal func()) {
	redis := r.frozenRedis(victim)
	require.NoError(r.t, os.RemoveAll(r.redisFiles(victim)))
	redis.Kill()
	return func() {}
}
