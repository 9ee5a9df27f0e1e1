package cluster

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cluster/link"
	"github.com/tierq/tierq/internal/await"
)

// A lease cannot end a dead node's hold on its shards soon enough, least of all when etcd elects a leader, which renews every
// lease. So each node listens to the pulse of each other. Once most of them no longer hear one, it is recorded as a suspect, and its
// shards move. A wrong suspicion costs only a failover, since Redis fences a former owner.
const (
	beatInterval = 100 * time.Millisecond
	// missedBeats counts this node's own beats rather than time, so that a node which was paused itself suspects nobody.
	missedBeats = 25
)

// A beat is one line of a node's pulse.
type beat struct {
	Lease   int64   `json:"lease"`
	Unheard []int64 `json:"unheard,omitempty"` // the leases of the members that it does not hear
}

// pulses is what this node hears of the other members.
type pulses struct {
	mu     sync.Mutex
	others map[int64]*pulse // by lease
}

type pulse struct {
	missed int
	last   beat
	stop   context.CancelFunc
}

func (p *pulses) edit(lease int64, edit func(*pulse)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if other := p.others[lease]; other != nil {
		edit(other)
	}
}

func (p *pulses) unheard() (leases []int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for lease, other := range p.others {
		if other.missed >= missedBeats {
			leases = append(leases, lease)
		}
	}
	return leases
}

// isAgreed reports whether most members, this one among them, do not hear one.
func (p *pulses) isAgreed(lease int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	votes := 1
	for _, other := range p.others {
		if other.missed < missedBeats && slices.Contains(other.last.Unheard, lease) {
			votes++
		}
	}
	return votes > (len(p.others)+1)/2
}

func (c *Cluster) sendPulse(ctx context.Context, conn net.Conn) {
	for out := json.NewEncoder(conn); out.Encode(beat{c.session.Self().Lease, c.pulses.unheard()}) == nil; {
		if !await.Pause(ctx, beatInterval, nil) {
			return
		}
	}
}

// watchPulses counts the beats that each member has missed, and reports the suspects.
func (c *Cluster) watchPulses() {
	var reporting sync.Mutex
	for await.Pause(c.running, beatInterval, nil) {
		members := slices.DeleteFunc(c.dir.Members(), func(m directory.Member) bool { return m.Name == c.config.Node })
		c.countBeat(members)
		unheard := c.pulses.unheard()
		members = slices.DeleteFunc(members, func(m directory.Member) bool {
			return !slices.Contains(unheard, m.Lease) || !c.pulses.isAgreed(m.Lease)
		})
		if len(members) > 0 && reporting.TryLock() {
			c.workers.Go(func() {
				defer reporting.Unlock()
				c.suspect(members)
			})
		}
	}
}

func (c *Cluster) countBeat(members []directory.Member) {
	c.pulses.mu.Lock()
	defer c.pulses.mu.Unlock()
	for lease, other := range c.pulses.others {
		if other.missed++; !slices.ContainsFunc(members, func(m directory.Member) bool { return m.Lease == lease }) {
			other.stop()
			delete(c.pulses.others, lease)
		}
	}
	for _, m := range members {
		if c.pulses.others[m.Lease] == nil {
			ctx, stop := context.WithCancel(c.running)
			c.pulses.others[m.Lease] = &pulse{stop: stop}
			c.workers.Go(func() { c.listenTo(ctx, m) })
		}
	}
}

// listenTo follows a member's pulse. A port that refuses, or a pulse under another lease, shows at once that its process has ended.
func (c *Cluster) listenTo(ctx context.Context, m directory.Member) {
	hear := func(b beat) {
		c.pulses.edit(m.Lease, func(p *pulse) {
			if p.last, p.missed = b, 0; b.Lease != m.Lease {
				p.missed = missedBeats
			}
		})
	}
	for alive := true; alive; alive = await.Pause(ctx, beatInterval/2, nil) {
		conn, err := c.link.Dial(ctx, link.Address(m.URL), link.Pulse)
		if errors.Is(err, syscall.ECONNREFUSED) {
			hear(beat{})
		} else if err == nil {
			readBeats(ctx, conn, hear)
		}
	}
}

func readBeats(ctx context.Context, conn net.Conn, hear func(beat)) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for lines := bufio.NewScanner(conn); conn.SetReadDeadline(time.Now().Add(missedBeats*beatInterval)) == nil && lines.Scan(); {
		var b beat
		if json.Unmarshal(lines.Bytes(), &b) == nil {
			hear(b)
		}
	}
}

func (c *Cluster) suspect(members []directory.Member) {
	var named []string
	_, err := c.update(c.running, func(change *directory.Change) error {
		named = nil
		for _, m := range members {
			if c.dir.Member(m.Name).Lease == m.Lease && c.pulses.isAgreed(m.Lease) {
				named = append(named, m.Name+" at "+m.URL)
				change.Suspect(m)
			}
		}
		return nil
	})
	if err == nil && len(named) > 0 {
		c.log.Warn("most nodes cannot hear a node, so its shards move", "nodes", named)
	}
}
