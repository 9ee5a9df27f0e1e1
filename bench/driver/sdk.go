package driver

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"unsafe"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/tierq/tierq/bench/process"
	"github.com/tierq/tierq/internal/wire"
)

// tierqSDK uses Amazon's SDK for Go, which signs every request and checks every digest. The server
// has a key, so it checks the signatures. The SDK is given its endpoint and key, and looks for no others.
type tierqSDK struct {
	*tierqServer
	key wire.NewKey
}

func (d *tierqSDK) Start(ctx context.Context, group *process.Group, dir string) error {
	d.setup.RootToken = cmp.Or(d.setup.RootToken, rand.Text()+rand.Text())
	if err := d.tierqServer.Start(ctx, group, dir); err != nil {
		return err
	}
	operator := d.connect()
	defer operator.Close()
	return operator.Call(ctx, http.MethodPost, "/v1/keys", wire.KeyRequest{Tenant: "default", Scopes: []string{"send", "consume", "read", "admin"}}, &d.key)
}

func (d *tierqSDK) Producer(ctx context.Context) (Producer, error) { return d.open(ctx, 0) }

func (d *tierqSDK) Consumer(ctx context.Context, batch int) (Consumer, error) {
	return d.open(ctx, min(batch, sqsMaxBatch))
}

func (d *tierqSDK) open(ctx context.Context, batch int) (*sdkConn, error) {
	key := aws.Credentials{AccessKeyID: d.key.ID, SecretAccessKey: d.key.Secret}
	c := &sdkConn{client: http.Client{Transport: &http.Transport{WriteBufferSize: httpBufferBytes, ReadBufferSize: httpBufferBytes}, Timeout: callTimeout}, batch: int32(batch)}
	c.sdk = sqs.New(sqs.Options{
		Region: "us-east-1", BaseEndpoint: new(d.URL()), HTTPClient: c, Retryer: aws.NopRetryer{},
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return key, nil }),
	})
	found, err := c.sdk.GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: new(d.queue())})
	if err != nil {
		return nil, err
	}
	c.queueURL = found.QueueUrl
	return c, nil
}

type sdkConn struct {
	client   http.Client
	sdk      *sqs.Client
	queueURL *string
	batch    int32
	held     []types.DeleteMessageBatchRequestEntry
}

// Do hides the WriteTo method of the request's body. The SDK closes that body when the reply begins, and WriteTo then
// fails. If the reply was quicker than net/http's last look at the body, net/http would hang up in the middle of it.
func (c *sdkConn) Do(request *http.Request) (*http.Response, error) {
	request.Body = struct{ io.ReadCloser }{request.Body}
	return c.client.Do(request) //nolint:gosec // the endpoint is the benchmark's own server
}

func (c *sdkConn) Close() error {
	c.client.CloseIdleConnections()
	return nil
}

func (c *sdkConn) Send(ctx context.Context, bodies [][]byte) error {
	for batch := range slices.Chunk(bodies, sqsMaxBatch) {
		entries := make([]types.SendMessageBatchRequestEntry, len(batch))
		for i, body := range batch {
			entries[i].Id, entries[i].MessageBody = new(strconv.Itoa(i)), new(unsafe.String(unsafe.SliceData(body), len(body)))
		}
		reply, err := c.sdk.SendMessageBatch(ctx, &sqs.SendMessageBatchInput{QueueUrl: c.queueURL, Entries: entries})
		if err != nil {
			return err
		}
		if len(reply.Failed) > 0 {
			return refusedEntries(reply.Failed)
		}
	}
	return nil
}

func (c *sdkConn) Receive(ctx context.Context, visit func([]byte)) error {
	if err := c.Ack(ctx); err != nil {
		return err
	}
	reply, err := c.sdk.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{QueueUrl: c.queueURL, MaxNumberOfMessages: c.batch, WaitTimeSeconds: sqsWaitSeconds})
	if err != nil {
		return err
	}
	for i, m := range reply.Messages {
		body := aws.ToString(m.Body)
		visit(unsafe.Slice(unsafe.StringData(body), len(body)))
		c.held = append(c.held, types.DeleteMessageBatchRequestEntry{Id: new(strconv.Itoa(i)), ReceiptHandle: m.ReceiptHandle})
	}
	return nil
}

func (c *sdkConn) Ack(ctx context.Context) error {
	if len(c.held) == 0 {
		return nil
	}
	reply, err := c.sdk.DeleteMessageBatch(ctx, &sqs.DeleteMessageBatchInput{QueueUrl: c.queueURL, Entries: c.held})
	c.held = c.held[:0]
	if err == nil && len(reply.Failed) > 0 {
		return refusedEntries(reply.Failed)
	}
	return err
}

func refusedEntries(failed []types.BatchResultErrorEntry) error {
	return fmt.Errorf("%d entries were refused, the first as %s", len(failed), aws.ToString(failed[0].Code))
}
