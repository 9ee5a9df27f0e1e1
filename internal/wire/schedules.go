package wire

// Schedule sends a message at each tick of a cron expression. A request replaces the whole schedule. It may have the fields
// that only a reply sets, so that a reply can be sent back.
type Schedule struct {
	Name     string   `json:"name,omitzero"`
	Cron     string   `json:"cron"`
	TimeZone string   `json:"time_zone,omitzero"` // an IANA name; empty: UTC
	Message  Outgoing `json:"message"`
	Missed   string   `json:"missed,omitzero"` // "latest", "all" or "skip"; empty: "latest"
	Paused   bool     `json:"paused"`

	NextAt    Time   `json:"next_at,omitzero"`    // the oldest tick that is still to be sent
	LastAt    Time   `json:"last_at,omitzero"`    // the newest tick that has been sent
	LastError string `json:"last_error,omitzero"` // why a tick has not been sent, until one is
}

// ScheduleList is all the schedules of a queue or a topic, by name.
type ScheduleList struct {
	Schedules []Schedule `json:"schedules"`
}
