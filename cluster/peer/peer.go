// Package peer carries one node's calls to another, as HTTP over a link. Package api has the other end.
//
// Invariant: a call fails as unavailable only if it is known to have changed nothing.
package peer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/cluster/link"
	"github.com/tierq/tierq/internal/wire"
)

const (
	// idleTimeout is shorter than the server's idle timeout, so that the server never closes a connection just as a call starts.
	idleTimeout     = 30 * time.Second
	idleConnections = 256
	// maxReply is far above any reply of messages, and enough for a survey of a million queues.
	maxReply = 512 << 20
)

var errLeft = errors.New("the node has left the cluster")

// Client calls one node. A node that restarts gets a new Client.
type Client struct {
	url, secret string
	transport   *http.Transport
	lifetime    context.Context
	cancel      context.CancelFunc

	mu      sync.Mutex // guards retired, and adding to calls
	retired bool
	calls   sync.WaitGroup
}

// New returns a Client that connects on demand, and keeps up to idle connections open between calls.
func New(keys *link.Keys, url, secret string, idle int) *Client {
	dial := func(ctx context.Context, _, address string) (net.Conn, error) {
		conn, err := keys.Dial(ctx, address, link.Calls)
		if err != nil {
			return nil, unreached(err)
		}
		return conn, nil
	}
	c := &Client{url: "http://" + link.Address(url), secret: secret, transport: &http.Transport{
		DialContext: dial, IdleConnTimeout: idleTimeout, MaxIdleConnsPerHost: idle, DisableCompression: true,
	}}
	c.lifetime, c.cancel = context.WithCancel(context.Background())
	return c
}

// Close cancels the calls in progress, since a node that is cut off would never answer them.
func (c *Client) Close() {
	c.cancel()
	c.transport.CloseIdleConnections()
}

// Retire refuses new calls and waits for those in progress, so that the other node can stop without cutting any off.
func (c *Client) Retire() {
	c.mu.Lock()
	c.retired = true
	c.mu.Unlock()
	c.calls.Wait()
}

func (c *Client) begin() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.retired || c.lifetime.Err() != nil {
		return false
	}
	c.calls.Add(1)
	return true
}

// Call returns the node's reply. Every error is a *fault.Error.
func (c *Client) Call(ctx context.Context, operation string, body []byte) ([]byte, error) {
	if !c.begin() {
		return nil, unreached(errLeft)
	}
	defer c.calls.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.lifetime, cancel)()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+wire.PeerPath+operation, bytes.NewReader(body))
	if err != nil {
		return nil, unreached(err)
	}
	request.Header.Set("Authorization", "Bearer "+c.secret)
	response, err := c.transport.RoundTrip(request)
	if failed, ok := errors.AsType[*fault.Error](err); ok { // from the dial
		return nil, failed
	} else if err != nil {
		return nil, unanswered(err)
	}
	defer response.Body.Close()
	if response.ContentLength < 0 || response.ContentLength > maxReply {
		return nil, unanswered(c.notANode(response))
	}
	reply := make([]byte, response.ContentLength)
	if _, err := io.ReadFull(response.Body, reply); err != nil {
		return nil, unanswered(err)
	}
	if response.StatusCode != http.StatusOK {
		return nil, c.errorOf(response, reply)
	}
	return reply, nil
}

func (c *Client) errorOf(response *http.Response, body []byte) error {
	var problem wire.Problem
	switch err := json.Unmarshal(body, &problem); {
	case response.StatusCode == http.StatusUnauthorized || problem.Code == "not_found":
		return unreached(c.notANode(response))
	case response.StatusCode == http.StatusRequestTimeout: // the network between the nodes was slow, and not the client
		return unreached(errors.New(problem.Detail))
	case err != nil || problem.Code == "":
		return unanswered(c.notANode(response))
	}
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	return &fault.Error{Code: fault.Code(problem.Code), Detail: problem.Detail, RetryAfter: time.Duration(seconds) * time.Second}
}

func (c *Client) notANode(response *http.Response) error {
	return fmt.Errorf("%s answers %s, unlike a node of this cluster: check its cluster-url", c.url, response.Status)
}

// unreached is the error of a call that is known not to have run.
func unreached(err error) error {
	return fault.Transient(fault.Unavailable, "the node that has the queue cannot be reached; nothing was changed", err)
}

func unanswered(err error) error {
	return fault.Transient(fault.UnknownOutcome,
		"the node that has the queue did not answer, and the change may have taken effect: repeat the call", err)
}
