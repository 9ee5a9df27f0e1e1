package sqsimport

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/tierq/tierq/internal/await"
)

// batchSize is the most messages in one SQS call.
const batchSize = 10

// leases keeps received messages hidden at the source, so that none is received twice. It ignores errors: a message whose
// lease lapses comes back and is deduplicated, and one that is not released comes back a little later.
type leases struct {
	source *sqs.Client
	url    string

	mu       sync.Mutex        // guards receipts
	receipts map[string]string // by MessageId
}

func (l *leases) hold(messages []types.Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, m := range messages {
		l.receipts[aws.ToString(m.MessageId)] = aws.ToString(m.ReceiptHandle)
	}
}

func (l *leases) forget(messages []types.Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, m := range messages {
		delete(l.receipts, aws.ToString(m.MessageId))
	}
}

func (l *leases) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.receipts)
}

// keep extends the leases until ctx ends.
func (l *leases) keep(ctx context.Context, visibility time.Duration) {
	for await.Pause(ctx, visibility/3, nil) {
		l.hideFor(ctx, visibility)
	}
}

func (l *leases) hideFor(ctx context.Context, visibility time.Duration) {
	l.mu.Lock()
	receipts := slices.Collect(maps.Values(l.receipts))
	l.mu.Unlock()
	var calls sync.WaitGroup
	for some := range slices.Chunk(receipts, batchSize) {
		request := &sqs.ChangeMessageVisibilityBatchInput{QueueUrl: &l.url}
		for i := range some {
			request.Entries = append(request.Entries, types.ChangeMessageVisibilityBatchRequestEntry{
				Id: new(strconv.Itoa(i)), ReceiptHandle: &some[i], VisibilityTimeout: int32(visibility.Seconds()),
			})
		}
		calls.Go(func() { _, _ = l.source.ChangeMessageVisibilityBatch(ctx, request) })
	}
	calls.Wait()
}
