package client

import (
	"context"
	"iter"
	"net/http"
	"net/url"

	"github.com/tierq/tierq/internal/wire"
)

// Topic makes calls about one topic. It is safe for concurrent use.
type Topic struct{ store }

// Topic names a topic, which need not exist yet. It makes no call.
func (c *Client) Topic(name string) *Topic {
	return &Topic{store{c, "/v1/topics/" + url.PathEscape(name)}}
}

// Topics lists by name the topics that start with prefix, a page at a time. It ends after an error.
func (c *Client) Topics(ctx context.Context, prefix string) iter.Seq2[TopicInfo, error] {
	return listPages(ctx, c, "/v1/topics", prefix, func(page wire.TopicList) ([]TopicInfo, string) { return page.Topics, page.Cursor })
}

// Put creates the topic, or changes the settings that are given. Those about delivery belong to each subscription.
func (t *Topic) Put(ctx context.Context, settings Settings) (TopicInfo, error) {
	return fetch[TopicInfo](ctx, t.client, http.MethodPut, t.path, settings)
}

// PutIfMatch is Put with the condition of [Queue.PutIfMatch].
func (t *Topic) PutIfMatch(ctx context.Context, etag string, settings Settings) (TopicInfo, error) {
	return putIfMatch[TopicInfo](ctx, t.client, t.path, etag, settings)
}

// Info describes the topic.
func (t *Topic) Info(ctx context.Context) (TopicInfo, error) {
	return fetch[TopicInfo](ctx, t.client, http.MethodGet, t.path, nil)
}

// Stats counts the topic's messages, and those of each subscription.
func (t *Topic) Stats(ctx context.Context) (TopicStats, error) {
	return fetch[TopicStats](ctx, t.client, http.MethodGet, t.path+"/stats", nil)
}

// Delete removes the topic, its messages and its subscriptions.
func (t *Topic) Delete(ctx context.Context) error {
	return t.client.do(ctx, http.MethodDelete, t.path, nil, nil)
}

// Move returns once every message published before it is at least as cold as tier: "warm" or "cold".
func (t *Topic) Move(ctx context.Context, tier string) (TopicStats, error) {
	return fetch[TopicStats](ctx, t.client, http.MethodPost, t.path+"/moves", wire.MoveRequest{To: tier})
}

// Publish is [Queue.Send] for a topic: every subscription whose filter a message passes gets it, under the id that is returned.
func (t *Topic) Publish(ctx context.Context, messages ...Outgoing) ([]string, error) {
	return t.send(ctx, "", messages)
}

// PublishOnce is Publish with the caller's idempotency key, as [Queue.SendOnce] has.
func (t *Topic) PublishOnce(ctx context.Context, key string, messages ...Outgoing) ([]string, error) {
	return t.send(ctx, key, messages)
}

// Subscribe creates a queue that the topic feeds, or changes the settings that are given.
// [Client.Queue] then consumes, inspects and deletes it.
func (t *Topic) Subscribe(ctx context.Context, queue string, settings Settings) (QueueInfo, error) {
	return fetch[QueueInfo](ctx, t.client, http.MethodPut, t.subscriptionPath(queue), settings)
}

// SubscribeIfMatch is Subscribe with the condition of [Queue.PutIfMatch].
func (t *Topic) SubscribeIfMatch(ctx context.Context, queue, etag string, settings Settings) (QueueInfo, error) {
	return putIfMatch[QueueInfo](ctx, t.client, t.subscriptionPath(queue), etag, settings)
}

// Unsubscribe deletes a queue with the messages that it has yet to finish, provided that it is a subscription of this topic.
func (t *Topic) Unsubscribe(ctx context.Context, queue string) error {
	return t.client.do(ctx, http.MethodDelete, t.subscriptionPath(queue), nil, nil)
}

// Subscriptions lists by name the queues that are the topic's subscriptions, a page at a time. It ends after an error.
// Stats lists the subscriptions that were made through SNS too.
func (t *Topic) Subscriptions(ctx context.Context) iter.Seq2[QueueInfo, error] {
	return listPages(ctx, t.client, t.path+"/subscriptions", "", func(page wire.SubscriptionList) ([]QueueInfo, string) {
		return page.Subscriptions, page.Cursor
	})
}

func (t *Topic) subscriptionPath(queue string) string {
	return t.path + "/subscriptions/" + url.PathEscape(queue)
}
