package wire

// RedriveRequest moves a queue's dead letters out again.
type RedriveRequest struct {
	Filter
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

// DeletionRequest deletes the messages that it selects.
type DeletionRequest struct {
	Filter
	Rate int `json:"rate,omitzero"` // messages a second; zero: unlimited
}

// CountRequest asks how many messages a filter selects.
type CountRequest struct {
	Filter
	For    string `json:"for,omitzero"` // "redrive", "replay", "deletion" or "export": count what that would take
	Cursor string `json:"cursor,omitzero"`
}

// CountReply is one part of a count.
type CountReply struct {
	Count    int64    `json:"count"`           // found by this call alone
	Through  string   `json:"through"`         // keeps an action to what this call and the earlier ones have found
	Cursor   string   `json:"cursor,omitzero"` // empty after the last part
	Progress Progress `json:"progress"`
}

// ReplayCount answers a dry run.
type ReplayCount struct {
	Messages int64 `json:"messages"`
}

// JobStarted names a job that goes on after the reply.
type JobStarted struct {
	Job string `json:"job"`
}

// Job describes a redrive, a replay, a deletion, an erasure or an encryption, and its progress.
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
	Waiting   string `json:"waiting,omitzero"` // why a running job makes no progress
	Error     string `json:"error,omitzero"`
	Left      *Left  `json:"left,omitzero"`
	StartedAt Time   `json:"started_at"`
	EndedAt   Time   `json:"ended_at,omitzero"`

	// These are set once that queue or topic has been deleted, even if another has its name now.
	QueueDeleted bool `json:"queue_deleted,omitzero"`
	IntoDeleted  bool `json:"into_deleted,omitzero"`
}

// Left describes the messages that a job has skipped.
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
