package native

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/goccy/go-json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/wire"
)

// Definitions are applied twice, by the same edits: first to a broker.Draft, which finds the mistakes and the difference, and then
// to the server.

var applyQuery = []string{"dry_run", "prune", "drop_messages"}

// ApplyOptions say how far applying definitions may go.
type ApplyOptions struct {
	DryRun       bool
	Prune        bool // delete what the definitions lack, and give the settings that they leave out their defaults
	DropMessages bool // allow the changes that drop messages
	SkipDrops    bool // keep a retention or a history that the definitions would shorten, and make the other changes
}

func putDefinitions(c *call, request *wire.Definitions) error {
	var options ApplyOptions
	for i, option := range []*bool{&options.DryRun, &options.Prune, &options.DropMessages} {
		var err error
		if c.query.Has(applyQuery[i]) {
			*option, err = strconv.ParseBool(c.query.Get(applyQuery[i]))
		}
		if err != nil {
			return invalid("%s must be true or false", applyQuery[i])
		}
	}
	plan, err := c.Apply(c.Exchange, c.caller, request, options)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, &plan)
}

// Apply makes the caller's tenant as the definitions say. It changes nothing unless all of them pass. An error about them has a
// line for each mistake, which starts with a JSON pointer.
func (s *Server) Apply(x *exchange.Exchange, caller exchange.Caller, given *wire.Definitions, options ApplyOptions) (wire.Plan, error) {
	if options.Prune && given.Queues == nil && given.Topics == nil {
		return wire.Plan{}, invalid(`the definitions are empty, so pruning would delete everything: write "queues: {}" if you mean that`)
	}
	c := &call{Exchange: x, Server: s, Broker: x.Reachable(s.Broker), caller: caller, codec: wire.JSON{}}
	p := newPlanner(c, options)
	if err := p.plan(given); err != nil {
		return wire.Plan{}, err
	}
	plan := wire.Plan{Changes: p.changes, Skipped: p.skipped, Applied: !options.DryRun}
	text, err := c.codec.Append(nil, plan.Changes)
	plan.ETag = fmt.Sprintf(`"%.12x"`, sha256.Sum256(text))
	if match := x.Request.Header.Values("If-Match"); match != nil && !listsTag(match, plan.ETag) {
		return wire.Plan{}, fault.New(exchange.PreconditionFailed, "the changes are no longer those of the dry run, so none was made: look at them again")
	}
	if err != nil || options.DryRun {
		return plan, err
	}
	return plan, p.execute()
}

// execute makes the planned changes. Those of one stage need nothing of each other, so they run together and share commits.
func (p *planner) execute() error {
	const atOnce = 32
	for _, stage := range p.stages {
		group, failed := errgroup.WithContext(p.Context())
		group.SetLimit(atOnce)
		for _, s := range stage {
			group.Go(func() error {
				if err := cmp.Or(failed.Err(), p.Context().Err()); err != nil {
					return err
				}
				return stoppedPartWay(s.at(), p.run(p.Context(), s))
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// stoppedPartWay explains the failure of a step, if there is one. It keeps the code, since that says whether to try again.
func stoppedPartWay(at jsontext.Pointer, err error) error {
	cause, ok := errors.AsType[*fault.Error](err)
	if !ok {
		return err
	}
	stopped := *cause
	stopped.Detail = fmt.Sprintf("%s: %s\nthat stopped the changes part-way: apply the definitions again for the rest", at, cause.Detail)
	return &stopped
}

func (p *planner) run(ctx context.Context, s step) error {
	if s.doomed != nil {
		p.Audit(p.caller, "delete "+s.doomed.Ref().Kind().String(), s.auditTarget())
		if err := s.doomed.Delete(ctx); fault.CodeOf(err) != fault.NoQueue {
			return err
		}
		return nil
	}
	q, created, err := p.Put(p.caller, func() (broker.Handle, bool, error) {
		return s.put(ctx, p.Broker, p.caller.Tenant, p.guarded(s, p.Broker))
	})
	switch {
	case err != nil:
	case !created:
		p.Audit(p.caller, "configure "+q.Ref().Kind().String(), s.auditTarget())
	case s.topic != "":
		p.Audit(p.caller, "subscribe queue", s.name+" to "+s.topic)
	}
	return err
}
