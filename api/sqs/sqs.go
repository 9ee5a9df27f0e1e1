// Package sqs serves the Amazon SQS API, in JSON 1.0 and in Query/XML, on top of the broker.
// docs/reference/sqs.md lists where it differs from Amazon's.
//
// Invariant: both protocols decode into the same request types and encode the same results, so no handler knows
// which protocol is in use. A handler reaches a queue only by name, within the caller's tenant and prefix.
package sqs

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker"
)

// Broker is the part of a broker.Service that SQS calls.
type Broker interface {
	broker.Catalog
	broker.JobTracker
	Topic(tenant, name string) (broker.Handle, error)
}

// queueHandle is the part of a broker.Handle that SQS calls.
type queueHandle interface {
	receiver
	broker.Sender
	broker.Administrator
	broker.Redriver
}

// receiver includes Getter because a repeated receive attempt reads its messages again by id.
type receiver interface {
	broker.Consumer
	broker.Getter
}

// API serves SQS.
type API struct {
	service    broker.Service
	attempts   *attempts
	publicPath string // the path of the public URL, which a proxy may or may not remove
}

// New returns the API. attemptBytes is the memory for recent receive attempts; zero means 8 MiB.
func New(b broker.Service, c amazon.Config, attemptBytes int64) *API {
	api := &API{service: b, attempts: newAttempts(cmp.Or(attemptBytes, defaultAttemptBytes))}
	if public, err := url.Parse(c.PublicURL); err == nil {
		api.publicPath = strings.TrimRight(public.Path, "/")
	}
	return api
}

// Service describes the API to an amazon.Router.
func (a *API) Service() *amazon.Service {
	return &amazon.Service{
		Name: "sqs", Version: "2012-11-05", Namespace: "http://queue.amazonaws.com/doc/2012-11-05/",
		TargetPrefix: "AmazonSQS.", ShapePrefix: sqsShape, Kinds: kinds, KindOfCode: kindOfCode, Terms: terms,
		Actions: slices.Collect(maps.Keys(operations)), Serve: a.serve,
	}
}

type operation struct {
	scope auth.Scope
	serve func(*call) error
}

var operations = map[string]operation{
	"CreateQueue":                {amazon.AnyScope, decoded(createQueue)}, // it checks the scope itself
	"GetQueueUrl":                {amazon.AnyScope, decoded(getQueueURL)},
	"ListQueues":                 {amazon.AnyScope, decoded(listQueues)},
	"DeleteQueue":                {auth.Admin, onQueue(deleteQueue)},
	"PurgeQueue":                 {auth.Admin, onQueue(purgeQueue)},
	"GetQueueAttributes":         {amazon.AnyScope, onQueue(getQueueAttributes)},
	"SetQueueAttributes":         {auth.Admin, onQueue(setQueueAttributes)},
	"TagQueue":                   {auth.Admin, onQueue(tagQueue)},
	"UntagQueue":                 {auth.Admin, onQueue(untagQueue)},
	"ListQueueTags":              {auth.Read, onQueue(listQueueTags)},
	"AddPermission":              {auth.Admin, onQueue(addPermission)},
	"RemovePermission":           {auth.Admin, onQueue(removePermission)},
	"ListDeadLetterSourceQueues": {auth.Read, onQueue(listDeadLetterSourceQueues)},

	"SendMessage":                  {auth.Send, onQueue(sendMessage)},
	"SendMessageBatch":             {auth.Send, onQueue(sendMessageBatch)},
	"ReceiveMessage":               {auth.Consume, onQueue(receiveMessage)},
	"DeleteMessage":                {auth.Consume, onQueue(deleteMessage)},
	"DeleteMessageBatch":           {auth.Consume, onQueue(deleteMessageBatch)},
	"ChangeMessageVisibility":      {auth.Consume, onQueue(changeVisibility)},
	"ChangeMessageVisibilityBatch": {auth.Consume, onQueue(changeVisibilityBatch)},

	"StartMessageMoveTask":  {auth.Admin, decoded(startMoveTask)},
	"ListMessageMoveTasks":  {auth.Read, decoded(listMoveTasks)},
	"CancelMessageMoveTask": {auth.Admin, decoded(cancelMoveTask)},
}

// request is an operation's input. The JSON protocol fills it by field name, and the Query protocol calls its read method.
type request[R any] interface {
	*R
	read(amazon.Form)
}

// none is the result of an operation that has no output.
type none struct{}

// decoded wraps a handler so that it is called with the decoded request, and its result is sent as the reply.
func decoded[R, O any, P request[R]](serve func(*call, P) (*O, error)) func(*call) error {
	return func(c *call) error {
		in := P(new(R))
		if err := c.decode(in); err != nil {
			return err
		}
		out, err := serve(c, in)
		if err != nil {
			return err
		}
		if err = amazon.Reply(&c.Call, out, c.replyBytes); err != nil && c.undelivered != nil {
			c.undelivered()
		}
		return err
	}
}

// queueRequest is the input of an operation on one queue.
type queueRequest[R any] interface {
	request[R]
	address() *queueAddress
}

// queueAddress is the part of a request that names its queue.
type queueAddress struct {
	QueueURL string `json:"QueueUrl"`
}

func (a *queueAddress) address() *queueAddress { return a }
func (a *queueAddress) read(amazon.Form)       {}

// onQueue is decoded for a handler that also takes the queue which the request names. The handler's type parameter
// says which methods it calls, and the compiler checks that queueHandle has them.
func onQueue[R, O any, P queueRequest[R]](serve func(*call, queueHandle, P) (*O, error)) func(*call) error {
	return decoded(func(c *call, in P) (*O, error) {
		q, err := c.queueAt(cmp.Or(in.address().QueueURL, c.Form.Text("QueueUrl"), c.Request.URL.EscapedPath()))
		if err != nil {
			return nil, err
		}
		return serve(c, q, in)
	})
}

func readEntries[E any, P request[E]](f amazon.Form, name string) []E {
	items := f.List(name)
	entries := make([]E, len(items))
	for i, item := range items {
		P(&entries[i]).read(item)
	}
	return entries
}
