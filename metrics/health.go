package metrics

import (
	"slices"

	"github.com/tierq/tierq/internal/health"
)

var (
	ready   = gauge("tierq_ready", "1 if requests can be served, as at /readyz.")
	problem = gauge("tierq_health_problem", "1 while this node finds a problem that /v1/health lists.", "code", "severity", "scope")
)

// collectHealth leaves out what other nodes have found, since each node is scraped.
func (sm *Sampler) collectHealth(out sink) {
	out.put(ready, oneIf(sm.config.Health.Ready() == nil))
	own := sm.config.Health.Own()
	for _, kind := range health.Kinds {
		scope := "node"
		if kind.Wide {
			scope = "server"
		}
		found := slices.ContainsFunc(own, func(f health.Finding) bool { return f.Code == kind.Code })
		out.put(problem, oneIf(found), string(kind.Code), kind.Severity, scope)
	}
}

// Findings reports the queues that had damaged messages at the last survey, and the state of the mover and the scrub.
func (sm *Sampler) Findings() []health.Finding {
	found := append(sm.damage(), sm.config.Tiers.Activity().Findings()...)
	if sm.scrubFigures().DamagedRanges > 0 {
		found = append(found, health.Found(health.ScrubFoundDamage, "", "The scrub has found damage in the warm or the cold tier."))
	}
	return found
}

func (sm *Sampler) damage() (found []health.Finding) {
	sm.mu.Lock()
	s := sm.latest
	sm.mu.Unlock()
	if s == nil || s.server.Counts.Damaged == 0 {
		return nil
	}
	for _, r := range s.rows {
		name := r.Ref.ShortName()
		if r.ForwardsTo != "" {
			name = r.Topic
		}
		if count := r.share().Counts.Damaged; count > 0 {
			f := health.Found(health.Damaged, r.Ref.ID.String(), "Damaged messages of %s/%s, which cannot be read back: %d.", r.Ref.Tenant, name, count)
			f.Tenant, f.Queue = r.Ref.Tenant, name
			found = append(found, f)
		}
	}
	return found
}
