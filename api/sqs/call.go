package sqs

import (
	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/api/exchange"
)

// call is one request in progress.
type call struct {
	amazon.Call
	*API
	Broker Broker

	requestBytes int
	replyBytes   int    // about how large the reply will be, if it may be large
	undelivered  func() // if set, called when the client did not get the reply
}

func (a *API) serve(opened amazon.Call) error {
	c := &call{Call: opened, API: a, Broker: opened.Reachable(a.service)}
	op, known := operations[c.Action]
	if err := c.Begin(known, op.scope); err != nil {
		return err
	}
	return op.serve(c)
}

func (c *call) decode(into interface{ read(amazon.Form) }) error {
	body := c.Body
	c.Body, c.requestBytes = nil, len(body)
	defer exchange.Recycle(body)
	if c.IsJSON() {
		return decodeJSON(body, into)
	}
	into.read(c.Form)
	return c.Form.Err()
}
