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

// GroupRequest names a group. A path could not, since clients and proxies resolve the segments "." and "..".
type GroupRequest struct {
	Group Criterion `json:"group"`
}

// PurgeGroupRequest may keep the purge of a group to the messages that were counted.
type PurgeGroupRequest struct {
	GroupRequest
	Through Criterion `json:"through,omitzero"`
}

// ResumeReply says how many paused queues were resumed.
type ResumeReply struct {
	Resumed int64 `json:"resumed"`
}
