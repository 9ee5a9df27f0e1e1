package wire

import (
	stdjson "encoding/json"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
)

// Settings are those of a queue, a topic or a subscription. In a request, what is left out stays as it is.
// A reply about a queue has all but the last four, which only a subscription has.
type Settings struct {
	FIFO             *bool                 `json:"fifo,omitzero"`
	Partitions       *int                  `json:"partitions,omitzero"`
	Visibility       *Seconds              `json:"visibility_seconds,omitzero"`
	Retention        *Seconds              `json:"retention_seconds,omitzero"`
	History          *Seconds              `json:"history_seconds,omitzero"`
	Delay            *Seconds              `json:"delay_seconds,omitzero"`
	Wait             *Seconds              `json:"wait_seconds,omitzero"`
	DedupWindow      *Seconds              `json:"dedup_window_seconds,omitzero"`
	ContentDedup     *bool                 `json:"content_dedup,omitzero"`
	DedupPerGroup    *bool                 `json:"dedup_per_group,omitzero"`
	RequireTLS       *bool                 `json:"require_tls,omitzero"`
	MaxMessageBytes  *int                  `json:"max_message_bytes,omitzero"`
	Encrypted        *bool                 `json:"encrypted,omitzero"` // a subscription has none: its topic decides
	GroupMaxInFlight *int                  `json:"group_max_in_flight,omitzero"`
	Paused           *bool                 `json:"paused,omitzero"`
	PausedGroups     []string              `json:"paused_groups,omitzero"` // replaces them all; a reply leaves out an empty list
	Backoff          Removable[Backoff]    `json:"backoff,omitzero"`
	DeadLetter       Removable[DeadLetter] `json:"dead_letter,omitzero"`
	Tiers            TierPolicy            `json:"tiers,omitzero"`
	Quota            QueueQuota            `json:"quota,omitzero"`
	Tags             map[string]string     `json:"tags,omitzero"` // replaces all tags

	Topic       *string            `json:"topic,omitzero"`
	Filter      stdjson.RawMessage `json:"filter,omitzero"`       // an SNS filter policy; {} or null: every message
	FilterScope *string            `json:"filter_scope,omitzero"` // "attributes" or "body"
	Start       *string            `json:"start,omitzero"`        // "now", "oldest", or a time in RFC 3339
}

// SettingsRequest is the body of a PUT of a queue, a topic or a subscription. It may have the fields that only a reply sets, so that
// a reply can be sent back. All but the name are ignored.
type SettingsRequest struct {
	Name string `json:"name,omitzero"`
	Settings
	CreatedAt  jsontext.Value `json:"created_at,omitzero"`
	ModifiedAt jsontext.Value `json:"modified_at,omitzero"`
	Stats      jsontext.Value `json:"stats,omitzero"`
	ETag       jsontext.Value `json:"etag,omitzero"`
	Placement  jsontext.Value `json:"placement,omitzero"`
}

// Removable is a setting that can be left out, given, or removed with null.
type Removable[T Backoff | DeadLetter] struct {
	Given bool
	Value *T // nil: none
}

// MarshalJSONTo writes the value or null.
func (r Removable[T]) MarshalJSONTo(out *jsontext.Encoder) error {
	return json.MarshalEncode(out, r.Value)
}

// UnmarshalJSONFrom reads a value or null.
func (r *Removable[T]) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	r.Given = true
	return json.UnmarshalDecode(in, &r.Value)
}

// Backoff is how long a message waits before each retry.
type Backoff struct {
	Initial Seconds `json:"initial_seconds"`
	Max     Seconds `json:"max_seconds,omitzero"` // zero: a year
	Factor  float64 `json:"factor,omitzero"`      // zero: 2
}

// DeadLetter says where a message goes once it has been received MaxReceives times.
type DeadLetter struct {
	Queue       string `json:"queue"`
	MaxReceives int    `json:"max_receives"`
}

// TierPolicy says when messages leave each tier. A value of zero means the server's default.
type TierPolicy struct {
	HotAge          *Seconds `json:"hot_seconds,omitzero"`
	HotBytes        *int64   `json:"hot_bytes,omitzero"`
	WarmAge         *Seconds `json:"warm_seconds,omitzero"`
	WarmBytes       *int64   `json:"warm_bytes,omitzero"`
	ArchiveSchedule *string  `json:"archive_schedule,omitzero"`
}

// QueueQuota limits a queue. Zero is no limit.
type QueueQuota struct {
	Bytes *int64   `json:"bytes,omitzero"`
	Rate  *float64 `json:"requests_per_second,omitzero"` // sends and receives
}

// Queue describes a queue.
type Queue struct {
	Name string `json:"name"`
	Settings
	CreatedAt  Time        `json:"created_at"`
	ModifiedAt Time        `json:"modified_at"`
	Stats      Stats       `json:"stats"`
	ETag       string      `json:"etag,omitzero"`      // names these settings in If-Match; a list leaves it out
	Placement  []Partition `json:"placement,omitzero"` // for the operator of a cluster
}

// QueueList is a page of queues, by name. Cursor is empty on the last page.
type QueueList struct {
	Queues []Queue `json:"queues"`
	Cursor string  `json:"cursor,omitzero"`
}

// Stats are a queue's exact counts.
type Stats struct {
	Ready       int64   `json:"ready"`
	InFlight    int64   `json:"in_flight"`
	Delayed     int64   `json:"delayed"`
	Damaged     int64   `json:"damaged"`
	History     int64   `json:"history"`
	Unfiltered  int64   `json:"unfiltered,omitzero"` // older than the subscription, and yet to be read by its filter
	OldestReady Seconds `json:"oldest_ready_seconds"`
	Totals      Totals  `json:"totals"`
	Tiers       Tiers   `json:"tiers"`

	ByPriority        PriorityDepths `json:"by_priority,omitzero"`         // zero unless some message has a priority
	DeadLetterMissing bool           `json:"dead_letter_missing,omitzero"` // the dead-letter queue is gone, so messages are retried without end
}

// Totals count what has happened since the queue was created.
type Totals struct {
	Sent         int64 `json:"sent"`
	Received     int64 `json:"received"`
	Acknowledged int64 `json:"acknowledged"`
	Expired      int64 `json:"expired"`
	DeadLettered int64 `json:"dead_lettered"`
}

// Tiers says where a queue's messages are.
type Tiers struct {
	Hot  TierStats `json:"hot"`
	Warm TierStats `json:"warm"`
	Cold TierStats `json:"cold"`
}

// TierStats is what one tier holds of a queue.
type TierStats struct {
	Messages int64 `json:"messages"`
	Bytes    int64 `json:"bytes"`
}

// PurgeReply says how many messages a purge removed.
type PurgeReply struct {
	Purged int64 `json:"purged"`
}

// MoveRequest demotes a queue's messages to "warm" or "cold".
type MoveRequest struct {
	To string `json:"to"`
}
