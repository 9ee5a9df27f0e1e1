package amazon

import (
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"net/http"
	"strings"

	"github.com/google/uuid"

	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker/fault"
)

const (
	requestIDHeader = "X-Amzn-Requestid"
	traceHeader     = "X-Amzn-Trace-Id"
)

// MaxTraceBytes bounds a message's trace header.
const MaxTraceBytes = 4096

// AnyScope marks the operations that any key may call, because every client needs them before it can send or consume.
const AnyScope auth.Scope = ""

// Call is one request in progress.
type Call struct {
	*exchange.Exchange
	*Config
	Caller exchange.Caller
	Action string
	Body   []byte // the service recycles it once it has decoded it
	Form   Form   // empty if the request is in JSON

	service *Service
	scope   auth.Scope
}

func (c *Call) routeTo(s *Service) {
	c.service = s
	c.Label(s.Name, "other")
}

// open authenticates the caller, reads the body and finds the action.
func (c *Call) open(isJSON bool) (err error) {
	if err := c.CheckCredential(); err != nil {
		return err
	}
	if c.Body, err = c.ReadEncodedBody(); err != nil {
		return err
	}
	if c.Caller, err = c.Authenticate(c.Body); err != nil {
		return err
	}
	if c.Body, err = c.DecodeBody(c.Body); err != nil {
		return err
	}
	if isJSON {
		c.Action = strings.TrimPrefix(c.Request.Header.Get(targetHeader), c.service.TargetPrefix)
		return nil
	}
	if c.Form, err = ParseForm(c.Request.URL.RawQuery, string(c.Body)); err != nil {
		return err
	}
	if c.Action = c.Form.Text("Action"); c.Action == "" {
		return missingAction.Errorf("The request has no Action.")
	}
	return nil
}

// IsJSON reports whether the call is in the JSON protocol.
func (c *Call) IsJSON() bool { return c.Form.node == nil }

// Begin refuses an action that the service does not know, or whose scope the caller lacks.
func (c *Call) Begin(known bool, scope auth.Scope) error {
	if !known {
		return InvalidAction.Errorf("%s has no action %.100q.", strings.ToUpper(c.service.Name), c.Action)
	}
	c.Label(c.service.Name, c.Action)
	if c.scope = scope; scope == AnyScope {
		return nil
	}
	return c.Caller.Allow(scope, "")
}

// Allow refuses a caller that may not use the named queue or topic for this action.
func (c *Call) Allow(name string) error {
	if c.scope != AnyScope {
		return c.Caller.Allow(c.scope, name)
	}
	if !c.Caller.CanSee(name) {
		return AccessDenied.Errorf("This key is limited to queues and topics whose names start with %q.", c.Caller.Prefix)
	}
	return nil
}

// Sender is what a message records of its sender.
func (c *Call) Sender() string {
	if c.Caller.KeyID == auth.LocalID {
		return ""
	}
	return c.Caller.KeyID
}

// Trace returns the request's trace header.
func (c *Call) Trace() (string, error) {
	trace := c.Request.Header.Get(traceHeader)
	if len(trace) > MaxTraceBytes || !IsText(trace) {
		return "", InvalidParameter.Errorf("The header %s must be text of at most %d bytes.", traceHeader, MaxTraceBytes)
	}
	return trace, nil
}

// Reply encodes out, which is nil if the action has no output. size is about how large the reply will be, if it may be large.
func Reply[O any](c *Call, out *O, size int) (err error) {
	if err := c.Reserve(size); err != nil {
		return err
	}
	id, body, contentType := requestID(c.Exchange), exchange.Buffer(size), jsonType
	switch {
	case !c.IsJSON():
		contentType = xmlType
		body, err = appendXMLResult(body, c.service.Namespace, c.Action, out, id)
	case out != nil:
		body, err = AppendJSON(body, out)
	}
	if err != nil {
		return err
	}
	defer exchange.Recycle(body)
	c.Header().Set("Content-Type", contentType)
	return c.Write(http.StatusOK, contentType, body)
}

// Audited writes the audit log's line for a destructive call, unless the call is known to have failed.
// The action has the same name as in the native API. It returns err.
func (c *Call) Audited(action, target string, err error) error {
	if err == nil || fault.CodeOf(err) == fault.UnknownOutcome || errors.Is(err, context.Canceled) {
		c.Audit(c.Caller, action, target)
	}
	return err
}

// requestID makes an id for the reply and sets its header. The id is only for logs, so it need not be hard to guess.
func requestID(x *exchange.Exchange) string {
	var id uuid.UUID
	binary.LittleEndian.PutUint64(id[:], rand.Uint64())
	binary.LittleEndian.PutUint64(id[8:], rand.Uint64())
	text := id.String()
	x.Header().Set(requestIDHeader, text)
	return text
}
