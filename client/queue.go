package client

import (
	"context"
	"iter"
	"net/http"
	"net/url"
	"sync/atomic"

	"github.com/tierq/tierq/internal/wire"
)

// store makes the calls that a queue and a topic have in common.
type store struct {
	client *Client
	path   string
}

// Queue makes calls about one queue, which may be a subscription. It is safe for concurrent use.
type Queue struct {
	store
	// largeReplies records that the last receive that got messages had a large reply. The next receive then goes
	// by HTTP, because a large reply on the stream holds up the replies behind it.
	largeReplies atomic.Bool
}

// Queue names a queue, which need not exist yet. It makes no call.
func (c *Client) Queue(name string) *Queue {
	return &Queue{store: store{c, "/v1/queues/" + url.PathEscape(name)}}
}

// Queues lists by name the queues that start with prefix, a page at a time. It ends after an error.
func (c *Client) Queues(ctx context.Context, prefix string) iter.Seq2[QueueInfo, error] {
	return listPages(ctx, c, "/v1/queues", prefix, func(page wire.QueueList) ([]QueueInfo, string) { return page.Queues, page.Cursor })
}

// listPages goes through the pages at a path. open returns a page's items and its cursor.
func listPages[Page, Item any](ctx context.Context, c *Client, path, prefix string, open func(Page) ([]Item, string)) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for query := (url.Values{"prefix": {prefix}}); ; {
			page, err := fetch[Page](ctx, c, http.MethodGet, path+"?"+query.Encode(), nil)
			if err != nil {
				yield(*new(Item), err)
				return
			}
			items, cursor := open(page)
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			if cursor == "" {
				return
			}
			query.Set("cursor", cursor)
		}
	}
}

// Ready returns nil if the server can serve.
func (c *Client) Ready(ctx context.Context) error {
	return c.retry(ctx, &call{method: http.MethodGet, path: "/readyz", codec: wire.JSON{}, maxTries: 1}, nil)
}

// Put creates the queue, or changes the settings that are given.
func (q *Queue) Put(ctx context.Context, settings Settings) (info QueueInfo, err error) {
	return fetch[QueueInfo](ctx, q.client, http.MethodPut, q.path, settings)
}

// PutIfMatch is Put that fails with the code "precondition_failed" unless the settings are still those that had this ETag.
// An empty ETag is no condition.
func (q *Queue) PutIfMatch(ctx context.Context, etag string, settings Settings) (QueueInfo, error) {
	return putIfMatch[QueueInfo](ctx, q.client, q.path, etag, settings)
}

func putIfMatch[Info any](ctx context.Context, c *Client, path, etag string, settings Settings) (info Info, err error) {
	err = c.putIfMatch(ctx, path, etag, &settings, &info)
	return info, err
}

func (c *Client) putIfMatch(ctx context.Context, path, etag string, request, reply any) (err error) {
	// With a condition it is not repeatable, since a second try would be refused because of the first.
	k := &call{method: http.MethodPut, path: path, codec: wire.JSON{}, ifMatch: etag, repeatable: etag == "", maxTries: managementTries}
	if k.body, err = k.codec.Append(nil, request); err == nil {
		err = c.retry(ctx, k, reply)
	}
	return err
}

// Info describes the queue.
func (q *Queue) Info(ctx context.Context) (info QueueInfo, err error) {
	return fetch[QueueInfo](ctx, q.client, http.MethodGet, q.path, nil)
}

// Stats counts the queue's messages.
func (q *Queue) Stats(ctx context.Context) (stats Stats, err error) {
	return fetch[Stats](ctx, q.client, http.MethodGet, q.path+"/stats", nil)
}

// Delete removes the queue and its messages.
func (q *Queue) Delete(ctx context.Context) error {
	return q.client.do(ctx, http.MethodDelete, q.path, nil, nil)
}

// Purge removes every message, and returns how many there were.
func (q *Queue) Purge(ctx context.Context) (int64, error) {
	reply, err := fetch[wire.PurgeReply](ctx, q.client, http.MethodPost, q.path+"/purge", nil)
	return reply.Purged, err
}

// Pause stops deliveries. Sends go on.
func (q *Queue) Pause(ctx context.Context) error {
	return q.client.do(ctx, http.MethodPost, q.path+"/pause", nil, nil)
}

// Resume undoes Pause.
func (q *Queue) Resume(ctx context.Context) error {
	return q.client.do(ctx, http.MethodPost, q.path+"/resume", nil, nil)
}

// Move returns once every message sent before it is at least as cold as tier: "warm" or "cold".
func (q *Queue) Move(ctx context.Context, tier string) (stats Stats, err error) {
	return fetch[Stats](ctx, q.client, http.MethodPost, q.path+"/moves", wire.MoveRequest{To: tier})
}

// Message looks a message up, without leasing it.
func (q *store) Message(ctx context.Context, id string) (Found, error) {
	m, err := fetch[wire.Message](ctx, q.client, http.MethodGet, q.path+"/messages/"+url.PathEscape(id), nil)
	return foundOf(&m), err
}

// DeleteMessage removes a message, leased or not.
func (q *Queue) DeleteMessage(ctx context.Context, id string) error {
	return q.client.do(ctx, http.MethodDelete, q.path+"/messages/"+url.PathEscape(id), nil, nil)
}
