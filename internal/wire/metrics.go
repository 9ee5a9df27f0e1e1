package wire

// Figures sum up one or more queues and topics.
type Figures struct {
	Queues      int64   `json:"queues"` // with the subscriptions
	Topics      int64   `json:"topics,omitzero"`
	Ready       int64   `json:"ready"`
	InFlight    int64   `json:"in_flight"`
	Delayed     int64   `json:"delayed"`
	Damaged     int64   `json:"damaged"`
	History     int64   `json:"history"`
	OldestReady Seconds `json:"oldest_ready_seconds"`
	SendRate    float64 `json:"send_rate"` // messages a second
	AckRate     float64 `json:"ack_rate"`
	Tiers       Tiers   `json:"tiers"`
}

// Overview is the state of all the queues that the caller may see.
type Overview struct {
	Totals    Figures         `json:"totals"`  // the sum over all the caller's queues, whatever the search
	Matched   int             `json:"matched"` // how many rows match the search, on all pages
	Queues    []QueueFigures  `json:"queues"`
	Topics    []TopicFigures  `json:"topics,omitzero"`
	Forgotten []QueueFigures  `json:"forgotten,omitzero"` // the forgotten subscriptions that hold the most bytes
	Tenants   []TenantFigures `json:"tenants,omitzero"`   // for the operator
	Server    *ServerFigures  `json:"server,omitzero"`    // for the operator
}

// QueueFigures is a queue's row in an Overview.
type QueueFigures struct {
	Name              string               `json:"name"`
	FIFO              bool                 `json:"fifo"`
	Paused            bool                 `json:"paused"`
	Stale             bool                 `json:"stale,omitzero"`
	DeadLetterQueue   string               `json:"dead_letter_queue,omitzero"`
	DeadLetterMissing bool                 `json:"dead_letter_missing,omitzero"`
	IsDeadLetter      bool                 `json:"is_dead_letter"` // another queue sends its dead letters here
	Subscription      *SubscriptionFigures `json:"subscription,omitzero"`
	ByPriority        PriorityDepths       `json:"by_priority,omitzero"`
	Figures
}

// SubscriptionFigures are what a subscription's row has besides a queue's.
type SubscriptionFigures struct {
	Topic       string `json:"topic"`
	Filter      string `json:"filter,omitzero"` // the start of the policy's text
	Lag         int64  `json:"lag"`             // messages that it has yet to finish with
	HeldBytes   int64  `json:"held_bytes"`      // about how many of the topic's bytes those take
	Forgotten   bool   `json:"forgotten"`
	ForwardsTo  string `json:"forwards_to,omitzero"` // the queue of an SNS subscription
	Undelivered int64  `json:"undelivered,omitzero"` // by an SNS subscription, since the server started
}

// TopicFigures is a topic's row in an Overview. Its Ready counts the messages that some subscription has yet to finish with.
type TopicFigures struct {
	Name          string        `json:"name"`
	FIFO          bool          `json:"fifo"`
	Stale         bool          `json:"stale,omitzero"`
	Subscriptions int           `json:"subscriptions"`
	DropRate      float64       `json:"drop_rate"`       // messages a second that no subscription takes and no history keeps
	Holder        *QueueFigures `json:"holder,omitzero"` // the subscription that holds the most of its bytes
	Figures
}

// TenantFigures is a tenant's row in an Overview.
type TenantFigures struct {
	Name string `json:"name"`
	Figures
}

// ServerFigures describe the whole server.
type ServerFigures struct {
	Node           string       `json:"node,omitzero"` // in a cluster, the node that all the fields except Totals describe
	Totals         Figures      `json:"totals"`
	Version        string       `json:"version"`
	StartedAt      Time         `json:"started_at"`
	Disk           DiskFigures  `json:"disk"`
	HotUsedBytes   int64        `json:"hot_used_bytes"`
	HotBudgetBytes int64        `json:"hot_budget_bytes"`
	LastBackupAt   Time         `json:"last_backup_at,omitzero"`
	Scrub          ScrubFigures `json:"scrub"`
	Mover          MoverFigures `json:"mover"`
}

// DiskFigures describe the file system that is closest to its reserve.
type DiskFigures struct {
	FreeBytes    int64 `json:"free_bytes"`
	TotalBytes   int64 `json:"total_bytes"`
	ReserveBytes int64 `json:"reserve_bytes"`
	Refusing     bool  `json:"refusing"` // sends are refused, for lack of room on any file system
}

// ScrubFigures are the progress of the weekly verification of warm and cold.
type ScrubFigures struct {
	Enabled       bool  `json:"enabled"`
	Running       bool  `json:"running"`
	DueAt         Time  `json:"due_at,omitzero"`
	FinishedAt    Time  `json:"finished_at,omitzero"`
	Bytes         int64 `json:"bytes"`
	TotalBytes    int64 `json:"total_bytes"`
	DamagedRanges int64 `json:"damaged_ranges"`
}

// MoverFigures say what the mover is doing.
type MoverFigures struct {
	Lag           Seconds     `json:"lag_seconds"`
	NextArchiveAt Time        `json:"next_archive_at,omitzero"` // zero while warm is empty
	LastArchive   *ArchiveRun `json:"last_archive,omitzero"`    // nil if there has been none
	Busy          []string    `json:"busy"`
	Recent        []Move      `json:"recent"` // newest first
}

// ArchiveRun sums moves to the cold tier that followed each other closely.
type ArchiveRun struct {
	At       Time   `json:"at"` // when the last of them ended
	Messages int64  `json:"messages"`
	Bytes    int64  `json:"bytes"`
	Error    string `json:"error,omitzero"` // why the last of them failed
}

// Move is a finished or failed move between tiers, or several similar moves in a row.
type Move struct {
	At       Time    `json:"at"`
	Kind     string  `json:"kind"`
	Tenant   string  `json:"tenant,omitzero"` // empty, like Queue, if the move served several queues
	Queue    string  `json:"queue,omitzero"`
	Topic    string  `json:"topic,omitzero"` // in place of Queue
	Messages int64   `json:"messages"`
	Bytes    int64   `json:"bytes"`
	Seconds  Seconds `json:"seconds"`
	Error    string  `json:"error,omitzero"`
}

// Series is figures over time, oldest first.
type Series struct {
	Points []Point `json:"points"`
}

// Point is the figures at one instant. Its rates cover the time since the point before.
type Point struct {
	At Time `json:"at"`
	Figures
}

// Archive is the cold tier by the UTC date on which its messages were sent, oldest first.
type Archive struct {
	Days []ArchiveDay `json:"days"`
}

// ArchiveDay is what the files of one date hold.
type ArchiveDay struct {
	Date     string `json:"date"`
	Segments int64  `json:"segments"`
	Messages int64  `json:"messages"`
	Bytes    int64  `json:"bytes"`
}
