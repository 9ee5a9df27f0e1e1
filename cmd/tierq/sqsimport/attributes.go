package sqsimport

import (
	"context"
	"maps"
	"strconv"
	"strings"

	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/tierq/tierq/internal/wire"
)

// These are the attributes that need more than copying.
const (
	queueARN     = "QueueArn"
	createdAt    = "CreatedTimestamp"
	fifoQueue    = "FifoQueue"
	managedSSE   = "SqsManagedSseEnabled"
	kmsKey       = "KmsMasterKeyId"
	redrive      = "RedrivePolicy"
	redriveAllow = "RedriveAllowPolicy"
	accessPolicy = "Policy"
)

// attributes are a queue's SQS attributes. Those of a tierq queue also have its id, under the name of its header.
type attributes map[string]string

func readAttributes(ctx context.Context, from *sqs.Client, url string) (attributes, error) {
	reply, err := from.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{
		QueueUrl: &url, AttributeNames: []types.QueueAttributeName{types.QueueAttributeNameAll},
	})
	if err != nil {
		return nil, err
	}
	all := attributes{}
	maps.Copy(all, reply.Attributes)
	if raw, ok := awsmiddleware.GetRawResponse(reply.ResultMetadata).(*smithyhttp.Response); ok {
		all[wire.QueueIDHeader] = raw.Header.Get(wire.QueueIDHeader)
	}
	return all, nil
}

func (a attributes) isOn(name string) bool { return strings.EqualFold(a[name], "true") }

func (a attributes) isEncrypted() bool { return a.isOn(managedSSE) || a[kmsKey] != "" }

// isSameQueue also holds of two queues without ids that were created in the same second, which is the safe guess.
func (a attributes) isSameQueue(b attributes) bool {
	return a[wire.QueueIDHeader] == b[wire.QueueIDHeader] && a[createdAt] == b[createdAt]
}

func (a attributes) counts() Counts {
	count := func(suffix string) int64 {
		n, _ := strconv.ParseInt(a["ApproximateNumberOfMessages"+suffix], 10, 64) // a server that gives no count is taken to hide nothing
		return n
	}
	return Counts{Visible: count(""), InFlight: count("NotVisible"), Delayed: count("Delayed")}
}

// arnPrefix is what comes before a queue's name in its ARN.
func (a attributes) arnPrefix() string { return a[queueARN][:strings.LastIndex(a[queueARN], ":")+1] }

// isSetting is false of what only describes a queue, and of values that ask for nothing.
func isSetting(name, value string) bool {
	switch name {
	case queueARN, createdAt, "LastModifiedTimestamp", fifoQueue, wire.QueueIDHeader:
		return false
	case managedSSE, "ContentBasedDeduplication":
		return strings.EqualFold(value, "true")
	}
	return value != "" && !strings.HasPrefix(name, "Approximate")
}

// settingsFor returns the attributes to give the target's queue. The ARNs in them name the target's region and account.
func (q *Queue) settingsFor(target attributes) attributes {
	settings := attributes{}
	for name, value := range q.attributes {
		if from := q.attributes.arnPrefix(); from != "" {
			value = strings.ReplaceAll(value, from, target.arnPrefix())
		}
		if isSetting(name, value) {
			settings[name] = value
		}
	}
	if q.redrive.Target != "" {
		settings[redrive] = redrivePolicy{target.arnPrefix() + q.redrive.queue(), q.redrive.MaxReceives}.String()
	}
	return settings
}
