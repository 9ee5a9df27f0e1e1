package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	json "github.com/goccy/go-json/v2"

	"github.com/tierq/tierq/internal/wire"
)

// call is one request, which may be tried several times.
type call struct {
	method, path   string
	codec          wire.Codec
	body           []byte
	idempotencyKey string
	ifMatch        string
	repeatable     bool               // it may be retried even if an earlier try may have taken effect
	maxTries       int                // zero: as many as fit in RetryFor
	timeout        time.Duration      // the limit on each try; zero means none
	streamable     bool               // it may go on the stream: it sends, receives or settles, and its reply should be small
	undo           func(reply []byte) // if not nil, takes a reply that came on the stream after the caller had left

	mayHaveRepeated bool // a try that failed may have taken effect

	// readers counts the readers of body that net/http may still use, which it can do after Do returns.
	readers atomic.Int32
}

// managementTries is how often a call in JSON is tried. It is low because a person is usually waiting.
const managementTries = 3

// do makes a call in JSON. request and reply may be nil.
func (c *Client) do(ctx context.Context, method, path string, request, reply any) (err error) {
	k := &call{
		method: method, path: path, codec: wire.JSON{},
		repeatable: method == http.MethodGet || method == http.MethodPut, maxTries: managementTries,
	}
	if method == http.MethodGet {
		k.timeout = c.options.Timeout // other methods have no timeout, since they may take long
	}
	if request != nil {
		if k.body, err = json.Marshal(request); err != nil {
			return fmt.Errorf("encode the request: %w", err)
		}
	}
	return c.retry(ctx, k, reply)
}

// fetch is do for a reply of type T.
func fetch[T any](ctx context.Context, c *Client, method, path string, request any) (reply T, err error) {
	err = c.do(ctx, method, path, request, &reply)
	return reply, err
}

// encodeQuery leaves out the parameters whose value is empty.
func encodeQuery(parameters map[string]string) string {
	query := url.Values{}
	for name, value := range parameters {
		if value != "" {
			query.Set(name, value)
		}
	}
	return query.Encode()
}

// formatCount returns "" for zero, so that encodeQuery leaves the parameter to the server's default.
func formatCount(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

// maxPooled keeps one huge batch from pinning its buffer.
const maxPooled = 4 << 20

var buffers = sync.Pool{New: func() any { return new([]byte) }}

func takeBuffer() []byte { return (*buffers.Get().(*[]byte))[:0] } //nolint:forcetypeassert // the pool's only type

func recycle(buf []byte) {
	if cap(buf) <= maxPooled {
		buffers.Put(&buf)
	}
}

// post makes a call in MessagePack. It takes ownership of the body's buffer, and recycles it.
func (c *Client) post(ctx context.Context, k *call, reply wire.Packable) error {
	k.method, k.codec = http.MethodPost, wire.MessagePack{}
	k.timeout += c.options.Timeout
	err := c.retry(ctx, k, reply)
	if k.readers.Load() == 0 {
		recycle(k.body)
	}
	return err
}

// try makes the call once, on the stream if it can.
func (c *Client) try(ctx context.Context, k *call) (contentType string, body []byte, err error) {
	body, err = c.streams.try(ctx, k)
	if errors.Is(err, errUseHTTP) {
		return c.tryHTTP(ctx, k)
	}
	if _, refused := errors.AsType[*Error](err); err != nil && !refused {
		err = &url.Error{Op: "Post", URL: c.base + k.path, Err: err} // as net/http reports it
	}
	return k.codec.ContentType(), body, err
}

func (c *Client) tryHTTP(ctx context.Context, k *call) (contentType string, body []byte, err error) {
	if k.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, k.timeout)
		defer cancel()
	}
	response, err := c.roundTrip(ctx, k)
	if err != nil {
		return "", nil, err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return "", nil, readError(response)
	}
	if body, err = readBody(response); err != nil {
		return "", nil, fmt.Errorf("read the reply: %w", err)
	}
	return response.Header.Get("Content-Type"), body, nil
}

// open makes a call once, and returns its reply as a stream for the caller to close.
func (c *Client) open(ctx context.Context, k *call) (body io.ReadCloser, contentType string, err error) {
	response, err := c.roundTrip(ctx, k)
	if err != nil {
		return nil, "", err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, response.Header.Get("Content-Type"), nil
	}
	defer response.Body.Close()
	return nil, "", readError(response)
}

func (c *Client) roundTrip(ctx context.Context, k *call) (*http.Response, error) {
	// The trace shows when net/http has finished with the body. A body with its own Close would show that too,
	// but net/http would then write the headers separately.
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(wrote httptrace.WroteRequestInfo) {
		if wrote.Err == nil {
			k.readers.Add(-1)
		}
	}})
	k.readers.Add(1)
	r, err := http.NewRequestWithContext(ctx, k.method, c.base+k.path, bytes.NewReader(k.body))
	if err != nil {
		return nil, err
	}
	reopen := r.GetBody
	r.GetBody = func() (io.ReadCloser, error) {
		k.readers.Add(1)
		return reopen()
	}
	r.Header.Set("Content-Type", k.codec.ContentType())
	r.Header.Set("Accept", k.codec.ContentType())
	if k.idempotencyKey != "" {
		r.Header.Set(wire.IdempotencyHeader, k.idempotencyKey)
	}
	if k.ifMatch != "" {
		r.Header.Set("If-Match", k.ifMatch)
	}
	c.options.identify(r.Header)
	return c.options.HTTP.Do(r)
}

// readBody never uses a pooled buffer, because received message bodies are slices of its result and belong to the caller.
func readBody(response *http.Response) ([]byte, error) {
	if response.ContentLength < 0 || response.ContentLength > wire.MaxBytes {
		return io.ReadAll(io.LimitReader(response.Body, wire.MaxBytes+1))
	}
	body := make([]byte, response.ContentLength)
	_, err := io.ReadFull(response.Body, body)
	return body, err
}

// decode fills reply from the body. It skips fields that only a newer server knows.
func (c *Client) decode(contentType string, body []byte, reply any) (err error) {
	if packable, ok := reply.(wire.Packable); ok && contentType == (wire.MessagePack{}).ContentType() {
		err = wire.MessagePack{}.DecodeReply(body, packable)
	} else if reply != nil {
		err = json.Unmarshal(body, reply)
	}
	if err != nil {
		return fmt.Errorf("the reply from %s is not tierq's: %w", c.base, err)
	}
	return nil
}
