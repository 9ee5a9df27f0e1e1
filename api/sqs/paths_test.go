package sqs_test

import (
	"net/http"
	"net/url"
	"path"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/server"
)

// at makes a call to a path of the server, with headers as names and values in turn.
func (c *client) at(path, action string, input in, headers ...string) out {
	c.t.Helper()
	r := c.request(c.t.Context(), action, input)
	r.URL.Path = path
	for i := 0; i < len(headers); i += 2 {
		if r.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			r.Host = headers[i+1]
		}
	}
	return c.do(r)
}

func TestHardCodedQueueURLsWorkAsPathAndParameter(t *testing.T) {
	shop := key("shopkey", "shop", "", auth.Admin)
	for name, seeds := range map[string][]auth.SecretKey{"open": nil, "with a key": {shop, key("otherkey", "other", "", auth.Admin)}} {
		t.Run(name, func(t *testing.T) {
			config := server.Config{Seeds: seeds, Amazon: amazon.Config{PublicURL: "https://queues.example/team/mq"}}
			inBothProtocols(t, config, func(t *testing.T, c *client) {
				if seeds != nil {
					c = c.as(shop)
				}
				handedOut := c.ok("CreateQueue", "", in{"QueueName": "q"}).QueueURL
				account := path.Base(path.Dir(handedOut))
				for _, address := range []string{
					handedOut, "http://localhost:9324/" + account + "/q", "http://localhost:9324//" + account + "/q/",
					"http://elasticmq:9324/queue/q", "http://localhost:9324/queue/q/", "http://localhost:9324/q",
					"https://sqs.eu-west-1.amazonaws.com/123456789012/q", "http://localhost:4566/queue/eu-west-1/" + account + "/q",
				} {
					parsed, err := url.Parse(address)
					require.NoError(t, err)
					for _, o := range []out{
						c.at("/", "SendMessage", in{"MessageBody": "a", "QueueUrl": address}),
						c.at(parsed.Path, "SendMessage", in{"MessageBody": "a", "QueueUrl": address}),
						c.at(parsed.Path, "SendMessage", in{"MessageBody": "a"}),
					} {
						require.Equal(t, http.StatusOK, o.status, "%s: %s", address, o.raw)
					}
				}
				counted := c.at("/team/mq", "GetQueueAttributes", in{"QueueUrl": "localhost:9324/queue/q", "AttributeNames": []string{"All"}})
				require.Equal(t, "24", counted.Attributes["ApproximateNumberOfMessages"], counted.raw)
				require.Equal(t, "AWS.SimpleQueueService.NonExistentQueue", c.at("/queue/absent", "PurgeQueue", nil).Code)
			})
		})
	}
}

func TestRefusalsAreInTheCallersProtocol(t *testing.T) {
	inBothProtocols(t, server.Config{}, func(t *testing.T, c *client) {
		c.create("q")
		contentType := map[bool]string{false: "application/x-amz-json-1.0", true: "text/xml"}[c.query]
		for _, test := range []struct{ header, value, code, message string }{
			{"Host", "tierq:9324", "AccessDenied", "not local"},
			{"X-Forwarded-For", "127.0.0.1", "AccessDenied", "proxy"},
			{"Origin", "https://site.example", "AccessDenied", "another site"},
			{"Tierq-Tenant", "absent", "AccessDenied", "tenant"},
			{"Content-Encoding", "br", "UnsupportedMediaType", "use gzip"},
			{"Content-Encoding", "gzip", "InvalidParameterValue", "not a whole gzip stream"},
		} {
			for _, path := range []string{"/", "/queue/q", "/000000000000/q"} {
				o := c.at(path, "SendMessage", in{"QueueUrl": "q", "MessageBody": "a"}, test.header, test.value)
				require.Equal(t, []string{contentType, test.code}, []string{o.header.Get("Content-Type"), o.Code}, o.raw)
				require.Contains(t, o.Message, test.message)
			}
		}
		require.Equal(t, "0/0/0", c.counts("q"))
	})
}

func TestAFormToAMistypedNativePathGetsANativeRefusal(t *testing.T) {
	c := start(t, server.Config{})
	for _, path := range []string{"/v1/queue/q", "/queues/q/messages", "/healthz"} {
		r := c.request(t.Context(), "", nil)
		r.URL.Path, r.Header = path, http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
		response, err := http.DefaultClient.Do(r)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, "application/problem+json", response.Header.Get("Content-Type"), path)
	}
}

func TestTheRequestsTraceHeaderBecomesEachMessages(t *testing.T) {
	const ofRequest, own = "Root=1-00000001-00000000000000000000000a;Sampled=1", "Root=1-00000002-00000000000000000000000b"
	inBothProtocols(t, server.Config{}, func(t *testing.T, c *client) {
		c.create("q")
		sent := c.at("/queue/q", "SendMessage", in{"MessageBody": "a"}, "X-Amzn-Trace-Id", ofRequest)
		require.Empty(t, sent.MD5OfMessageSystemAttributes)
		c.at("/queue/q", "SendMessageBatch", in{"Entries": []in{
			{"Id": "b", "MessageBody": "b"},
			{"Id": "c", "MessageBody": "c", "MessageSystemAttributes": in{"AWSTraceHeader": text(own)}},
		}}, "X-Amzn-Trace-Id", ofRequest)
		var traces []string
		for _, m := range c.expect("q", "a,b,c") {
			traces = append(traces, m.Attributes["AWSTraceHeader"])
		}
		require.Equal(t, []string{ofRequest, ofRequest, own}, traces)
	})
}
