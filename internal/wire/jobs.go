package wire

// RedriveRequest moves a queue's dead letters out again.
type RedriveRequest struct {
	Into string `json:"into,omitzero"` // empty: each to the queue it came from
	Rate int    `json:"rate,omitzero"` // messages a second; zero: unlimited
}

// EraseRequest names the messages to erase: by their ids, or else by their group.
type EraseRequest struct {
	IDs   []string `json:"ids,omitzero"`
	Group string   `json:"group,omitzero"`
}

// ReplayRequest copies messages into a queue.
type ReplayRequest struct {
	Filter
	Into   string `json:"into"`
	Rate   int    `json:"rate,omitzero"` // messages a second; zero: unlimited
	DryRun bool   `json:"dry_run,omitzero"`
}

// ReplayCount answers a dry run.
type ReplayCount struct {
	Messages int64 `json:"messages"`
}

// JobStarted names a job that goes on after the reply.
type JobStarted struct {
	Job string `json:"job"`
}

// Job describes a redrive, a replay or an erasure, and its progress.
type Job struct {
	ID        string `json:"id"`
	Kind      string `json:"kind"`
	Queue     string `json:"queue"`
	Topic     bool   `json:"topic,omitzero"` // Queue is the name of a topic
	Into      string `json:"into,omitzero"`
	State     string `json:"state"`
	Rate      int    `json:"rate"`
	Done      int64  `json:"done"`
	Total     int64  `json:"total"`
	Error     string `json:"error,omitzero"`
	Left      *Left  `json:"left,omitzero"`
	StartedAt Time   `json:"started_at"`
	EndedAt   Time   `json:"ended_at,omitzero"`
}

// Left describes the messages that a redrive or a replay has skipped.
type Left struct {
	Count   int64        `json:"count"`
	Detail  string       `json:"detail"` // the reasons, in a sentence
	Reasons []LeftReason `json:"reasons"`
}

// LeftReason describes the messages that were skipped for one reason.
type LeftReason struct {
	Code  string   `json:"code"`
	Queue string   `json:"queue,omitzero"` // the destination queue, if that is the cause
	Count int64    `json:"count"`
	IDs   []string `json:"ids"` // the ids of the first ten messages
}

// JobList has a tenant's jobs, newest first.
type JobList struct {
	Jobs []Job `json:"jobs"`
}
