package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/tierq/tierq/test/native"
)

// A Subscription is the history of a queue that a topic feeds. It may have other messages too.
type Subscription struct {
	Name    string
	History *History
	Matches func(native.Content) bool // nil: every message
}

// Topic is a topic whose publishes go into the history of each subscription as sends of the messages that match.
// So each history holds its subscription to a queue's promises, and takes a message that does not match as invented.
type Topic struct {
	native.Queue
	Subscriptions []Subscription

	mu     sync.Mutex
	unsure [][][]*record // for each publish whose outcome is unknown, each subscription's share
}

// Produce publishes a batch once.
func (t *Topic) Produce(ctx context.Context, batch []native.Outgoing) error {
	return produce(ctx, t.Queue, t.Publish, batch)
}

// ProduceOnce is Queue.ProduceOnce for a topic.
func (t *Topic) ProduceOnce(ctx context.Context, batch []native.Outgoing, again func() bool) error {
	return produceOnce(ctx, t.Queue, t.Publish, batch, again)
}

// Publish records a publish about to be made. Pass its result to the returned function.
func (t *Topic) Publish(messages []native.Outgoing) func(ids []string, err error) {
	shares := make([][]*record, len(t.Subscriptions))
	var ends []func([]string, error)
	for i, s := range t.Subscriptions {
		if share := matching(s, messages, messages); len(share) > 0 {
			shares[i] = s.History.beginSend(share)
			ends = append(ends, func(ids []string, err error) { s.History.endSend(shares[i], matching(s, messages, ids), err) })
		}
	}
	return func(ids []string, err error) {
		for _, end := range ends {
			end(ids, err)
		}
		if Unknown(err) {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.unsure = append(t.unsure, shares)
		}
	}
}

// matching returns the values at the places of the messages that the subscription takes.
func matching[T any](s Subscription, messages []native.Outgoing, values []T) (taken []T) {
	for i, value := range values {
		if s.Matches == nil || s.Matches(messages[i].Content) {
			taken = append(taken, value)
		}
	}
	return taken
}

// Check looks for a publish that reached only some of the subscriptions. Their own histories check the confirmed publishes.
// Call it when every call has ended and every subscription is empty.
func (t *Topic) Check() error {
	var faults []error
	for _, shares := range t.unsure {
		var reached, missed []string
		var body string
		for i, share := range shares {
			if slices.ContainsFunc(share, (*record).delivered) {
				reached, body = append(reached, t.Subscriptions[i].Name), share[0].content.Body
			} else if len(share) > 0 && share[0].purgeFrom == never {
				missed = append(missed, t.Subscriptions[i].Name)
			}
		}
		if len(reached) > 0 && len(missed) > 0 && len(faults) < ofEachKind {
			faults = append(faults, fmt.Errorf("%w: %v and not %v: body %.60q", ErrTornPublish, reached, missed, body))
		}
	}
	return errors.Join(faults...)
}
