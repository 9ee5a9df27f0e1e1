// Package wire holds the requests and replies of the native API, and their encodings.
//
// Invariant: it needs no cgo and imports nothing else of tierq, so that a client can
// share it. It checks only syntax: the broker decides whether a value is allowed.
package wire

import (
	"errors"
	"math"
	"time"
)

const (
	// MaxBytes is the largest request or reply.
	MaxBytes = 16 << 20
	// MaxItems is the most items that any list or object in a request may have.
	MaxItems = 1000
	// IdempotencyHeader names the header that makes a repeated send harmless.
	IdempotencyHeader = "Idempotency-Key"
	// TenantHeader names the header with which the operator acts in a tenant.
	TenantHeader = "Tierq-Tenant"
	// QueueIDHeader has the queue's random id in a reply to GetQueueAttributes. It shows that two addresses lead to one queue.
	QueueIDHeader = "Tierq-Queue-Id"
)

// Empty is the body of a request that takes no fields.
type Empty struct{}

// Problem is an RFC 9457 error document. Programs should branch on Code, which is stable.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Code   string `json:"code"`
	Detail string `json:"detail"`
	Quota  string `json:"quota,omitzero"` // "tenant_requests" if the tenant's requests a second are what is over the quota
}

// Seconds is a length of time, which may be fractional.
type Seconds float64

// maxSeconds is about 285 years, a little less than a time.Duration holds.
const maxSeconds = 9e9

// SecondsOf converts d, to the millisecond.
func SecondsOf(d time.Duration) Seconds { return Seconds(d.Milliseconds()) / 1000 }

// Duration converts s to whole milliseconds. A positive time never becomes zero,
// which often means "no limit".
func (s Seconds) Duration() (time.Duration, error) {
	switch {
	case math.IsNaN(float64(s)):
		return 0, errors.New("must be a number")
	case s < 0:
		return 0, errors.New("must not be negative")
	case s > maxSeconds:
		return 0, errors.New("is too large")
	case s == 0:
		return 0, nil
	}
	return time.Duration(max(1, math.Round(float64(s)*1000))) * time.Millisecond, nil
}

// Time is an instant in milliseconds since the Unix epoch, written as RFC 3339. Zero means never.
type Time int64

// UTC converts t to a standard time.
func (t Time) UTC() time.Time { return time.UnixMilli(int64(t)).UTC() }

// AppendText adds t to buf.
func (t Time) AppendText(buf []byte) ([]byte, error) {
	return t.UTC().AppendFormat(buf, time.RFC3339Nano), nil
}

// MarshalText returns t as text.
func (t Time) MarshalText() ([]byte, error) { return t.AppendText(nil) }

// UnmarshalText reads any RFC 3339 time.
func (t *Time) UnmarshalText(text []byte) error {
	var parsed time.Time
	if err := parsed.UnmarshalText(text); err != nil {
		return err
	}
	*t = Time(parsed.UnixMilli())
	return nil
}
