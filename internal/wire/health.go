package wire

// HealthPath is where a server gives its Health.
const HealthPath = "/v1/health"

// The statuses of a server, and the severities of its problems.
const (
	StatusOK       = "ok"
	StatusDegraded = "degraded" // it has problems, but some calls are served
	StatusDown     = "down"     // calls on queues are refused

	SeverityCritical = "critical" // calls fail, or messages are at risk
	SeverityWarning  = "warning"  // that will follow unless somebody acts
)

// Health is the server's account of itself.
type Health struct {
	Status   string          `json:"status"`
	Problems []HealthProblem `json:"problems"` // the gravest first, and each code at most once
}

// HealthProblem is one thing that is wrong, and what to do about it.
type HealthProblem struct {
	Code     string `json:"code"`
	Severity string `json:"severity"`
	Cause    string `json:"cause"`
	Action   string `json:"action"`
	Since    Time   `json:"since"` // when the server first noticed it
}
