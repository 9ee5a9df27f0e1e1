// Package client calls tierq's native HTTP API. A [Queue] and a [Topic] have one method for each call,
// a [Producer] batches concurrent sends, and [Queue.Consume] runs a handler for each message.
//
// Invariant: a call is repeated only where that is harmless, and a message is acknowledged only
// after its handler has succeeded. The token goes only to the server that was given. It needs no cgo.
package client

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/tierq/tierq/internal/wire"
)

const (
	// idleConnections is how many concurrent callers can keep reusing their connections.
	idleConnections = 256
	// writeBuffer lets a typical batch leave in one write. Large reads bypass the read buffer.
	writeBuffer = 128 << 10
	// idleTimeout frees the buffers of a burst's connections.
	idleTimeout = 30 * time.Second

	defaultRetryFor = 30 * time.Second
	defaultTimeout  = time.Minute
)

// Options set up a Client. All may be left out.
type Options struct {
	Token  string       // a key's token, or the operator's
	Tenant string       // the tenant in which the operator's token acts
	TLS    *tls.Config  // for a private certificate authority; ignored if HTTP is set
	HTTP   *http.Client // if set, it makes every call, and there is no stream
	// DisableStream makes each call an HTTP request. Otherwise small calls about messages share one WebSocket, where the server offers it.
	DisableStream bool
	// RetryFor is how long a failing call is repeated: 30 s if zero, and not at all if negative.
	// Keep it below the queue's deduplication window.
	RetryFor time.Duration
	// Timeout bounds each try of a read, or of a call about messages, beyond a receive's wait: a minute if zero.
	Timeout time.Duration
}

// Client talks to one server. It is safe for concurrent use.
type Client struct {
	base    string
	options Options
	streams *streams // nil if every call goes by HTTP
}

// New returns a client of the server at a URL such as http://127.0.0.1:9324. It does not connect.
func New(serverURL string, options Options) (*Client, error) {
	u, err := url.Parse(serverURL)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || strings.ContainsAny(serverURL, "@?#") {
		return nil, errors.New("the server's URL must be like http://127.0.0.1:9324, without a user or a query")
	}
	options.Token = strings.TrimSpace(options.Token)
	if !fitsHeader(options.Token) || !fitsHeader(options.Tenant) {
		return nil, errors.New("the token and the tenant must have no control characters")
	}
	options.RetryFor, options.Timeout = cmp.Or(options.RetryFor, defaultRetryFor), cmp.Or(options.Timeout, defaultTimeout)
	streams := newStreams(u, options)
	options.HTTP = cmp.Or(options.HTTP, &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: options.TLS, DisableCompression: true,
			MaxIdleConnsPerHost: idleConnections, IdleConnTimeout: idleTimeout, WriteBufferSize: writeBuffer,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})
	return &Client{base: strings.TrimRight(u.String(), "/"), options: options, streams: streams}, nil
}

// fitsHeader reports whether net/http accepts the value in a header. Its own refusal looks like a network error, and would be retried.
func fitsHeader(value string) bool { return !strings.ContainsFunc(value, unicode.IsControl) }

// identify adds the headers that say who is calling.
func (o *Options) identify(header http.Header) {
	if o.Token != "" {
		header.Set("Authorization", "Bearer "+o.Token)
	}
	if o.Tenant != "" {
		header.Set(wire.TenantHeader, o.Tenant)
	}
}

// Close drops idle connections, and closes the stream once its calls have ended.
func (c *Client) Close() {
	c.streams.close()
	c.options.HTTP.CloseIdleConnections()
}
