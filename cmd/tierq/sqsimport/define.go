package sqsimport

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/tierq/tierq/client"
)

// unfinishedTag is on a queue of the target from its creation until it has all its settings. It tells the next run
// that the queue is the import's own, and not one whose settings somebody chose.
const unfinishedTag = "tierq-import-unfinished"

// Define creates the queues that the target lacks. It notes each attribute that the target refuses.
func (im *Importer) Define(ctx context.Context, queues []*Queue) error {
	queues = slices.DeleteFunc(slices.Clone(queues), func(q *Queue) bool { return q.Existed })
	// A link needs its dead-letter queue, and may be older than the RedriveAllowPolicy that would now refuse it.
	for _, step := range []func(context.Context, *Queue) error{im.create, im.configure, im.finish} {
		if err := im.each(ctx, queues, step); err != nil {
			return err
		}
	}
	return nil
}

// create is native, because SQS's CreateQueue would give a retention to a queue that has none at the source.
func (im *Importer) create(ctx context.Context, q *Queue) error {
	_, err := im.target.Queue(q.Name).Put(ctx, client.Settings{
		FIFO: new(q.attributes.isOn(fifoQueue)), Tags: map[string]string{unfinishedTag: "true"},
	})
	return err
}

func isPolicy(name string) bool { return name == redriveAllow || name == accessPolicy }

func (im *Importer) configure(ctx context.Context, q *Queue) error {
	return im.copyAttributes(ctx, q, func(name string) bool { return !isPolicy(name) })
}

func (im *Importer) finish(ctx context.Context, q *Queue) error {
	if err := im.copyAttributes(ctx, q, isPolicy); err != nil {
		return err
	}
	target := im.target.Queue(q.Name)
	_, err := target.Put(ctx, client.Settings{Tags: q.tags}) // which replaces unfinishedTag
	if isRefusal(err) {
		q.note("its tags were not carried over: %v", err)
		_, err = target.Put(ctx, client.Settings{Tags: map[string]string{}})
	}
	return err
}

// copyAttributes sets the attributes that pick accepts. If the target refuses them, it sets them one by one.
func (im *Importer) copyAttributes(ctx context.Context, q *Queue, pick func(name string) bool) error {
	target, err := readAttributes(ctx, im.targetSQS, q.Name)
	if err != nil {
		return targetError(err)
	}
	settings := q.settingsFor(target)
	if maps.DeleteFunc(settings, func(name, _ string) bool { return !pick(name) }); len(settings) == 0 {
		return nil
	}
	if err := setAttributes(ctx, im.targetSQS, q.Name, settings); !isRefusal(targetError(err)) {
		return targetError(err)
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		switch err := targetError(setAttributes(ctx, im.targetSQS, q.Name, attributes{name: settings[name]})); {
		case err == nil:
		case name == managedSSE || name == kmsKey:
			return fmt.Errorf("it is encrypted at the source, and tierq would not encrypt it: %w", err)
		case isRefusal(err):
			q.note("%s was not carried over: %v", name, err)
		default:
			return err
		}
	}
	return nil
}

func setAttributes(ctx context.Context, on *sqs.Client, url string, values attributes) error {
	_, err := on.SetQueueAttributes(ctx, &sqs.SetQueueAttributesInput{QueueUrl: &url, Attributes: values})
	return err
}
