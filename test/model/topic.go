package model

import (
	"slices"

	"github.com/tierq/tierq/test/native"
)

// Topic is a list of published messages, of which each subscription gets copies. After any change, Tick each subscription
// and then the topic.
type Topic struct {
	// Log deduplicates, and has the topic's settings and tiers. Its messages are Ready while a subscription has a live copy.
	Log           Queue
	Subscriptions []*Subscription
	Published     int
	Dropped       int // taken by no subscription while there was no history
}

// Subscription is a queue that a topic feeds.
type Subscription struct {
	*Queue
	Matches func(native.Content) bool
}

// Publish calls name with the new message, which must give it its ID, or else with the one that it duplicates.
func (t *Topic) Publish(out native.Outgoing, name func(*Message)) {
	before := len(t.Log.Messages)
	m := t.Log.Send(out)
	if name(m); len(t.Log.Messages) == before {
		return
	}
	t.Published++
	for _, s := range t.Subscriptions {
		s.offer(m)
	}
	if len(m.copies) == 0 && t.Log.History == 0 {
		t.Dropped++
	}
}

// offer copies a published message if it matches.
func (s *Subscription) offer(m *Message) {
	if !s.Matches(m.Content) {
		return
	}
	own := *m
	own.State, own.copies = Delayed, nil
	m.copies, s.Messages = append(m.copies, &own), append(s.Messages, &own)
}

// Subscribe adds a subscription, which gets the kept messages that were sent at start or later.
func (t *Topic) Subscribe(s *Subscription, start int) {
	t.Subscriptions, s.topic = append(t.Subscriptions, s), &t.Log
	for _, m := range t.Log.Messages {
		if m.SentAt >= start {
			s.offer(m)
		}
	}
}

// Unsubscribe deletes a subscription with its messages.
func (t *Topic) Unsubscribe(s *Subscription) {
	s.Purge()
	t.Subscriptions = slices.DeleteFunc(t.Subscriptions, func(other *Subscription) bool { return other == s })
}

// Move makes every message at least as cold as the tier.
func (t *Topic) Move(tier int) {
	t.Log.Move(tier)
	for _, s := range t.Subscriptions {
		s.Move(tier)
	}
}

// Tick keeps a message while a subscription has yet to finish with it, and then until its history is over.
func (t *Topic) Tick() {
	for _, m := range t.Log.Messages {
		switch {
		case slices.ContainsFunc(m.copies, (*Message).live):
			m.State = Ready
		case t.Log.Now-m.SentAt < t.Log.History:
			m.State = Acknowledged
		default:
			m.State = Gone
		}
	}
	t.Log.dropGone()
}
