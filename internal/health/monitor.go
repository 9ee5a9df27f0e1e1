// Package health keeps the one account of what is wrong with a server. Each part of the server reports its own findings, and
// /readyz, /v1/health and the metrics all read them here.
//
// Invariant: reading the account waits for no store and no other node, so it is there when they hang.
package health

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/wire"
)

// Finding is one thing that a check found wrong. Nodes send findings to each other, so its fields keep their names.
type Finding struct {
	Code    Code
	Subject string    // tells it from other findings of its check and Code
	Cause   string    // a sentence, for the operator
	Since   wire.Time // the Monitor fills it in
	Node    string    // set if another node found it
	Outage  bool      // no queue is served, although another node would do no better

	// If Tenant is set, the only keys that learn of the finding are those of that tenant which may see Queue.
	Tenant, Queue string

	first time.Time // by the monotonic clock: the start of the first check that found it
}

// Found returns a finding whose cause is formatted as by fmt.Sprintf.
func Found(code Code, subject, format string, args ...any) Finding {
	return Finding{Code: code, Subject: subject, Cause: fmt.Sprintf(format, args...)}
}

// Probe is a check that may wait, and so runs in the background.
type Probe struct {
	Find    func(context.Context) []Finding
	Every   time.Duration // the pause between runs
	Timeout time.Duration // of one run; zero if Find bounds itself
	Grace   time.Duration // how long a finding must have lasted to count
}

// Ping returns a Probe's Find that reports a failure of call. what is the start of the cause.
func Ping(code Code, subject, what string, call func(context.Context) error) func(context.Context) []Finding {
	return func(ctx context.Context) []Finding {
		switch err := call(ctx); {
		case err == nil:
			return nil
		case ctx.Err() != nil || errors.Is(err, os.ErrDeadlineExceeded):
			return []Finding{Found(code, subject, "%s: no reply came in time.", what)}
		default:
			return []Finding{Found(code, subject, "%s: %v.", what, err)}
		}
	}
}

// Monitor runs the checks and keeps their findings. It is safe for concurrent use.
type Monitor struct {
	now func() time.Time

	mu      sync.Mutex // guards the rest, and the findings of every source
	sources []*source
}

// A source is one check and its latest findings.
type source struct {
	instant func() []Finding // nil for a probe
	probe   Probe
	found   []Finding
	counted []Finding // those of found that have outlasted the grace
}

// New returns a Monitor without checks. It dates findings by now.
func New(now func() time.Time) *Monitor { return &Monitor{now: now} }

// Watch adds a check that is run at every reading of the account. It must be quick, and never wait.
func (m *Monitor) Watch(check func() []Finding) { m.add(&source{instant: check}) }

// Probe adds a check for Run to repeat. Call it before Run.
func (m *Monitor) Probe(p Probe) { m.add(&source{probe: p}) }

func (m *Monitor) add(s *source) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sources = append(m.sources, s)
}

// Run repeats the checks until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	var probing sync.WaitGroup
	defer probing.Wait()
	m.mu.Lock()
	for _, s := range m.sources {
		if s.instant == nil {
			probing.Go(func() { m.repeat(ctx, s) })
		}
	}
	m.mu.Unlock()
	for await.Pause(ctx, time.Second, nil) {
		m.findings() // so that a problem is dated even while nobody asks
	}
}

func (m *Monitor) repeat(ctx context.Context, s *source) {
	for alive := true; alive; alive = await.Pause(ctx, s.probe.Every, nil) {
		began := time.Now()
		found := s.probe.run(ctx)
		if ctx.Err() != nil { // being interrupted is no finding
			return
		}
		m.mu.Lock()
		s.record(found, began, m.now())
		m.mu.Unlock()
	}
}

func (p Probe) run(ctx context.Context) []Finding {
	if p.Timeout == 0 {
		return p.Find(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	return p.Find(ctx)
}

// record takes the result of a run. A finding that the last run also had keeps its date.
func (s *source) record(found []Finding, began, now time.Time) {
	type key struct {
		code          Code
		subject, node string
	}
	earlier := map[key]Finding{}
	for _, f := range s.found {
		earlier[key{f.Code, f.Subject, f.Node}] = f
	}
	s.found, s.counted = found, nil
	for i := range found {
		f := &found[i]
		if was, known := earlier[key{f.Code, f.Subject, f.Node}]; known {
			f.Since, f.first = was.Since, was.first
		} else if f.first = began; f.Since == 0 {
			f.Since = wire.Time(now.Add(-time.Since(began).Truncate(time.Second)).UnixMilli())
		}
		if time.Since(f.first) >= s.probe.Grace {
			s.counted = append(s.counted, *f)
		}
	}
}

func (m *Monitor) findings() (all []Finding) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range m.sources {
		if s.instant != nil {
			found := s.instant()
			s.record(found, time.Now(), m.now())
		}
		all = append(all, s.counted...)
	}
	return all
}

// Own lists what this node has found itself.
func (m *Monitor) Own() []Finding {
	return slices.DeleteFunc(m.findings(), func(f Finding) bool { return f.Node != "" })
}

// Local is Own without the findings that every node of a cluster makes.
func (m *Monitor) Local() []Finding {
	return slices.DeleteFunc(m.Own(), func(f Finding) bool { return kindOf(f.Code).Wide })
}

// Ready says why clients should go to another node, or returns nil.
func (m *Monitor) Ready() error {
	for _, f := range m.findings() {
		if f.unready() {
			return errors.New(f.Cause)
		}
	}
	return nil
}

func (f Finding) unready() bool { return f.Node == "" && kindOf(f.Code).unready }

// kindOf returns the zero Kind for a code that only a newer node knows.
func kindOf(code Code) Kind {
	if i := slices.IndexFunc(Kinds, func(k Kind) bool { return k.Code == code }); i >= 0 {
		return Kinds[i]
	}
	return Kind{}
}
