package native

import (
	"bytes"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/wire"
)

// call is one native request whose caller has been authenticated.
type call struct {
	*exchange.Exchange
	*Server
	Broker broker.Service // the Server's, as far as this request may reach it
	caller exchange.Caller
	codec  wire.Codec // encodes the reply
	query  url.Values
}

func invalid(format string, args ...any) error {
	return fault.New(fault.Invalid, format, args...)
}

// parseQuery refuses unknown parameters. Otherwise a mistake such as receive?max=10 would seem to work.
func (c *call) parseQuery(known []string) (err error) {
	if c.Request.URL.RawQuery == "" {
		return nil
	}
	if c.query, err = url.ParseQuery(c.Request.URL.RawQuery); err != nil {
		return invalid("the query string is malformed: %v", err)
	}
	for name, values := range c.query {
		if !slices.Contains(known, name) {
			return invalid("%.100q is an unknown query parameter", name)
		}
		if len(values) > 1 && !slices.Contains(repeatable, name) {
			return invalid("%q is a duplicate query parameter", name)
		}
	}
	return nil
}

// param returns a path parameter, unescaped. chi leaves it escaped if the client escaped more characters than it had to.
func (c *call) param(name string) string {
	value := chi.URLParam(c.Request, name)
	if plain, err := url.PathUnescape(value); err == nil && c.Request.URL.RawPath != "" {
		return plain
	}
	return value
}

func (c *call) decode(request any) error {
	body, err := c.ReadBody()
	if err != nil {
		return err
	}
	codec := c.negotiate(request)
	if codec.Borrows() && len(body) == cap(body) { // no capacity is wasted, as with every body too large for the pool
		return codec.DecodeRequest(body, request)
	}
	defer exchange.Recycle(body)
	if codec.Borrows() {
		// The block cache may keep the messages' bodies, and counts only their length, but a pooled buffer can be
		// twice that size. One copy costs no more than clearing a fresh buffer would.
		body = bytes.Clone(body)
	}
	return codec.DecodeRequest(body, request)
}

// reply sends a small reply. It never fails for lack of budget, so it is safe after a change has been made.
func (c *call) reply(status int, value any) error {
	body, err := c.codec.Append(exchange.Buffer(0), value)
	if err != nil {
		return err
	}
	defer exchange.Recycle(body)
	return c.Write(status, c.codec.ContentType(), body)
}

// replyOK replies with value if the call that gave it succeeded, and otherwise returns that call's error.
func (c *call) replyOK(value any, err error) error {
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, value)
}

// replyLarge reserves budget for a reply of about size bytes and sends it, or fails as overloaded.
func (c *call) replyLarge(value any, size int) error {
	if err := c.Reserve(size); err != nil {
		return err
	}
	body, err := c.codec.Append(exchange.Buffer(size), value)
	if err != nil {
		return err
	}
	defer exchange.Recycle(body)
	if err := c.Reserve(len(body)); err != nil {
		return err
	}
	// A write to a closed connection can succeed, so check first that the client is still there.
	if err := c.Context().Err(); err != nil {
		return err
	}
	return c.Write(http.StatusOK, c.codec.ContentType(), body)
}

// noContent replies with 204 if the change succeeded, and otherwise returns its error.
func (c *call) noContent(err error) error {
	if err != nil {
		return err
	}
	return c.Write(http.StatusNoContent, "", nil)
}

// audited writes the audit log's line for a change that succeeded. It returns the change's error.
func (c *call) audited(action, target string, err error) error {
	if err == nil {
		c.Audit(c.caller, action, target)
	}
	return err
}

// optionalDuration converts a field in seconds, and returns nil if it was left out. An error names the field.
func optionalDuration(field string, s *wire.Seconds) (*time.Duration, error) {
	if s == nil {
		return nil, nil //nolint:nilnil // nil is how the broker is told to use the queue's setting
	}
	d, err := s.Duration()
	if err != nil {
		return nil, invalid("%s %v", field, err)
	}
	return &d, nil
}
