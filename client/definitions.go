package client

import (
	"context"
	"fmt"
	"net/http"

	"github.com/tierq/tierq/internal/wire"
)

type (
	// Definitions declare a tenant's Queues and Topics, by name.
	Definitions = wire.Definitions
	// QueueDefinition is a queue's Settings and Schedules.
	QueueDefinition = wire.QueueDefinition
	// TopicDefinition is a topic's Settings, Schedules, Subscriptions and SNSSubscriptions.
	TopicDefinition = wire.TopicDefinition
	// ScheduleDefinition declares a schedule.
	ScheduleDefinition = wire.ScheduleDefinition
	// SNSSubscription declares a subscription that copies a topic's messages into an ordinary queue.
	SNSSubscription = wire.SNSSubscription
	// Plan is the Changes that applying definitions makes, and those that it has Skipped.
	Plan = wire.Plan
	// Change is what happens to one queue, topic or subscription.
	Change = wire.Change
	// SettingChange is the change of one value.
	SettingChange = wire.SettingChange
)

// ApplyOptions say how far Apply may go.
type ApplyOptions struct {
	DryRun       bool
	Prune        bool   // delete what the definitions lack, and give the settings that they leave out their defaults
	DropMessages bool   // allow deletions, and a shorter retention or history
	IfMatch      string // the ETag of a dry run: fail with "precondition_failed" if the changes are no longer those
}

// Definitions returns the tenant's queues and topics, with the settings that are not the defaults.
func (c *Client) Definitions(ctx context.Context) (Definitions, error) {
	return fetch[Definitions](ctx, c, http.MethodGet, "/v1/definitions", nil)
}

// Apply creates and updates what the definitions declare. It changes nothing unless all of them are valid.
func (c *Client) Apply(ctx context.Context, definitions Definitions, o ApplyOptions) (plan Plan, err error) {
	path := fmt.Sprintf("/v1/definitions?dry_run=%t&prune=%t&drop_messages=%t", o.DryRun, o.Prune, o.DropMessages)
	err = c.putIfMatch(ctx, path, o.IfMatch, &definitions, &plan)
	return plan, err
}
