// Package client calls tierq's native HTTP API.
//
// Invariant: it needs no cgo, and sends its token only to the server that it was given.
package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	json "github.com/goccy/go-json/v2"

	"github.com/tierq/tierq/internal/wire"
)

// idleConnections lets that many concurrent callers reuse their connections.
const idleConnections = 64

// Options set up a Client. All may be left out.
type Options struct {
	Token  string      // a key's token, or the operator's
	Tenant string      // where the operator acts
	TLS    *tls.Config // for a private certificate authority; ignored with HTTP
	HTTP   *http.Client
}

// Client talks to one server. It is safe for concurrent use.
type Client struct {
	base    string
	options Options
}

// New returns a client of the server at a URL such as http://127.0.0.1:9324. It does not connect.
func New(serverURL string, options Options) (*Client, error) {
	u, err := url.Parse(serverURL)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || strings.ContainsAny(serverURL, "@?#") {
		return nil, errors.New("the server's URL must be like http://127.0.0.1:9324, without a user or a query")
	}
	options.Token = strings.TrimSpace(options.Token)
	options.HTTP = cmp.Or(options.HTTP, &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: options.TLS, MaxIdleConnsPerHost: idleConnections},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})
	return &Client{base: strings.TrimRight(u.String(), "/"), options: options}, nil
}

// Close drops idle connections.
func (c *Client) Close() { c.options.HTTP.CloseIdleConnections() }

// do makes one call. request and reply may be nil. It skips fields that only a newer server knows.
func (c *Client) do(ctx context.Context, method, path string, request, reply any) (err error) {
	var body []byte
	if request != nil {
		if body, err = json.Marshal(request); err != nil {
			return fmt.Errorf("encode the request: %w", err)
		}
	}
	r, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	r.Header.Set("Content-Type", wire.JSON{}.ContentType())
	if c.options.Token != "" {
		r.Header.Set("Authorization", "Bearer "+c.options.Token)
	}
	if c.options.Tenant != "" {
		r.Header.Set(wire.TenantHeader, c.options.Tenant)
	}
	response, err := c.options.HTTP.Do(r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(io.LimitReader(response.Body, wire.MaxBytes+1)); err != nil {
		return fmt.Errorf("read the reply: %w", err)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return errorOf(response, body)
	}
	if reply != nil {
		if err := json.Unmarshal(body, reply); err != nil {
			return fmt.Errorf("the reply from %s is not tierq's: %w", c.base, err)
		}
	}
	return nil
}
