// Package fault defines the failures that a caller of the broker can expect, which each API maps to its own errors.
package fault

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tierq/tierq/message"
)

// Code is the kind of an Error. The values are part of the native API.
type Code string

// The codes.
const (
	Invalid        Code = "invalid_request"
	TooLarge       Code = "too_large"
	NoQueue        Code = "queue_not_found"
	NoMessage      Code = "message_not_found"
	NoJob          Code = "job_not_found"
	Conflict       Code = "conflict"
	InFlightLimit  Code = "in_flight_limit"
	OverQuota      Code = "over_quota"
	Overloaded     Code = "overloaded"      // nothing changed; try again
	DiskFull       Code = "disk_full"       // nothing changed; try again
	Unavailable    Code = "unavailable"     // nothing changed; try again
	UnknownOutcome Code = "unknown_outcome" // the change may yet take effect
	Damaged        Code = "damaged"
	Incomplete     Code = "incomplete" // a job has finished, but had to skip some messages
)

// Error is a failure that callers can expect.
type Error struct {
	Code       Code
	Detail     string        // safe to show to the caller
	RetryAfter time.Duration // zero if repeating the call will not help
	Quota      string        // which quota refused the call, if clients need to tell it from the others
	Err        error         // the cause, which is only for the log
}

func (e *Error) Error() string { return e.Detail }

func (e *Error) Unwrap() error { return e.Err }

// ErrDeleted is the cause of a NoQueue error when the queue was deleted while the caller held it.
var ErrDeleted = errors.New("the queue was deleted")

// New returns an Error that is not retryable.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Detail: fmt.Sprintf(format, args...)}
}

// Transient returns an Error after which the caller should try again in a second. The cause may be nil.
func Transient(code Code, detail string, cause error) *Error {
	return &Error{Code: code, Detail: detail, RetryAfter: time.Second, Err: cause}
}

// Check joins the results of validations into one Invalid error. It returns nil if all of them are nil.
func Check(results ...error) error {
	if err := errors.Join(results...); err != nil {
		return &Error{Code: Invalid, Detail: strings.ReplaceAll(err.Error(), "\n", "; ")}
	}
	return nil
}

// NoSuchQueue is the NoQueue error for the stored name of a queue, topic or forwarder.
func NoSuchQueue(stored string) *Error {
	kind, name := message.SplitName(stored)
	return New(NoQueue, "there is no %s named %.100q", kind, name)
}

// CodeOf returns the code of err, or "" if it is not an Error.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}

// Retryable reports whether the same call may succeed later.
func Retryable(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.RetryAfter > 0
}
