package health

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tierq/tierq/internal/wire"
)

// maxCauses is how many findings a problem spells out, and maxCauseRunes how much of each.
const maxCauses, maxCauseRunes = 3, 500

// Viewer is the caller. Unless it is the operator, it learns only how the problems affect its own queues.
type Viewer struct {
	Tenant, Prefix string
	Operator       bool
}

// Account reports the server's health. All the findings of one code make one problem.
func (m *Monitor) Account(v Viewer) wire.Health {
	all, account := m.findings(), wire.Health{Status: wire.StatusOK, Problems: []wire.HealthProblem{}}
	for _, kind := range Kinds {
		found := slices.DeleteFunc(slices.Clone(all), func(f Finding) bool { return f.Code != kind.Code || !v.sees(kind, f) })
		if len(found) == 0 {
			continue
		}
		problem := v.problemOf(kind, found)
		if !slices.ContainsFunc(account.Problems, func(p wire.HealthProblem) bool { return p.Code == problem.Code }) {
			account.Problems = append(account.Problems, problem)
		}
		if slices.ContainsFunc(found, Finding.isOutage) {
			account.Status = wire.StatusDown
		} else if account.Status == wire.StatusOK {
			account.Status = wire.StatusDegraded
		}
	}
	return account
}

func (f Finding) isOutage() bool {
	return f.Node == "" && f.Outage || f.unready() && kindOf(f.Code).Severity == wire.SeverityCritical
}

func (v Viewer) sees(kind Kind, f Finding) bool {
	switch {
	case v.Operator:
		return true
	case kind.effect.code == "" || f.Node != "" && kind.unready: // a load balancer keeps tenants away from that node
		return false
	case kind.effect.cause == "":
		return f.Tenant == v.Tenant && strings.HasPrefix(f.Queue, v.Prefix)
	}
	return true
}

func (v Viewer) problemOf(kind Kind, found []Finding) wire.HealthProblem {
	p := wire.HealthProblem{Code: string(kind.Code), Severity: kind.Severity, Cause: causeOf(found), Action: kind.action, Since: found[0].Since}
	for _, f := range found {
		p.Since = min(p.Since, f.Since)
	}
	if !v.Operator {
		if p.Code, p.Action = string(kind.effect.code), tenantAction; kind.effect.cause != "" {
			p.Cause = kind.effect.cause
		}
	}
	return p
}

// causeOf starts with this node's own findings, so that none seems to belong to another node's report.
func causeOf(found []Finding) string {
	slices.SortStableFunc(found, func(a, b Finding) int { return strings.Compare(a.Node, b.Node) })
	var causes []string
	for i, f := range found[:min(len(found), maxCauses)] {
		cause := fmt.Sprintf("%.*s", maxCauseRunes, strings.Join(strings.Fields(f.Cause), " "))
		if f.Node != "" && i > 0 && f.Cause == found[i-1].Cause {
			cause = "Node " + f.Node + " reports the same."
		} else if f.Node != "" {
			cause = "Node " + f.Node + " reports: " + cause
		}
		causes = append(causes, cause)
	}
	if more := len(found) - len(causes); more > 0 {
		causes = append(causes, fmt.Sprintf("And %d more.", more))
	}
	return strings.Join(causes, " ")
}
