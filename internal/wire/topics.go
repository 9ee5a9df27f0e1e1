package wire

// Topic describes a topic. Its settings leave out those about delivery, which each subscription has.
type Topic struct {
	Name string `json:"name"`
	Settings
	CreatedAt  Time        `json:"created_at"`
	ModifiedAt Time        `json:"modified_at"`
	Stats      TopicStats  `json:"stats"`              // without the list of subscriptions
	ETag       string      `json:"etag,omitzero"`      // names these settings in If-Match; a list leaves it out
	Placement  []Partition `json:"placement,omitzero"` // for the operator of a cluster
}

// TopicList is a page of topics, by name. Cursor is empty on the last page.
type TopicList struct {
	Topics []Topic `json:"topics"`
	Cursor string  `json:"cursor,omitzero"`
}

// SubscriptionList is a page of the queues that a topic feeds, by name. Cursor is empty on the last page.
type SubscriptionList struct {
	Subscriptions []Queue `json:"subscriptions"`
	Cursor        string  `json:"cursor,omitzero"`
}

// TopicStats are a topic's exact counts.
type TopicStats struct {
	Published         int64               `json:"published"`
	Dropped           int64               `json:"dropped"`    // taken by no subscription, and kept in no history
	Unfinished        int64               `json:"unfinished"` // some subscription has yet to finish with them
	Damaged           int64               `json:"damaged"`
	History           int64               `json:"history"`
	Tiers             Tiers               `json:"tiers"`
	SubscriptionCount int                 `json:"subscription_count"`
	Subscriptions     []SubscriptionStats `json:"subscriptions,omitzero"`
}

// SubscriptionStats say how far behind its topic a subscription is.
type SubscriptionStats struct {
	Name              string   `json:"name"`
	Ready             int64    `json:"ready"`
	InFlight          int64    `json:"in_flight"`
	Delayed           int64    `json:"delayed"`
	OldestReady       Seconds  `json:"oldest_ready_seconds"`
	Unfiltered        int64    `json:"unfiltered"`
	DeadLetterMissing bool     `json:"dead_letter_missing,omitzero"`
	Forward           *Forward `json:"forward,omitzero"` // set for a subscription that was made through SNS
}

// Forward describes the deliveries of an SNS subscription into its queue.
type Forward struct {
	Queue        string `json:"queue"`
	Dropped      int64  `json:"dropped"` // never delivered, and not dead letters either
	DeadLettered int64  `json:"dead_lettered"`
}
