package stream

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/internal/frame"
	"github.com/tierq/tierq/internal/wire"
)

var errPartialReply = errors.New("a reply on a stream must be written whole")

// call is one request on a stream, and the http.ResponseWriter of its reply.
type call struct {
	stream  *stream
	id      uint64
	slots   int
	leases  bool // its reply may carry messages, which are released if it is not written
	request *http.Request
	cancel  context.CancelFunc
	message []byte // the frame's buffer, which holds the request's body
	body    requestBody
	url     url.URL
	header  http.Header // the reply's headers; nil until Header is called
}

type requestBody struct{ bytes.Reader }

func (*requestBody) Close() error { return nil }

// newCall returns nil if the stream cannot take the request. The client then sends it by HTTP, which serves or refuses it.
func newCall(s *stream, f *frame.Frame, message []byte) *call {
	rest, onQueue := strings.CutPrefix(f.Path, "/v1/queues/")
	onTopic := false
	if !onQueue {
		rest, onTopic = strings.CutPrefix(f.Path, "/v1/topics/")
	}
	_, operation, _ := strings.Cut(rest, "/")
	served := (onQueue && slices.Contains(s.operations, operation)) || (onTopic && operation == "messages")
	path, err := url.PathUnescape(f.Path)
	if !served || err != nil || !httpguts.ValidHeaderFieldValue(f.Key) {
		return nil
	}
	c := &call{stream: s, id: f.ID, slots: 1 + len(message)/bytesPerSlot, leases: operation == "receive", message: message}
	if c.url.Path = path; path != f.Path {
		c.url.RawPath = f.Path
	}
	var ctx context.Context
	ctx, c.cancel = context.WithCancel(context.Background())
	c.body.Reset(f.Body)
	c.request = s.template.WithContext(ctx)
	c.request.URL, c.request.Body, c.request.ContentLength = &c.url, &c.body, int64(len(f.Body))
	if f.Key != "" {
		c.request.Header = maps.Clone(c.request.Header)
		c.request.Header[wire.IdempotencyHeader] = []string{f.Key}
	}
	return c
}

func (c *call) serve() {
	c.stream.router.ServeHTTP(c, c.request)
	exchange.Recycle(c.message)
	c.stream.finish(c)
}

// WriteReply implements exchange.ReplyWriter.
func (c *call) WriteReply(status int, body []byte) error {
	reply := frame.Frame{Kind: frame.Reply, ID: c.id, Status: uint16(status), Body: body}
	if values := c.header["Retry-After"]; len(values) > 0 {
		seconds, _ := strconv.ParseUint(values[0], 10, 32) // the exchange wrote the number
		reply.RetryAfter = uint32(seconds)
	}
	cancelled := c.request.Context().Err()
	if cancelled != nil {
		reply.Status, reply.Body = exchange.StatusClientGone, nil
	}
	options := frame.SendOptions{Gather: frame.ShouldGather(c.stream.inProgress()), Confirm: c.leases}
	return errors.Join(cancelled, c.stream.conn.Send(&reply, options))
}

func (c *call) Header() http.Header {
	if c.header == nil {
		c.header = http.Header{}
	}
	return c.header
}

// Write and WriteHeader complete http.ResponseWriter. The exchange calls WriteReply in their place.
func (*call) Write([]byte) (int, error) { return 0, errPartialReply }
func (*call) WriteHeader(int)           {}

// SetReadDeadline has nothing to do, since the body is in memory. Without it, http.ResponseController would build an error for each call.
func (*call) SetReadDeadline(time.Time) error { return nil }
