package sqs

import (
	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/queue"
)

type permissionRequest struct {
	queueAddress
	amazon.Permission
}

func (r *permissionRequest) read(f amazon.Form) {
	r.Label, r.Accounts, r.Actions = f.Text("Label"), f.Texts("AWSAccountId"), f.Texts("ActionName")
}

func addPermission[Q broker.Administrator](c *call, q Q, r *permissionRequest) (*none, error) {
	const maxActions = 7
	if len(r.Actions) > maxActions {
		return nil, amazon.OverLimit.Errorf("A permission has at most %d actions.", maxActions)
	}
	arn := c.arnOf(q.Ref().Name)
	return nil, q.Configure(c.Context(), func(s *queue.Settings) error {
		return r.Add(view{Settings: s}.extras(), `{"Version":"2008-10-17","Id":"`+arn+`/SQSDefaultPolicy"}`, "SQS", arn)
	})
}

func removePermission[Q broker.Administrator](c *call, q Q, r *permissionRequest) (*none, error) {
	return nil, q.Configure(c.Context(), func(s *queue.Settings) error { return r.Remove(view{Settings: s}.extras(), "") })
}
