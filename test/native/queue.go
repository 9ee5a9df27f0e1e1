package native

import (
	"context"
	"maps"
	"net/http"
	"time"
)

// Fields is a JSON object whose keys the caller spells as the API does.
type Fields map[string]any

// Tiers are the tiers' names, youngest first.
var Tiers = []string{"hot", "warm", "cold"}

// ManualMoves is a value for the setting "tiers" under which messages stay where a test put them.
func ManualMoves() Fields {
	const year = 365 * 24 * 60 * 60
	return Fields{"hot_seconds": year, "warm_seconds": year}
}

// Content is the part of a message that must come back exactly as it was sent.
type Content struct {
	Body       string            `json:"body,omitempty"`
	Binary     []byte            `json:"body_base64,omitempty"`
	Attributes map[string]string `json:"attributes,omitempty"`
	Group      string            `json:"group,omitempty"`

	Priority    int    `json:"priority,omitempty"`
	Traceparent string `json:"traceparent,omitempty"`
}

// Outgoing is a message to send.
type Outgoing struct {
	Content
	DedupID string `json:"dedup_id,omitempty"`
	Delay   *int   `json:"delay_seconds,omitempty"`
	TTL     int    `json:"ttl_seconds,omitempty"`

	DeliverAt time.Time `json:"deliver_at,omitzero"`
}

// Message is a message that was received or looked up.
type Message struct {
	Content
	ID       string    `json:"id"`
	Receipt  string    `json:"receipt"`
	SentAt   time.Time `json:"sent_at"`
	Receives int       `json:"receive_count"`
	Queue    string    `json:"queue"`
	Tier     string    `json:"tier"`
	State    string    `json:"state"`
	DueAt    time.Time `json:"due_at"`
}

// Failure is a receipt that the server refused.
type Failure struct {
	Receipt string `json:"receipt"`
	Code    string `json:"code"`
}

// Received is the answer to a receive; Failed is about the acks that it carried.
type Received struct {
	Messages []Message `json:"messages"`
	Failed   []Failure `json:"failed"`
}

// Counts are a queue's live messages by state.
type Counts struct {
	Ready    int `json:"ready"`
	InFlight int `json:"in_flight"`
	Delayed  int `json:"delayed"`
}

// Live is the messages in any of the states.
func (c Counts) Live() int { return c.Ready + c.InFlight + c.Delayed }

// Stats is a queue's statistics.
type Stats struct {
	Counts
	Damaged     int         `json:"damaged"`
	OldestReady float64     `json:"oldest_ready_seconds"`
	ByPriority  map[int]int `json:"by_priority"`
	Tiers       map[string]struct {
		Messages int `json:"messages"`
		Bytes    int `json:"bytes"`
	} `json:"tiers"`
}

// Queue addresses one queue or topic, which need not exist.
type Queue struct {
	Client  Client
	Name    string
	isTopic bool
}

// Queue addresses the named queue.
func (c Client) Queue(name string) Queue { return Queue{Client: c, Name: name} }

// Topic addresses the named topic. Send publishes to it.
func (c Client) Topic(name string) Queue { return Queue{Client: c, Name: name, isTopic: true} }

// Subscribe creates the named subscription of a topic, or changes its settings.
func (q Queue) Subscribe(ctx context.Context, name string, settings Fields) error {
	return q.Call(ctx, http.MethodPut, "/subscriptions/"+name, settings, nil)
}

// Call is Client.Call with a path below the queue's.
func (q Queue) Call(ctx context.Context, method, path string, request, reply any) error {
	if q.isTopic {
		return q.Client.Call(ctx, method, "/v1/topics/"+q.Name+path, request, reply)
	}
	return q.Client.Call(ctx, method, "/v1/queues/"+q.Name+path, request, reply)
}

// fetch is Queue.Call for a reply of type T.
func fetch[T any](ctx context.Context, q Queue, method, path string, request any) (reply T, err error) {
	err = q.Call(ctx, method, path, request, &reply)
	return reply, err
}

// Put creates the queue or changes its settings.
func (q Queue) Put(ctx context.Context, settings Fields) error {
	return q.Call(ctx, http.MethodPut, "", settings, nil)
}

// Delete deletes the queue.
func (q Queue) Delete(ctx context.Context) error {
	return q.Call(ctx, http.MethodDelete, "", nil, nil)
}

// Act posts an action that takes no body: "purge", "pause" or "resume".
func (q Queue) Act(ctx context.Context, action string) error {
	return q.Call(ctx, http.MethodPost, "/"+action, nil, nil)
}

// Send returns the messages' ids.
func (q Queue) Send(ctx context.Context, messages ...Outgoing) ([]string, error) {
	var reply struct {
		IDs []string `json:"ids"`
	}
	err := q.Call(ctx, http.MethodPost, "/messages", Fields{"messages": messages}, &reply)
	return reply.IDs, err
}

// Receive leases messages.
func (q Queue) Receive(ctx context.Context, request Fields) (Received, error) {
	return fetch[Received](ctx, q, http.MethodPost, "/receive", request)
}

// Answer posts receipts to "ack", "nack" or "extend", with any further fields.
func (q Queue) Answer(ctx context.Context, action string, receipts []string, more Fields) ([]Failure, error) {
	request := Fields{"receipts": receipts}
	maps.Copy(request, more)
	reply, err := fetch[Received](ctx, q, http.MethodPost, "/"+action, request)
	return reply.Failed, err
}

// Get looks a message up by id. One that has moved to another queue counts as not found.
func (q Queue) Get(ctx context.Context, id string) (Message, error) {
	m, err := q.Follow(ctx, id)
	if err == nil && m.Queue != q.Name {
		return Message{}, &Problem{Status: http.StatusNotFound, Code: "message_not_found", Detail: "it has moved to " + m.Queue}
	}
	return m, err
}

// Follow looks a message up by id, in whichever queue has it now.
func (q Queue) Follow(ctx context.Context, id string) (Message, error) {
	return fetch[Message](ctx, q, http.MethodGet, "/messages/"+id, nil)
}

// Remove deletes a message by id, unless it has moved to another queue, where it counts as not found.
func (q Queue) Remove(ctx context.Context, id string) error {
	if m, err := q.Follow(ctx, id); err == nil && m.Queue != q.Name {
		return &Problem{Status: http.StatusNotFound, Code: "message_not_found", Detail: "it has moved to " + m.Queue}
	}
	return q.RemoveAnywhere(ctx, id)
}

// RemoveAnywhere deletes a message by id, from whichever queue has it now.
func (q Queue) RemoveAnywhere(ctx context.Context, id string) error {
	return q.Call(ctx, http.MethodDelete, "/messages/"+id, nil, nil)
}

// Stats returns the queue's statistics.
func (q Queue) Stats(ctx context.Context) (Stats, error) {
	return fetch[Stats](ctx, q, http.MethodGet, "/stats", nil)
}

// Move returns once everything sent so far is in the tier, or a colder one.
func (q Queue) Move(ctx context.Context, tier string) error {
	return q.Call(ctx, http.MethodPost, "/moves", Fields{"to": tier}, nil)
}

// RunJob posts a request to "redrives", "replays" or "erasures", and waits for the job to end.
func (q Queue) RunJob(ctx context.Context, kind string, request Fields) (Job, error) {
	var reply struct {
		Job string `json:"job"`
	}
	if err := q.Call(ctx, http.MethodPost, "/"+kind, request, &reply); err != nil {
		return Job{}, err
	}
	return q.Client.AwaitJob(ctx, reply.Job)
}

// Receipts lists the messages' receipts.
func Receipts(messages []Message) []string {
	receipts := make([]string, len(messages))
	for i, m := range messages {
		receipts[i] = m.Receipt
	}
	return receipts
}
