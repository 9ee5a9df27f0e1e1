package wire

import (
	stdjson "encoding/json"
	"errors"
	"strings"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
)

// Definitions declare a tenant's queues and topics, by name.
type Definitions struct {
	Queues  map[string]QueueDefinition `json:"queues,omitzero"`
	Topics  map[string]TopicDefinition `json:"topics,omitzero"`
	Omitted []string                   `json:"omitted,omitzero"` // what a reply could not express, in sentences; a request's is ignored
}

// QueueDefinition declares a queue.
type QueueDefinition struct {
	Settings
	Schedules map[string]ScheduleDefinition `json:"schedules,omitzero"`
}

// TopicDefinition declares a topic, and what it feeds.
type TopicDefinition struct {
	QueueDefinition
	Subscriptions    map[string]Settings        `json:"subscriptions,omitzero"`
	SNSSubscriptions map[string]SNSSubscription `json:"sns_subscriptions,omitzero"` // by the queue that each delivers to
}

// ScheduleDefinition declares a schedule.
type ScheduleDefinition struct {
	Schedule
	Paused *bool `json:"paused,omitzero"` // nil: as it is, so that applying a file again does not undo an operator's pause
}

// SNSSubscription declares a subscription as SNS makes it, which copies a topic's messages into an ordinary queue.
type SNSSubscription struct {
	Raw             *bool              `json:"raw,omitzero"` // without SNS's envelope
	Filter          stdjson.RawMessage `json:"filter,omitzero"`
	FilterScope     *string            `json:"filter_scope,omitzero"`
	DeadLetterQueue *string            `json:"dead_letter_queue,omitzero"` // empty: none
}

// Plan is the difference between some definitions and a tenant.
type Plan struct {
	Changes []Change `json:"changes"`
	Skipped []Change `json:"skipped"` // the further changes that only pruning, or dropping messages, would make
	Applied bool     `json:"applied"` // false for a dry run
	ETag    string   `json:"etag"`    // names the changes in If-Match
}

// Change is what happens to one queue, topic or subscription.
type Change struct {
	Action   string          `json:"action"` // "create", "update" or "delete"
	Kind     string          `json:"kind"`   // "queue", "topic", "subscription" or "sns_subscription"
	Name     string          `json:"name"`
	Topic    string          `json:"topic,omitzero"`    // of a subscription
	Settings []SettingChange `json:"settings,omitzero"` // for a creation, those that are not the defaults
	Drops    bool            `json:"drops_messages,omitzero"`
}

func (c Change) String() string {
	text := c.Action + " " + c.Kind + " " + c.Name
	if c.Topic != "" {
		text += " of " + c.Topic
	}
	return text
}

// SettingChange is the change of one value, which is named as in tiers.hot_seconds or schedules.nightly.cron.
type SettingChange struct {
	Name string             `json:"name"`
	From stdjson.RawMessage `json:"from,omitzero"` // nil: there was none
	To   stdjson.RawMessage `json:"to,omitzero"`   // nil: there will be none
}

// LocateError finds the value that an error of JSON decoding is about, and says what is wrong with it in the terms of the API.
func LocateError(err error) (at jsontext.Pointer, reason string) {
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		at = semantic.JSONPointer
	}
	found := asDecodeError(err)
	// A type that decodes itself names the member inside it.
	if member, inside := strings.CutPrefix(found.Field, fieldName(at)+"."); inside {
		at = at.AppendToken(member)
	}
	return at, found.Error()
}
