package broker

import (
	"errors"
	"fmt"
	"strings"
	"time"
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
)

// Error is a failure that callers can expect. Detail is fit to show them; Err, the cause, may not be.
type Error struct {
	Code       Code
	Detail     string
	RetryAfter time.Duration
	Err        error
}

func (e *Error) Error() string { return e.Detail }

func (e *Error) Unwrap() error { return e.Err }

// CodeOf returns err's code, or nothing if it is not an Error.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}

var errDeleted = errors.New("the queue was deleted")

func refuse[A any](code Code, format string, arg A) *Error {
	return &Error{Code: code, Detail: fmt.Sprintf(format, arg)}
}

// invalid turns what a check found, if anything, into an Error.
func invalid(findings ...error) error {
	if err := errors.Join(findings...); err != nil {
		return &Error{Code: Invalid, Detail: strings.ReplaceAll(err.Error(), "\n", "; ")}
	}
	return nil
}

// NoSuchQueue is the error of that kind.
func NoSuchQueue(name string) *Error { return refuse(NoQueue, "there is no queue named %.100q", name) }

// passing reports whether the same call may succeed later.
func passing(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.RetryAfter > 0
}
