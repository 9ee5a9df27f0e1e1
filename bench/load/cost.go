package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tierq/tierq/bench/process"
)

// cost is an amount of processor time.
type cost struct {
	server    process.CPUTime
	generator time.Duration // used by this process
}

// costOf returns the processor time that is used while work runs.
func (r *run) costOf(work func() error) (cost, error) {
	before, beforeErr := r.spent()
	err := work()
	after, afterErr := r.spent()
	used := cost{after.server.Since(before.server), after.generator - before.generator}
	return used, errors.Join(err, beforeErr, afterErr)
}

func (r *run) spent() (cost, error) {
	server, serverErr := r.server.CPU()
	generator, generatorErr := process.OwnCPU()
	return cost{server: server, generator: generator}, errors.Join(serverErr, generatorErr)
}

// profiled runs one phase of traffic and measures its cost. It also saves the phase's profiles, if the run asks for them.
func (r *run) profiled(ctx context.Context, phase string, work func() (traffic, error)) (t traffic, used cost) {
	p := &profiler{run: r}
	measure := func() (err error) {
		used, err = r.costOf(func() (err error) {
			t, err = work()
			return err
		})
		return err
	}
	r.do(phase, func() error {
		return p.withGenerator(phase, func() error { return p.during(ctx, phase, measure) })
	})
	return t, used
}

// addRateAndCost records a phase's rate under the given name, and then its cost.
func (r *run) addRateAndCost(ctx context.Context, phase, name string, work func() (traffic, error)) {
	t, used := r.profiled(ctx, phase, work)
	r.note(name, t.rate())
	r.noteCost(phase+": ", used, t.messages)
}

func (f *figures) noteCost(prefix string, c cost, messages int) {
	f.note(prefix+"server CPU µs/message", microsEach(c.server.Total, messages))
	f.note(prefix+"of it in child processes", microsEach(c.server.Children, messages))
	f.note(prefix+"generator CPU µs/message", microsEach(c.generator, messages))
	if len(c.server.Nodes) > 1 { // the busiest comes first, since the leader differs from run to run
		for i, used := range slices.SortedFunc(slices.Values(c.server.Nodes), func(a, b time.Duration) int { return cmp.Compare(b, a) }) {
			f.note(fmt.Sprintf("%snode %d CPU µs/message", prefix, i+1), microsEach(used, messages))
		}
	}
}

func microsEach(d time.Duration, messages int) float64 {
	return d.Seconds() * 1e6 / float64(max(1, messages))
}

// withPeakMemory adds the server's highest memory use to a workload's figures.
func withPeakMemory(measure func(context.Context, *run)) func(context.Context, *run) {
	return func(ctx context.Context, r *run) {
		peak, err := r.server.PeakMemory(func() { measure(ctx, r) })
		r.note(PeakMemory, float64(peak)/(1<<20))
		r.err = errors.Join(r.err, err)
	}
}
