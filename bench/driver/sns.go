package driver

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"unsafe"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sns"
	"github.com/aws/aws-sdk-go-v2/service/sns/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/tierq/tierq/internal/wire"
)

// tierqSNS publishes to an SNS topic, and consumes one of the SQS queues that it delivers to.
type tierqSNS struct {
	*tierqSDK
	topic *string
}

// Subscribe asks for raw delivery, so that the bodies are those of the other drivers.
func (d *tierqSDK) Subscribe(ctx context.Context, name string) (Driver, error) {
	subscribed := &tierqSDK{tierqServer: d.subscribed(name), key: d.key}
	operator := subscribed.connect()
	defer operator.Close()
	if err := operator.Create(ctx, wire.Settings{}); err != nil {
		return nil, err
	}
	c, err := subscribed.open(ctx, 0)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	const arn = sqstypes.QueueAttributeNameQueueArn
	queue, err := c.sdk.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{QueueUrl: c.queueURL, AttributeNames: []sqstypes.QueueAttributeName{arn}})
	if err != nil {
		return nil, err
	}
	topic, err := c.sns().CreateTopic(ctx, &sns.CreateTopicInput{Name: new(topicName)})
	if err != nil {
		return nil, err
	}
	_, err = c.sns().Subscribe(ctx, &sns.SubscribeInput{
		TopicArn: topic.TopicArn, Protocol: new("sqs"), Endpoint: new(queue.Attributes[string(arn)]),
		Attributes: map[string]string{"RawMessageDelivery": "true"},
	})
	return tierqSNS{subscribed, topic.TopicArn}, err
}

// sns returns a client with the endpoint, the key and the connections of the SQS one.
func (c *sdkConn) sns() *sns.Client {
	o := c.sdk.Options()
	return sns.New(sns.Options{Region: o.Region, BaseEndpoint: o.BaseEndpoint, HTTPClient: c, Retryer: o.Retryer, Credentials: o.Credentials})
}

func (d tierqSNS) Producer(ctx context.Context) (Producer, error) {
	c, err := d.open(ctx, 0)
	if err != nil {
		return nil, err
	}
	return snsProducer{c, c.sns(), d.topic}, nil
}

type snsProducer struct {
	*sdkConn
	publisher *sns.Client
	topic     *string
}

func (p snsProducer) Send(ctx context.Context, bodies [][]byte) error {
	for batch := range slices.Chunk(bodies, sqsMaxBatch) {
		entries := make([]types.PublishBatchRequestEntry, len(batch))
		for i, body := range batch {
			entries[i].Id, entries[i].Message = new(strconv.Itoa(i)), new(unsafe.String(unsafe.SliceData(body), len(body)))
		}
		reply, err := p.publisher.PublishBatch(ctx, &sns.PublishBatchInput{TopicArn: p.topic, PublishBatchRequestEntries: entries})
		if err != nil {
			return err
		}
		if len(reply.Failed) > 0 {
			return fmt.Errorf("%d publishes were refused, the first as %s", len(reply.Failed), aws.ToString(reply.Failed[0].Code))
		}
	}
	return nil
}
