package sqsimport

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/goccy/go-json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/client"
)

// Survey reads the chosen queues and their dead-letter queues, and compares them with the target's. It changes nothing.
func (im *Importer) Survey(ctx context.Context) ([]*Queue, error) {
	fresh, err := im.choose(ctx)
	if err != nil {
		return nil, err
	}
	all := map[string]*Queue{}
	for len(fresh) > 0 {
		for _, q := range fresh {
			all[q.Name] = q
		}
		if err := im.each(ctx, fresh, im.inspect); err != nil {
			return nil, err
		}
		if fresh, err = im.findDeadLetterQueues(ctx, fresh, all); err != nil {
			return nil, err
		}
	}
	return slices.SortedFunc(maps.Values(all), func(a, b *Queue) int { return cmp.Compare(a.Name, b.Name) }), nil
}

// each calls do for several queues at once, and stops at the first error.
func (im *Importer) each(ctx context.Context, queues []*Queue, do func(context.Context, *Queue) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(im.Concurrency)
	for _, q := range queues {
		group.Go(func() error { return q.wrap(do(ctx, q)) })
	}
	return group.Wait()
}

func (q *Queue) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("queue %s: %w", q.Name, err)
}

func (q *Queue) note(format string, args ...any) {
	q.Notes = append(q.Notes, fmt.Sprintf(format, args...))
}

func (im *Importer) choose(ctx context.Context) (chosen []*Queue, err error) {
	if len(im.Names) > 0 {
		for _, name := range slices.Compact(slices.Sorted(slices.Values(im.Names))) {
			chosen = append(chosen, &Queue{Name: name})
		}
		return chosen, im.each(ctx, chosen, im.locate)
	}
	request := &sqs.ListQueuesInput{MaxResults: aws.Int32(1000)} // without a maximum, SQS gives no second page
	if im.Prefix != "" {
		request.QueueNamePrefix = &im.Prefix
	}
	for pages := sqs.NewListQueuesPaginator(im.source, request); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, sourceError(err)
		}
		for _, url := range page.QueueUrls {
			if name := path.Base(url); strings.HasPrefix(name, im.Prefix) { // a server that ignores the prefix must not widen the import
				chosen = append(chosen, &Queue{Name: name, url: url})
			}
		}
	}
	return chosen, nil
}

func (im *Importer) locate(ctx context.Context, q *Queue) error {
	reply, err := im.source.GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: &q.Name})
	if err == nil {
		q.url = aws.ToString(reply.QueueUrl)
	}
	return sourceError(err)
}

// findDeadLetterQueues returns those of the queues' dead-letter queues that are not yet known.
func (im *Importer) findDeadLetterQueues(ctx context.Context, queues []*Queue, known map[string]*Queue) (found []*Queue, err error) {
	for _, q := range queues {
		linked := &Queue{Name: q.redrive.queue(), Linked: true}
		if linked.Name == "" || known[linked.Name] != nil {
			continue
		}
		if err := im.locate(ctx, linked); err == nil {
			known[linked.Name], found = linked, append(found, linked)
		} else if !isMissingQueue(err) { // Define reports a link that leads nowhere
			return nil, linked.wrap(err)
		}
	}
	return found, nil
}

func (im *Importer) inspect(ctx context.Context, q *Queue) (err error) {
	if q.attributes, err = readAttributes(ctx, im.source, q.url); err != nil {
		return sourceError(err)
	}
	q.tags = map[string]string{}
	if reply, err := im.source.ListQueueTags(ctx, &sqs.ListQueueTagsInput{QueueUrl: &q.url}); err == nil {
		maps.Copy(q.tags, reply.Tags)
	} else if isTransient(err) || ctx.Err() != nil {
		return sourceError(err)
	} else {
		q.tagsErr = err
		q.note("its tags could not be read: %s", reasonOf(err))
	}
	q.Source = q.attributes.counts()
	q.readRedrive()
	return im.compare(ctx, q)
}

// compare looks at the target's queue of the same name, if there is one.
func (im *Importer) compare(ctx context.Context, q *Queue) error {
	info, err := im.target.Queue(q.Name).Info(ctx)
	if client.CodeOf(err) == "queue_not_found" {
		return nil
	} else if err != nil {
		return err
	}
	target, err := readAttributes(ctx, im.targetSQS, q.Name)
	_, isUnfinished := info.Tags[unfinishedTag]
	switch {
	case err != nil:
		return targetError(err)
	case q.attributes.isSameQueue(target):
		return ErrSameServer
	case info.Topic != nil:
		return fmt.Errorf("in tierq it is a subscription, which takes no sends: %w", ErrMismatch)
	case q.attributes.isOn(fifoQueue) != target.isOn(fifoQueue):
		return fmt.Errorf("it is FIFO on one server and standard on the other: %w", ErrMismatch)
	case isUnfinished:
		return nil
	case q.attributes.isEncrypted() && !target.isEncrypted() && !q.Linked:
		return fmt.Errorf("it is encrypted at the source but not in tierq: %w", ErrMismatch)
	}
	q.Existed = true
	if info.DedupWindow != nil && float64(*info.DedupWindow) < deletePatience.Seconds() {
		q.note("its dedup_window_seconds of %v in tierq is too short to catch every retry, so a message may arrive twice", *info.DedupWindow)
	}
	q.noteDifferences("", q.settingsFor(target), target)
	q.noteDifferences("the tag ", q.tags, info.Tags)
	return nil
}

func (q *Queue) noteDifferences(kind string, source, target map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(source)) {
		if kept, isSet := target[name]; !isSet {
			q.note("%s%s stays unset in tierq, and is %.200s at the source", kind, name, source[name])
		} else if canonical(kept) != canonical(source[name]) {
			q.note("%s%s stays %.200s in tierq, and is %.200s at the source", kind, name, kept, source[name])
		}
	}
}

// canonical removes the differences in spelling between equal JSON documents.
func canonical(text string) string {
	if value := jsontext.Value(text); value.Kind() == '{' && value.Canonicalize() == nil {
		return string(value)
	}
	return text
}
