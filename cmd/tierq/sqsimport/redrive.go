package sqsimport

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
)

// Every receive counts towards the source's maxReceiveCount. After a kill the source could therefore dead-letter healthy
// messages, and deliver the rest of their FIFO groups without them. So the limit is raised while a queue is being moved.

const (
	// raisedTag is on a queue of the source while its limit is raised. Its value is the owner's limit.
	raisedTag = "tierq-import-max-receive-count"
	// raisedLimit is the most that SQS allows.
	raisedLimit json.Number = "1000"
)

type redrivePolicy struct {
	Target      string      `json:"deadLetterTargetArn"`
	MaxReceives json.Number `json:"maxReceiveCount"` // SQS gives a number or a string
}

func (p redrivePolicy) queue() string { return p.Target[strings.LastIndex(p.Target, ":")+1:] }

func (p redrivePolicy) String() string {
	text, _ := json.Marshal(p) // MaxReceives is always a valid number
	return string(text)
}

// readRedrive finds the owner's policy, even if a killed run has left the limit raised.
func (q *Queue) readRedrive() {
	if json.Unmarshal([]byte(q.attributes[redrive]), &q.redrive) != nil {
		q.redrive = redrivePolicy{} // the target will say what is wrong with it
	}
	var kept string
	kept, q.isRaised = q.tags[raisedTag]
	delete(q.tags, raisedTag)
	if limit, err := strconv.Atoi(kept); err == nil && q.redrive.MaxReceives == raisedLimit {
		q.redrive.MaxReceives = json.Number(strconv.Itoa(limit))
	}
}

// WillRaise reports whether Move will change the queue's RedrivePolicy at the source for a while.
func (im *Importer) WillRaise(q *Queue) bool {
	limit, err := q.redrive.MaxReceives.Int64()
	highest, _ := raisedLimit.Int64()
	return !im.KeepRedrive && !q.Linked && err == nil && limit < highest
}

func (im *Importer) raiseLimit(ctx context.Context, q *Queue) error {
	if !im.WillRaise(q) {
		return nil
	}
	err := q.tagsErr // a later run could not read the limit back
	if err == nil {
		_, err = im.source.TagQueue(ctx, &sqs.TagQueueInput{QueueUrl: &q.url, Tags: map[string]string{raisedTag: q.redrive.MaxReceives.String()}})
	}
	if err == nil {
		q.isRaised = true
		err = setAttributes(ctx, im.source, q.url, attributes{redrive: redrivePolicy{q.redrive.Target, raisedLimit}.String()})
	}
	if err != nil && !isMissingQueue(err) {
		return fmt.Errorf("its maxReceiveCount could not be raised, which --keep-redrive does without: %w", sourceError(err))
	}
	return nil
}

// restoreLimit leaves alone a policy that its owner has changed meanwhile.
func (im *Importer) restoreLimit(ctx context.Context, q *Queue) error {
	if !q.isRaised {
		return nil
	}
	now, err := readAttributes(ctx, im.source, q.url)
	var policy redrivePolicy
	if json.Unmarshal([]byte(now[redrive]), &policy) == nil && policy.MaxReceives == raisedLimit && q.redrive.MaxReceives != "" {
		err = setAttributes(ctx, im.source, q.url, attributes{redrive: redrivePolicy{policy.Target, q.redrive.MaxReceives}.String()})
	}
	if err == nil {
		_, err = im.source.UntagQueue(ctx, &sqs.UntagQueueInput{QueueUrl: &q.url, TagKeys: []string{raisedTag}})
	}
	if err != nil && !isMissingQueue(err) {
		return fmt.Errorf("its maxReceiveCount at the source may not be back at %s; the next run restores it: %w", q.redrive.MaxReceives, sourceError(err))
	}
	return nil
}
