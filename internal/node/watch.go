package node

import (
	"context"
	"sync"

	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/watch"
)

func (n *Node) startWatch(c Config, tiers *mover.Mover, meters *watch.Meters) {
	n.Watch = watch.New(watch.Config{
		Broker: n.Broker, Mover: tiers, Disk: n.Disk, Scrub: n.Scrub, Meters: meters, Tenants: n.tenantNames,
		LastBackup: n.Backups.Last, Version: c.Version, Memory: c.Memory, MetricQueues: c.MetricQueues,
	})
	n.runUntilClosed(n.Watch.Run)
}

func (n *Node) tenantNames() (names []string) {
	for _, t := range n.Access.Tenants() {
		names = append(names, t.Name)
	}
	return names
}

// runUntilClosed starts work, which Close ends and waits for.
func (n *Node) runUntilClosed(work func(context.Context)) {
	ctx, stop := context.WithCancel(context.Background())
	var working sync.WaitGroup
	working.Go(func() { work(ctx) })
	n.closers = append(n.closers, func() error {
		stop()
		working.Wait()
		return nil
	})
}
