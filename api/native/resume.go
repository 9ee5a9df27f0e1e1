package native

import (
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/queue"
)

// resumeAll resumes every paused queue that the caller may administer. The operator's call covers all tenants, unless it names one.
func resumeAll(c *call, _ *wire.Empty) error {
	tenants := []string{c.caller.Tenant}
	if c.caller.Operator && c.Request.Header.Get(wire.TenantHeader) == "" && c.Auth != nil {
		tenants = convert(c.Auth.Tenants(), func(t auth.Tenant) string { return t.Name })
	}
	var resumed atomic.Int64
	var err error
	for i := 0; i < len(tenants) && err == nil; i++ {
		err = c.resumeQueues(tenants[i], &resumed)
	}
	c.Audit(c.caller, "resume all queues", fmt.Sprint(resumed.Load(), " resumed"))
	if err != nil && resumed.Load() > 0 {
		return fault.Transient(fault.UnknownOutcome, fmt.Sprintf("only %d queues are known to be resumed, so repeat the call", resumed.Load()), err)
	}
	return c.replyOK(wire.ResumeReply{Resumed: resumed.Load()}, err)
}

// resumeQueues changes several queues at once, so that they share commits.
func (c *call) resumeQueues(tenant string, resumed *atomic.Int64) error {
	const atOnce = 32
	group, ctx := errgroup.WithContext(c.Context())
	group.SetLimit(atOnce)
	for after, more := "", true; more && ctx.Err() == nil; {
		page := c.Broker.Queues(tenant, c.caller.Prefix, after, wire.MaxItems)
		more = len(page) == wire.MaxItems
		for _, q := range page {
			if after = q.Ref().ShortName(); !q.Settings().Paused {
				continue
			}
			group.Go(func() error {
				err := q.Configure(ctx, func(s *queue.Settings) error {
					s.Paused = false
					return nil
				})
				if fault.CodeOf(err) == fault.NoQueue {
					return nil
				} else if err == nil {
					resumed.Add(1)
				}
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return c.Context().Err()
}
