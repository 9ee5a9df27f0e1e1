// Package history records what the clients of one queue or topic were told, and checks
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
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/tierq/tierq/test/native"
)

// The broken promises that Check reports.
var (
	ErrLost        = errors.New("confirmed message lost")
	ErrAltered     = errors.New("message altered")
	ErrInvented    = errors.New("delivery of a message that was never accepted")
	ErrReturned    = errors.New("acknowledged message returned")
	ErrIdentity    = errors.New("ids and messages do not pair one to one")
	ErrTornBatch   = errors.New("batch stored in part")
	ErrTornPublish = errors.New("publish reached only some subscriptions")
	ErrOutOfOrder  = errors.New("message overtook an earlier one of its group")

	ErrSharedLease = errors.New("two consumers held one lease")
	ErrSharedGroup = errors.New("two consumers held one FIFO group")
	ErrMiscounted  = errors.New("wrong receive count")
	ErrEarly       = errors.New("message delivered before it was due")
	ErrStarved     = errors.New("message starved")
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

// nothingChanged lists the codes of the server's own failures that promise that the call had no effect.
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

// A moment is the time since the history began. No two events of a history have the same one.
type moment = time.Duration

const never moment = 1 << 62

// A span runs from just before a call is made to just after it has ended. The call takes effect somewhere in it.
type span struct{ began, ended moment }

func (s span) overlaps(other span) bool { return s.began < other.ended && other.began < s.ended }

type record struct {
	content    native.Content
	delay      time.Duration
	number     int     // counts the messages in the order of their sends
	previous   *record // sent just before it in its group
	id         string
	sent       span
	send       outcome
	deliveries []*delivery // in the order of their replies
	acks       int         // that are under way or may have taken effect
	acked      bool        // an ack was confirmed
	goneAt     moment      // the end of the first ack or purge that ended it for certain
	purgeFrom  moment      // the start of the first purge that may have taken it
}

func (r *record) delivered() bool { return len(r.deliveries) > 0 }

// endedBefore counts the deliveries whose replies came before a moment.
func (r *record) endedBefore(at moment) int {
	return sort.Search(len(r.deliveries), func(i int) bool { return r.deliveries[i].ended >= at })
}

// Totals count the messages of the calls that the server confirmed.
type Totals struct{ Sent, Acknowledged, Nacked, Released, Extended int }

// History is safe for concurrent use.
type History struct {
	order     Order
	transfers bool
	forwarded bool
	elapsed   func() time.Duration

	mu           sync.Mutex // guards the fields below
	latest       moment
	byBody       map[string]*record
	byID         map[string]*record
	byReceipt    map[string]*delivery
	newest       map[string]*record // by group
	batches      [][]*record
	replies      []*reply // that brought messages, in the order of their ends
	slowestReply time.Duration
	unanswered   []*span // receives that failed, and may have leased messages even so
	clockSteps   []*span
	outages      []*span
	crashes      []*span
	purged       int // batches before this one have been covered by a confirmed purge
	purging      int // purges under way
	everPurged   bool
	totals       Totals
	faults       []error
}

// New returns the history of an empty queue.
func New(order Order) *History {
	start := time.Now()
	return &History{
		order: order, elapsed: func() time.Duration { return time.Since(start) },
		byBody: map[string]*record{}, byID: map[string]*record{}, byReceipt: map[string]*delivery{}, newest: map[string]*record{},
	}
}

// NewWithTransfers returns the history of a standard queue and its dead-letter queue together.
//
// Once a message has passed between them, an ack in the queue that it left succeeds
// without effect. So only an ack that is confirmed within its lease is known to end the message.
func NewWithTransfers() *History {
	h := New(Standard)
	h.transfers = true
	return h
}

// NewForwarded returns the history of a standard queue that an SNS subscription feeds.
// Its messages have ids of their own, and may arrive some time after their publish.
func NewForwarded() *History {
	h := New(Standard)
	h.forwarded = true
	return h
}

func (h *History) now() moment {
	h.latest = max(h.latest+1, h.elapsed())
	return h.latest
}

// ClockStep records that the server's clock is about to be set. Call the returned function once it has been.
// Leases and delays that run across the step may then end at any time.
func (h *History) ClockStep() func() { return h.during(&h.clockSteps) }

// PartialOutage records that some of the queue's partitions may be out of service while others deliver,
// until the returned function is called. Messages that wait meanwhile are not starved.
func (h *History) PartialOutage() func() { return h.during(&h.outages) }

// Crash records that the server may stop without warning until the returned function is called. A receive
// just before that may go uncounted, and the messages that were reserved for consumers wait for a lease's length.
func (h *History) Crash() func() { return h.during(&h.crashes) }

func (h *History) during(spans *[]*span) func() {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := &span{h.now(), never}
	*spans = append(*spans, s)
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		s.ended = h.now()
	}
}

func overlapping(spans []*span, s span) (count int) {
	for _, other := range spans {
		if other.overlaps(s) {
			count++
		}
	}
	return count
}

// Send records a send about to be made. Pass its result to the returned function.
func (h *History) Send(messages []native.Outgoing) func(ids []string, err error) {
	batch := h.beginSend(messages)
	return func(ids []string, err error) { h.endSend(batch, ids, err) }
}

func (h *History) beginSend(messages []native.Outgoing) []*record {
	h.mu.Lock()
	defer h.mu.Unlock()
	batch, began := make([]*record, len(messages)), h.now()
	for i, m := range messages {
		batch[i] = &record{content: m.Content, number: len(h.byBody), previous: h.newest[m.Group], sent: span{began, never}, goneAt: never, purgeFrom: never}
		if m.Delay != nil {
			batch[i].delay = time.Duration(*m.Delay) * time.Second
		}
		if h.purging > 0 {
			batch[i].purgeFrom = began
		}
		h.byBody[m.Body], h.newest[m.Group] = batch[i], batch[i]
	}
	h.batches = append(h.batches, batch)
	return batch
}

func (h *History) endSend(batch []*record, ids []string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i, r := range batch {
		r.sent.ended = h.now()
		if r.send = outcomeOf(err); r.send != confirmed {
			continue
		}
		if h.totals.Sent++; !h.forwarded {
			h.identify(r, ids[i])
		}
	}
}

// Purge records a purge about to be made. Pass its result to the returned function.
func (h *History) Purge() func(error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.purging++
	h.everPurged = true
	began := h.now()
	var removed []*record
	covered, allEnded := h.purged, true
	for _, batch := range h.batches[h.purged:] {
		for _, r := range batch {
			if r.purgeFrom = min(r.purgeFrom, began); r.send == confirmed {
				removed = append(removed, r)
			}
		}
		if allEnded = allEnded && batch[0].send != pending; allEnded {
			covered++
		}
	}
	return func(err error) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.purging--
		if err != nil {
			return
		}
		h.purged = max(h.purged, covered)
		ended := h.now()
		for _, r := range removed {
			r.goneAt = min(r.goneAt, ended)
		}
	}
}

func (h *History) identify(r *record, id string) {
	if other := h.byID[id]; (other != nil && other != r) || (r.id != "" && r.id != id) {
		h.report(ErrIdentity, r)
	}
	r.id, h.byID[id] = id, r
}

// explain is report with details added to the fault.
func (h *History) explain(fault error, r *record, format string, values ...any) {
	h.report(fmt.Errorf("%w (%s)", fault, fmt.Sprintf(format, values...)), r)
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
		stored := slices.ContainsFunc(batch, (*record).delivered)
		for _, r := range batch {
			switch {
			case r.send == refused && r.delivered():
				h.report(ErrInvented, r)
			case r.purgeFrom != never:
			case r.acks == 0 && r.send == confirmed && reported > 0:
				reported--
			case r.acks == 0 && (r.send == confirmed || r.delivered()):
				h.report(ErrLost, r)
			case stored && !r.delivered():
				h.report(ErrTornBatch, r)
			}
			h.checkDeliveries(r)
		}
	}
	h.checkGroupLocks()
	h.checkStarvation()
	return h.summary()
}

// ofEachKind is how many faults of a kind are shown, so that a common one does not hide a rare one.
const ofEachKind = 3

func (h *History) summary() error {
	if len(h.faults) == 0 {
		return nil
	}
	var shown []error
	seen := map[error]int{}
	for _, fault := range h.faults {
		kind := fault
		for errors.Unwrap(kind) != nil {
			kind = errors.Unwrap(kind)
		}
		if seen[kind]++; seen[kind] <= ofEachKind {
			shown = append(shown, fault)
		}
	}
	return fmt.Errorf("%d broken promises:\n%w", len(h.faults), errors.Join(shown...))
}
