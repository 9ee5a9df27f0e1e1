package index

import "github.com/tierq/tierq/message"

// JobState is how far a job has got.
type JobState string

// The states of a job. Only a running job changes state.
const (
	JobRunning   JobState = "running"
	JobDone      JobState = "done"
	JobFailed    JobState = "failed"
	JobCancelled JobState = "cancelled"
)

// Job is long-running work on a queue, with all that is needed to resume it.
type Job struct {
	ID        string          `cbor:"1,keyasint"`
	Tenant    string          `cbor:"2,keyasint"`
	Kind      string          `cbor:"3,keyasint"`
	Queue     string          `cbor:"4,keyasint"`
	QueueID   message.QueueID `cbor:"5,keyasint"`
	Into      string          `cbor:"6,keyasint,omitempty"`
	State     JobState        `cbor:"7,keyasint"`
	Rate      int             `cbor:"8,keyasint,omitempty"` // messages a second; zero: no limit
	Done      int64           `cbor:"9,keyasint,omitempty"`
	Total     int64           `cbor:"10,keyasint,omitempty"`
	Error     string          `cbor:"11,keyasint,omitempty"`
	ErrorCode string          `cbor:"12,keyasint,omitempty"`
	StartedAt message.Time    `cbor:"13,keyasint"`
	EndedAt   message.Time    `cbor:"14,keyasint,omitempty"`
	Below     message.Seq     `cbor:"15,keyasint,omitempty"` // messages from this one on came after the job began
	From      message.Seq     `cbor:"16,keyasint,omitempty"` // the job has dealt with the messages below this one
	Left      []Left          `cbor:"17,keyasint,omitempty"` // copies of a Job share this and the rest: replace them, never edit
	Erasure   *Erasure        `cbor:"23,keyasint,omitempty"` // only while an erasure runs
	Replay    *Replay         `cbor:"24,keyasint,omitempty"` // only while a replay runs
	Selection *Selection      `cbor:"25,keyasint,omitempty"` // only while the job runs; nil for a redrive of all that is ready
	IntoID    message.QueueID `cbor:"26,keyasint,omitempty"` // of the queue that had the name Into when the job began
	Waiting   string          `cbor:"40,keyasint,omitempty"` // why a running job makes no progress; it is reported, and never stored
}

// LeftReason is why a job skipped a message. The values are stored, and are part of the native API.
type LeftReason string

// The reasons.
const (
	LeftNoQueue       LeftReason = "queue_not_found"
	LeftNotDeadLetter LeftReason = "not_a_dead_letter"
	LeftUnsuitable    LeftReason = "unsuitable_queue"
	LeftTooLarge      LeftReason = "too_large"
	LeftDamaged       LeftReason = "damaged"
	LeftExpired       LeftReason = "expired"
	LeftTooManyIDs    LeftReason = "too_many_ids"
)

// Left is the messages that a job has skipped for one reason.
type Left struct {
	Reason LeftReason   `cbor:"1,keyasint"`
	Queue  string       `cbor:"2,keyasint,omitempty"` // the destination, if it is the cause
	Count  int64        `cbor:"3,keyasint"`
	IDs    []message.ID `cbor:"4,keyasint,omitempty"` // of the first few
}

// Replay is where a replay job's copies go.
type Replay struct {
	Target message.QueueID `cbor:"1,keyasint"` // not its name, which a later queue may take

	// Format 1 had these in place of the job's From and Selection.
	Next  message.Seq `cbor:"2,keyasint"`
	Group string      `cbor:"3,keyasint,omitempty"`
	State string      `cbor:"4,keyasint,omitempty"`
}

// Selection says which messages a job takes, of those from First up to the job's Below. An empty field matches all.
type Selection struct {
	First      message.Seq   `cbor:"1,keyasint"`
	Group      string        `cbor:"2,keyasint,omitempty"`
	State      string        `cbor:"3,keyasint,omitempty"`
	Contains   string        `cbor:"4,keyasint,omitempty"`
	Attributes [][2]string   `cbor:"5,keyasint,omitempty"` // names and values
	Seqs       []message.Seq `cbor:"6,keyasint,omitempty"`
	Counted    bool          `cbor:"7,keyasint,omitempty"` // the job's Total was announced, so it takes no more
	Except     message.Runs  `cbor:"8,keyasint,omitempty"` // these were in another state at the count
}
