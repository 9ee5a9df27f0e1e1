package queue

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue/filter"
)

// Subscription is the settings that make a queue a subscription of a topic. The zero value is an ordinary queue.
type Subscription struct {
	Topic       string       `cbor:"1,keyasint,omitempty"` // as users name it
	Filter      string       `cbor:"2,keyasint,omitempty"` // an SNS filter policy; empty: every message
	FilterScope filter.Scope `cbor:"3,keyasint,omitempty"`
	Start       message.Time `cbor:"4,keyasint,omitempty"` // the send time of the first message; only a rewind changes it
	Forward     Forward      `cbor:"5,keyasint,omitzero"`
}

// These stand for a time in Subscription.Start.
const (
	StartNow    message.Time = 0
	StartOldest message.Time = 1
)

// Forward is the settings of a forwarder: a subscription whose messages the server moves into a queue, as SNS does.
type Forward struct {
	Queue       string   `cbor:"1,keyasint,omitempty"` // it need not exist
	DeadLetters string   `cbor:"2,keyasint,omitempty"` // gets the messages that Queue cannot take
	Envelope    Envelope `cbor:"3,keyasint,omitzero"`  // the zero value is raw delivery
	// A new RewoundAt, which is the time of the request, has the forwarder go through the topic's kept messages again from Start.
	RewoundAt message.Time `cbor:"4,keyasint,omitempty"`
	End       message.Time `cbor:"5,keyasint,omitempty"` // it takes no message that was sent at this time or later; zero: no end
}

// Envelope is what SNS's JSON envelope needs besides the message.
type Envelope struct {
	TopicARN       string `cbor:"1,keyasint,omitempty"`
	UnsubscribeURL string `cbor:"2,keyasint,omitempty"`
}

// InAccount returns the envelope with another account number in its ARNs.
func (e Envelope) InAccount(account string) Envelope {
	const accountField = 4 // of arn:aws:sns:REGION:ACCOUNT:TOPIC
	fields := strings.Split(e.TopicARN, ":")
	if len(fields) <= accountField {
		return e
	}
	fields[accountField] = account
	arn := strings.Join(fields, ":")
	return Envelope{TopicARN: arn, UnsubscribeURL: strings.Replace(e.UnsubscribeURL, e.TopicARN, arn, 1)}
}

// Policy parses the filter. It returns nil if every message passes.
func (s Subscription) Policy() (*filter.Policy, error) { return filter.Parse(s.Filter, s.FilterScope) }

func (s Subscription) validate() error {
	if s.Topic == "" && s != (Subscription{}) {
		return errors.New("only a subscription has a filter or a start")
	}
	if _, err := s.Policy(); err != nil {
		return fmt.Errorf("filter: %w", err)
	}
	return nil
}
