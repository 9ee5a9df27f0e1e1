// Package sqsimport moves queues and their messages from any SQS endpoint into tierq.
//
// Invariant: a message is deleted from the source only after tierq has confirmed it. It is sent with its MessageId as its
// deduplication id, so sending it again stores nothing. A FIFO source hands out a group only from its first undeleted
// message, so every batch continues what tierq already has, even if its visibility timeout has lapsed.
//
// The package keeps no file. What a killed run leaves unfinished is marked by a tag on the queue concerned.
package sqsimport

import (
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/tierq/tierq/client"
)

// ErrSameServer refuses an import that would move messages in a circle.
var ErrSameServer = errors.New("the source and the target are the same server")

// Config describes an import.
type Config struct {
	Source        Source
	TargetURL     string
	TargetOptions client.Options

	Prefix string   // only the queues whose names start with it
	Names  []string // only these queues

	Concurrency int           // how many receives one queue may have going at once
	Visibility  time.Duration // of each receive, in whole seconds; it is extended for as long as a message is held
	Wait        time.Duration // how long after a queue's last message to wait for those that the source counts but hides
	Follow      bool          // go on until the context ends
	KeepRedrive bool          // never change the source's RedrivePolicy

	// Moved and Warn are called from several goroutines.
	Moved func(messages int)
	Warn  func(queue, text string)
}

// Importer runs one import: Survey, then Define, then Move.
type Importer struct {
	Config
	source    *sqs.Client
	target    *client.Client
	targetSQS *sqs.Client // the server translates SQS's attributes, so that this package need not
}

// New checks the addresses. It does not connect.
func New(c Config) (*Importer, error) {
	source, err := c.Source.connect()
	if err != nil {
		return nil, err
	}
	target, err := client.New(c.TargetURL, c.TargetOptions)
	if err != nil {
		return nil, err
	}
	if isSameAddress(c.Source.Endpoint, c.TargetURL) {
		return nil, ErrSameServer
	}
	return &Importer{Config: c, source: source, target: target, targetSQS: connectTarget(c.TargetURL, c.TargetOptions)}, nil
}

// Close drops idle connections.
func (im *Importer) Close() { im.target.Close() }

// Counts are the source's estimates of a queue's messages.
type Counts struct {
	Visible  int64 `json:"visible"`
	InFlight int64 `json:"in_flight"`
	Delayed  int64 `json:"delayed"`
}

// Total is the sum of the counts.
func (c Counts) Total() int64 { return c.Visible + c.InFlight + c.Delayed }

// Refusal is a message that tierq would not take.
type Refusal struct {
	ID     string `json:"id"`
	Group  string `json:"group,omitempty"`
	Reason string `json:"reason"`
}

// Queue is what is known of one queue, and what has been done with it.
type Queue struct {
	Name    string    `json:"name"`
	Existed bool      `json:"existed"`           // tierq had it already, and it keeps its settings
	Linked  bool      `json:"linked,omitempty"`  // it is only the dead-letter queue of a chosen one, so its messages stay
	Moved   int64     `json:"moved"`             // confirmed by tierq, and deleted from the source
	Source  Counts    `json:"source"`            // when last read
	Refused []Refusal `json:"refused,omitempty"` // these are still in the source
	Notes   []string  `json:"notes,omitempty"`   // what was not carried over
	Error   string    `json:"error,omitempty"`   // why the moving stopped

	url        string
	attributes attributes
	tags       map[string]string
	tagsErr    error         // why the tags could not be read
	redrive    redrivePolicy // as its owner set it; zero if there is none
	isRaised   bool          // the source has the tag raisedTag
}
