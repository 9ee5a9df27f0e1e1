package wire

// Group is a group's share of the messages that a queue has yet to finish.
type Group struct {
	Group    string `json:"group"`
	Messages int64  `json:"messages"` // those in flight included
	InFlight int64  `json:"in_flight"`
	Paused   bool   `json:"paused"`
}

// GroupList has a queue's deepest groups, deepest first.
type GroupList struct {
	Groups []Group `json:"groups"`
}

// PurgeGroupRequest may keep the purge of a group to the messages that were counted.
type PurgeGroupRequest struct {
	Through string `json:"through,omitzero"`
}

// ResumeReply says how many paused queues were resumed.
type ResumeReply struct {
	Resumed int64 `json:"resumed"`
}
