package directory

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tierq/tierq/internal/await"
)

// LeaseTime is the time to live of a node's etcd lease, and so the longest that a silent node keeps its shards.
const LeaseTime = 5 * time.Second

const renewInterval = LeaseTime / 10

var errNameInUse = errors.New("another live node has that name: give each its own cluster-node")

// Session is a node's membership. If its lease ends, it joins again under a new one.
//
// Invariant: while it is Held, etcd still has its lease, and this node has acted
// on every change that was made more than LeaseTime ago.
type Session struct {
	d       *Directory
	refresh func() error

	self      atomic.Pointer[Member]
	heldUntil atomic.Pointer[time.Time]
	joining   sync.Mutex // held while the member's record is written
	stop      context.CancelFunc
	renewer   sync.WaitGroup
}

// NewSession returns a session that has yet to Join. refresh is called at each renewal, to act on the current view. If it fails,
// the renewal does not count.
func (d *Directory) NewSession(self Member, refresh func() error) *Session {
	s := &Session{d: d, refresh: refresh, stop: func() {}}
	self.Format, self.MasterKeys = Format, strings.Join(d.keys.MasterIDs(), " ")
	s.self.Store(&self)
	s.heldUntil.Store(new(time.Time))
	return s
}

// Join makes the node a member. If another process has had the node's name, Join may have to wait for that one's lease to end.
func (s *Session) Join(ctx context.Context) error {
	for start := time.Now(); !s.Held(); {
		err := s.renew(ctx)
		if err != nil && (errors.Is(err, errNameInUse) && time.Since(start) > 2*LeaseTime || !await.Pause(ctx, renewInterval/2, nil)) {
			return fmt.Errorf("join the cluster as %q: %w", s.Self().Name, err)
		}
	}
	renewing, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.renewer.Go(func() { s.keepRenewing(renewing) })
	return nil
}

// Self is this node. Its Lease changes if the session has had to join again.
func (s *Session) Self() Member { return *s.self.Load() }

// Held reports whether the node may serve.
func (s *Session) Held() bool {
	return time.Now().Before(*s.heldUntil.Load())
}

func (s *Session) keepRenewing(ctx context.Context) {
	for next, held := renewInterval, true; await.Pause(ctx, next, nil); {
		err := s.renew(ctx)
		if next = renewInterval; err != nil {
			next = retryDelay
		}
		switch now := s.Held(); {
		case held && !now && ctx.Err() == nil:
			s.d.log.Error("out of touch with etcd: refusing calls until that changes", "error", err)
		case now && !held:
			s.d.log.Info("in touch with etcd again")
		}
		held = s.Held()
	}
}

func (s *Session) renew(ctx context.Context) error {
	start, ended := time.Now(), s.Self().Lease == 0
	if !ended {
		err := s.d.attempt(ctx, attemptTimeout, func(ctx context.Context) error {
			_, err := s.d.client.KeepAliveOnce(ctx, clientv3.LeaseID(s.Self().Lease))
			if ended = errors.Is(err, rpctypes.ErrLeaseNotFound); err != nil && !ended {
				return err
			}
			return s.d.syncOnce(ctx)
		})
		if err != nil {
			return err
		}
	}
	if self := s.Self(); ended || s.d.Member(self.Name).Lease != self.Lease {
		s.heldUntil.Store(new(time.Time))
		if err := s.register(ctx); err != nil {
			return err
		}
	}
	if err := s.refresh(); err != nil {
		return err
	}
	s.heldUntil.Store(new(start.Add(LeaseTime)))
	return nil
}

// register joins under a new lease. The shards that were granted under an earlier lease are no longer this node's.
func (s *Session) register(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, LeaseTime)
	defer cancel()
	s.joining.Lock()
	defer s.joining.Unlock()
	self := s.Self()
	_, err := s.d.Update(ctx, func(c *Change) error {
		if err := s.endFormerLease(ctx, self); err != nil {
			return err
		}
		lease, err := s.d.client.Grant(ctx, int64(LeaseTime/time.Second))
		if err != nil {
			return err
		}
		self.Lease = int64(lease.ID)
		s.self.Store(new(self))
		c.putMember(self)
		return nil
	})
	return err
}

// endFormerLease frees the node's name, if the lease that has it is a suspect's or belongs to an earlier run on this data folder.
func (s *Session) endFormerLease(ctx context.Context, self Member) error {
	former := read(s.d.View, func() Member { return s.d.members[self.Name] })
	isOwn := self.Folder != "" && former.Folder == self.Folder
	switch {
	case former.Lease == 0:
		return nil
	case former.URL != self.URL || !isOwn && s.d.Member(self.Name).Lease != 0:
		return errNameInUse
	}
	if _, err := s.d.client.Revoke(ctx, clientv3.LeaseID(former.Lease)); err != nil && !errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return err
	}
	return nil
}

// Leave tells the cluster to give this node no more shards.
func (s *Session) Leave(ctx context.Context) error {
	s.joining.Lock()
	defer s.joining.Unlock()
	self := s.Self()
	self.Leaving = true
	s.self.Store(&self)
	_, err := s.d.Update(ctx, func(c *Change) error {
		if s.d.Member(self.Name).Lease == self.Lease {
			c.putMember(self)
		}
		return nil
	})
	return err
}

// Close ends the lease, which frees any shard that the node still has.
func (s *Session) Close() {
	s.stop()
	s.renewer.Wait()
	s.heldUntil.Store(new(time.Time))
	if lease := s.Self().Lease; lease != 0 {
		_ = s.d.attempt(context.Background(), attemptTimeout, func(ctx context.Context) error { // if this fails, the lease expires
			_, err := s.d.client.Revoke(ctx, clientv3.LeaseID(lease))
			return err
		})
	}
}
