// Package history records what the clients of one queue were told, and checks
// it against the server's promises.
//
// Invariant: it reports only what no ordering of concurrent calls can explain.
// So each call is recorded before it is made and again when it has ended, and
// a call whose outcome is unknown may have taken effect or not.
//
// Bodies identify messages, so each must be unique and sent once. Every message
// is expected to stay until it is acknowledged or purged: there is no expiry.
package history

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/tierq/tierq/test/native"
)

// The broken promises that Check reports.
var (
	ErrLost       = errors.New("confirmed message lost")
	ErrAltered    = errors.New("message altered")
	ErrInvented   = errors.New("delivery of a message that was never accepted")
	ErrReturned   = errors.New("acknowledged message returned")
	ErrIdentity   = errors.New("ids and messages do not pair one to one")
	ErrTornBatch  = errors.New("batch stored in part")
	ErrOutOfOrder = errors.New("message overtook an earlier one of its group")
)

// Order says whether a queue promises order within a group.
type Order bool

// A FIFO history needs each group's sends to be made one after another.
const (
	Standard Order = false
	FIFO     Order = true
)

type outcome uint8

const (
	pending outcome = iota
	unknown
	confirmed
	refused
)

// nothingChanged lists the server's own failures that promise so.
var nothingChanged = []string{"overloaded", "unavailable", "disk_full"}

// Unknown reports whether a call that ended with err may or may not have taken effect.
func Unknown(err error) bool { return outcomeOf(err) == unknown }

func outcomeOf(err error) outcome {
	problem, told := errors.AsType[*native.Problem](err)
	switch {
	case err == nil:
		return confirmed
	case told && (problem.Status < http.StatusInternalServerError || slices.Contains(nothingChanged, problem.Code)):
		return refused
	}
	return unknown
}

type record struct {
	content   native.Content
	previous  *record // sent just before it in its group
	id        string
	send      outcome
	delivered bool
	acks      int    // that are under way or may have taken effect
	ackedAt   uint64 // clock at the first confirmed ack or purge that ended it for certain; zero before it
	ackedAs   string // the id that this ack named
	purgeable bool   // a purge may have taken it
}

// Totals count the messages whose send, and whose ack, the server confirmed.
type Totals struct{ Sent, Acknowledged int }

// History is safe for concurrent use.
type History struct {
	order     Order
	transfers bool
	lease     time.Duration

	mu      sync.Mutex // guards the fields below
	clock   uint64     // counts the acks and purges that have ended
	byBody  map[string]*record
	byID    map[string]*record
	newest  map[string]*record // by group
	batches [][]*record
	purged  int                  // batches before this one have been covered by a confirmed purge
	purging int                  // purges under way
	asked   map[string]time.Time // by receipt, with transfers: when its receive began
	idAcked map[string]uint64    // by id, with transfers: clock at the first confirmed ack
	totals  Totals
	faults  []error
}

// New returns the history of an empty queue.
func New(order Order) *History {
	return &History{order: order, byBody: map[string]*record{}, byID: map[string]*record{}, newest: map[string]*record{}}
}

// NewWithTransfers returns the history of a standard queue and its dead-letter queue together.
//
// A message gets a new id whenever it passes between them, and an ack of the old id then
// succeeds without effect. So only an ack that is confirmed within lease of its receive
// is known to end the message. Give zero if the server's clock cannot be trusted.
func NewWithTransfers(lease time.Duration) *History {
	h := New(Standard)
	h.transfers, h.lease, h.asked, h.idAcked = true, lease, map[string]time.Time{}, map[string]uint64{}
	return h
}

// Send records a send about to be made. Pass its result to the returned function.
func (h *History) Send(messages []native.Outgoing) func(ids []string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	batch := make([]*record, len(messages))
	for i, m := range messages {
		batch[i] = &record{content: m.Content, previous: h.newest[m.Group], purgeable: h.purging > 0}
		h.byBody[m.Body], h.newest[m.Group] = batch[i], batch[i]
	}
	h.batches = append(h.batches, batch)
	return func(ids []string, err error) {
		h.mu.Lock()
		defer h.mu.Unlock()
		for i, r := range batch {
			if r.send = outcomeOf(err); r.send == confirmed {
				h.totals.Sent++
				h.identify(r, ids[i])
			}
		}
	}
}

// Receive records a receive about to be made. Pass what it brings to the returned function.
func (h *History) Receive() func([]native.Message) {
	h.mu.Lock()
	defer h.mu.Unlock()
	began, asked := h.clock, time.Now()
	return func(messages []native.Message) {
		h.mu.Lock()
		defer h.mu.Unlock()
		var reply []*record
		for _, m := range messages {
			r := h.byBody[m.Body]
			if r == nil {
				h.faults = append(h.faults, fmt.Errorf("%w: id %s, body %.60q", ErrInvented, m.ID, m.Body))
				continue
			}
			h.deliver(r, m, began)
			if h.transfers {
				h.asked[m.Receipt] = asked
			}
			if h.order == FIFO && r.send == confirmed && overtakes(r, reply) {
				h.report(ErrOutOfOrder, r)
			}
			reply = append(reply, r)
		}
	}
}

func (h *History) deliver(r *record, m native.Message, began uint64) {
	r.delivered = true
	h.identify(r, m.ID)
	if !reflect.DeepEqual(r.content, m.Content) {
		h.report(ErrAltered, r)
	}
	if at := cmp.Or(h.idAcked[m.ID], r.ackedAt); at != 0 && at <= began {
		h.report(ErrReturned, r)
	}
}

// overtakes reports whether the confirmed message before r can be neither acknowledged nor earlier in this reply.
func overtakes(r *record, reply []*record) bool {
	before := r.previous
	for before != nil && before.send != confirmed {
		before = before.previous
	}
	return before != nil && before.acks == 0 && !before.purgeable && !slices.Contains(reply, before)
}

// Ack records an ack about to be made. Pass its result to the returned function.
func (h *History) Ack(messages []native.Message) func([]native.Failure, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	known := slices.DeleteFunc(slices.Clone(messages), func(m native.Message) bool { return h.byBody[m.Body] == nil })
	for _, m := range known {
		h.byBody[m.Body].acks++
	}
	return func(failed []native.Failure, err error) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.clock++
		for _, m := range known {
			switch {
			case outcomeOf(err) == refused, slices.ContainsFunc(failed, func(f native.Failure) bool { return f.Receipt == m.Receipt }):
				h.byBody[m.Body].acks--
			case err == nil:
				h.acknowledged(h.byBody[m.Body], m)
			}
		}
	}
}

func (h *History) acknowledged(r *record, m native.Message) {
	if r.ackedAt == 0 && h.idAcked[m.ID] == 0 {
		h.totals.Acknowledged++
	}
	if h.transfers {
		h.idAcked[m.ID] = cmp.Or(h.idAcked[m.ID], h.clock)
		if time.Since(h.asked[m.Receipt]) >= h.lease {
			return
		}
	}
	if r.ackedAs != "" && r.ackedAs != m.ID {
		h.report(ErrIdentity, r) // it was in both queues at once
	}
	r.ackedAt, r.ackedAs = cmp.Or(r.ackedAt, h.clock), m.ID
}

// Purge records a purge about to be made. Pass its result to the returned function.
func (h *History) Purge() func(error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.purging++
	var doomed []*record
	covered, settled := h.purged, true
	for _, batch := range h.batches[h.purged:] {
		for _, r := range batch {
			if r.purgeable = true; r.send == confirmed {
				doomed = append(doomed, r)
			}
		}
		if settled = settled && batch[0].send != pending; settled {
			covered++
		}
	}
	return func(err error) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.purging--
		h.clock++
		if err != nil {
			return
		}
		h.purged = max(h.purged, covered)
		for _, r := range doomed {
			r.ackedAt = cmp.Or(r.ackedAt, h.clock)
		}
	}
}

func (h *History) identify(r *record, id string) {
	if other := h.byID[id]; (other != nil && other != r) || (r.id != "" && r.id != id && !h.transfers) {
		h.report(ErrIdentity, r)
	}
	r.id, h.byID[id] = id, r
}

func (h *History) report(fault error, r *record) {
	h.faults = append(h.faults, fmt.Errorf("%w: id %s, body %.60q", fault, r.id, r.content.Body))
}

// Totals says how much has been confirmed so far.
func (h *History) Totals() Totals {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.totals
}

// Check returns the first few broken promises. Call it once, when every call
// has ended and the server says that the queue is empty.
func (h *History) Check() error { return h.CheckExcusing(0) }

// CheckExcusing is Check for a server that has reported this many messages as damaged or lost.
// No more than that may be missing.
func (h *History) CheckExcusing(reported int) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, batch := range h.batches {
		stored := slices.ContainsFunc(batch, func(r *record) bool { return r.delivered })
		for _, r := range batch {
			switch {
			case r.send == refused && r.delivered:
				h.report(ErrInvented, r)
			case r.purgeable:
			case r.acks == 0 && r.send == confirmed && reported > 0:
				reported--
			case r.acks == 0 && (r.send == confirmed || r.delivered):
				h.report(ErrLost, r)
			case stored && !r.delivered:
				h.report(ErrTornBatch, r)
			}
		}
	}
	const shown = 10
	if len(h.faults) == 0 {
		return nil
	}
	return fmt.Errorf("%d broken promises:\n%w", len(h.faults), errors.Join(h.faults[:min(shown, len(h.faults))]...))
}
