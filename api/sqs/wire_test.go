package sqs_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/server"
)

// raw sends JSON if there is a target, and otherwise a form if there is a body.
func (c *client) raw(route, target, body string) out {
	c.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	r, err := http.NewRequestWithContext(c.t.Context(), method, c.URL+path, strings.NewReader(body))
	require.NoError(c.t, err)
	if target != "" {
		r.Header = http.Header{"Content-Type": {"application/x-amz-json-1.0"}, "X-Amz-Target": {"AmazonSQS." + target}}
	} else if body != "" {
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	return c.do(r)
}

func TestWireFormat(t *testing.T) {
	const (
		path      = "/000000000000/q"
		namespace = ` xmlns="http://queue.amazonaws.com/doc/2012-11-05/">`
		xmlStart  = `<?xml version="1.0" encoding="UTF-8"?>` + "\n"
	)
	c := start(t, server.Config{})
	c.create("q")
	for _, test := range []struct {
		route, target, body string
		status              int
		want                string
	}{
		{"POST /", "ReceiveMessage", `{"QueueUrl":"q","MaxNumberOfMessages":5.0,"Unknown":[1]}`, 200, `{}`},
		{"POST " + path, "ListQueueTags", ``, 200, `{}`},
		{"POST /", "ListQueues", `{"QueueNamePrefix":"z"}`, 200, `{}`},
		{"POST " + path, "ListDeadLetterSourceQueues", `{}`, 200, `{"queueUrls":[]}`},
		{"POST " + path + "/", "PurgeQueue", `{}`, 200, ``},
		{"POST /", "GetQueueUrl", `{"QueueName":"z"}`, 400, `{"__type":"com.amazonaws.sqs#QueueDoesNotExist","message":"The specified queue does not exist."}`},
		{"GET " + path + "?Action=ReceiveMessage", "", "", 200, xmlStart + `<ReceiveMessageResponse` + namespace +
			`<ReceiveMessageResult></ReceiveMessageResult><ResponseMetadata><RequestId>ID</RequestId></ResponseMetadata></ReceiveMessageResponse>`},
		{"POST /1/absent", "", "Action=PurgeQueue&QueueUrl=q", 200, xmlStart + `<PurgeQueueResponse` + namespace +
			`<ResponseMetadata><RequestId>ID</RequestId></ResponseMetadata></PurgeQueueResponse>`},
		{"POST /", "", "Version=2012-11-05", 400, xmlStart + `<ErrorResponse` + namespace + `<Error><Type>Sender</Type><Code>MissingAction</Code>` +
			`<Message>The request has no Action.</Message><Detail/></Error><RequestId>ID</RequestId></ErrorResponse>`},
		{"GET /", "", "", 404, "<UnknownOperationException/>\n"},
	} {
		o := c.raw(test.route, test.target, test.body)
		if id := o.header.Get("X-Amzn-Requestid"); o.status != http.StatusNotFound {
			require.Len(t, id, 36)
			o.raw = strings.ReplaceAll(o.raw, id, "ID")
		}
		require.Equal(t, test.want, o.raw)
		require.Equal(t, test.status, o.status, o.raw)
	}
	require.Equal(t, "AWS.SimpleQueueService.NonExistentQueue;Sender", c.raw("POST /", "PurgeQueue", "{}").header.Get("X-Amzn-Query-Error"))
	for _, body := range []string{`{"MessageBody":5}`, `{"MessageBody":"\ud800"}`, "{\"MessageBody\":\"\xff\"}", `[]`, `{`} {
		require.Equal(t, "MalformedInput", c.raw("POST "+path, "SendMessage", body).Code, body)
	}
	for body, code := range map[string]string{
		"MessageBody=%FF": "InvalidMessageContents", "MessageBody=%z": "MalformedInput", "MessageBody=a&MessageBody=b": "MalformedInput",
		"MessageBody=a&MessageAttribute.0.Name=a": "InvalidParameterValue", "MessageBody=a&MessageAttribute.99999999999.Name=a": "InvalidParameterValue",
	} {
		require.Equal(t, code, c.raw("POST "+path, "", "Action=SendMessage&"+body).Code, body)
	}
	require.Equal(t, "0/0/0", c.counts("q"))
	require.Equal(t, texts{"DelaySeconds": "0"}, c.raw("GET "+path+"?Action=GetQueueAttributes&AttributeName=DelaySeconds", "", "").Attributes)
}

func TestQueueURLs(t *testing.T) {
	c := start(t, server.Config{})
	r := c.request(t.Context(), "CreateQueue", in{"QueueName": "q"})
	r.Host = "localhost:1"
	require.Equal(t, "http://localhost:1/000000000000/q", c.do(r).QueueURL)
	c.Config.Amazon.PublicURL, c.Config.Amazon.Region = "https://queues.example/tierq/", "eu-west-1"
	c.Restart()
	public := c.ok("GetQueueUrl", "", in{"QueueName": "q"}).QueueURL
	require.Equal(t, "https://queues.example/tierq/000000000000/q", public)
	for _, address := range []string{public, "q", "/000000000000/q/", "https://sqs.eu-west-1.amazonaws.com/123456789012/q"} {
		o := c.ok("GetQueueAttributes", "", in{"QueueUrl": address, "AttributeNames": []string{"QueueArn"}})
		require.Equal(t, "arn:aws:sqs:eu-west-1:000000000000:q", o.Attributes["QueueArn"])
	}
}

func TestLongPollWakesWhenALeaseIsShortened(t *testing.T) {
	inBothProtocols(t, server.Config{Now: time.Now}, func(_ *testing.T, c *client) {
		c.send(c.create("q", "ReceiveMessageWaitTimeSeconds", "20"), "a")
		c.ok("ChangeMessageVisibility", "q", handle(c.expect("q", "a")[0]), timeout(1))
		c.expect("q", "a")
	})
}

// brokenPipe is a client that has gone.
type brokenPipe struct{ *httptest.ResponseRecorder }

func (brokenPipe) Write([]byte) (int, error) { return 0, errors.New("broken pipe") }

func TestMessagesOutliveAClientThatLeaves(t *testing.T) {
	inBothProtocols(t, server.Config{}, func(t *testing.T, c *client) {
		poll := in{"QueueUrl": c.create("q.fifo"), "WaitTimeSeconds": 20, "ReceiveRequestAttemptId": "try"}
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		c.Handler().ServeHTTP(httptest.NewRecorder(), c.request(ctx, "ReceiveMessage", poll))
		c.send("q.fifo", "a")
		c.Handler().ServeHTTP(brokenPipe{httptest.NewRecorder()}, c.request(t.Context(), "ReceiveMessage", poll))
		require.Equal(t, "1", c.expect("q.fifo", "a")[0].Attributes["ApproximateReceiveCount"])
		c.expect("q.fifo", "", in{"ReceiveRequestAttemptId": "try"})
	})
}
