package exchange

import (
	"context"
	"errors"
	"math"
	"net/http"
	"strconv"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/wire"
)

// The codes of failures that arise before the broker is reached, or outside it.
const (
	LocalOnly  fault.Code = "local_only"
	Forbidden  fault.Code = "forbidden"
	NoTopic    fault.Code = "topic_not_found"
	NoSchedule fault.Code = "schedule_not_found"
	NoRoute    fault.Code = "not_found"
	BadMethod  fault.Code = "method_not_allowed"
	Timeout    fault.Code = "request_timeout"
	Internal   fault.Code = "internal"

	TLSRequired        fault.Code = "tls_required"
	BadEncoding        fault.Code = "unsupported_encoding"
	PreconditionFailed fault.Code = "precondition_failed"

	Unauthenticated     fault.Code = "unauthenticated" // no credential at all
	UnknownKey          fault.Code = "unknown_key"
	ExpiredKey          fault.Code = "expired_key"
	BadSignature        fault.Code = "bad_signature"
	IncompleteSignature fault.Code = "incomplete_signature"
	NoKey               fault.Code = "key_not_found"
	NoTenant            fault.Code = "tenant_not_found"
)

var authCodes = map[error]fault.Code{
	auth.ErrInvalid: fault.Invalid, auth.ErrConflict: fault.Conflict, auth.ErrNoKey: NoKey, auth.ErrNoTenant: NoTenant,
}

var statuses = map[fault.Code]int{
	IncompleteSignature:  http.StatusBadRequest,
	Unauthenticated:      http.StatusUnauthorized,
	UnknownKey:           http.StatusUnauthorized,
	ExpiredKey:           http.StatusUnauthorized,
	BadSignature:         http.StatusForbidden,
	NoKey:                http.StatusNotFound,
	NoTenant:             http.StatusNotFound,
	fault.Invalid:        http.StatusBadRequest,
	LocalOnly:            http.StatusForbidden,
	Forbidden:            http.StatusForbidden,
	TLSRequired:          http.StatusForbidden,
	NoRoute:              http.StatusNotFound,
	fault.NoQueue:        http.StatusNotFound,
	NoTopic:              http.StatusNotFound,
	NoSchedule:           http.StatusNotFound,
	fault.NoMessage:      http.StatusNotFound,
	fault.NoJob:          http.StatusNotFound,
	BadMethod:            http.StatusMethodNotAllowed,
	Timeout:              http.StatusRequestTimeout,
	fault.Conflict:       http.StatusConflict,
	PreconditionFailed:   http.StatusPreconditionFailed,
	fault.TooLarge:       http.StatusRequestEntityTooLarge,
	BadEncoding:          http.StatusUnsupportedMediaType,
	fault.InFlightLimit:  http.StatusTooManyRequests,
	fault.OverQuota:      http.StatusTooManyRequests,
	fault.Overloaded:     http.StatusServiceUnavailable,
	fault.DiskFull:       http.StatusServiceUnavailable,
	fault.Unavailable:    http.StatusServiceUnavailable,
	fault.UnknownOutcome: http.StatusServiceUnavailable,
}

// Failure is an error as a client may see it.
type Failure struct {
	Status int
	Code   fault.Code
	Detail string
	Quota  string
}

// classify is the one place where errors become statuses. It sets Retry-After, and it logs the server's own
// failures, since the client is not told their cause.
func (x *Exchange) classify(err error) Failure {
	if x.revoked() && errors.Is(err, context.Canceled) {
		err = errRevoked
	} else if errors.Is(err, context.Canceled) && errors.Is(context.Cause(x.ctx), errExpiredMeanwhile) {
		err = errExpiredMeanwhile
	}
	known := asFault(err)
	x.auditRefusal(known.Code)
	status, listed := statuses[known.Code]
	switch {
	case !listed:
		status = http.StatusInternalServerError
		x.gate.config.Log.Error("request failed", "method", x.Request.Method, "path", x.Request.URL.EscapedPath(),
			"error", errors.Join(err, known.Err))
	case status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable:
		x.Header().Set("Retry-After", strconv.Itoa(max(1, int(math.Ceil(known.RetryAfter.Seconds())))))
	}
	if known.Code == fault.Unavailable && known.Err != nil && x.Context().Err() == nil {
		x.gate.outageLog.Do(func() {
			x.gate.config.Log.Warn("refusing requests", "path", x.Request.URL.EscapedPath(), "error", known.Err)
		})
	}
	return Failure{Status: status, Code: known.Code, Detail: known.Detail, Quota: known.Quota}
}

func asFault(err error) *fault.Error {
	if known, ok := errors.AsType[*fault.Error](err); ok {
		return known
	}
	if bad, ok := errors.AsType[*wire.DecodeError](err); ok {
		if bad.TooLarge {
			return &fault.Error{Code: fault.TooLarge, Detail: bad.Error()}
		}
		return &fault.Error{Code: fault.Invalid, Detail: bad.Error()}
	}
	for kind, code := range authCodes {
		if errors.Is(err, kind) {
			return &fault.Error{Code: code, Detail: err.Error()}
		}
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return &fault.Error{Code: fault.UnknownOutcome, Detail: "the request was interrupted, and may or may not have taken effect"}
	}
	return &fault.Error{Code: Internal, Detail: "the server failed; its log has the cause"}
}

// problem encodes the failure as one line of JSON. Strings and a number always encode.
func (f Failure) problem() []byte {
	line, _ := wire.JSON{}.Append(nil, &wire.Problem{Title: http.StatusText(f.Status), Status: f.Status, Code: string(f.Code), Detail: f.Detail, Quota: f.Quota})
	return line
}

// WriteProblem replies with an RFC 9457 problem document.
func WriteProblem(x *Exchange, f Failure) {
	if f.Status == http.StatusUnauthorized {
		x.Header().Set("WWW-Authenticate", `Bearer realm="tierq"`)
	}
	_ = x.Write(f.Status, "application/problem+json", f.problem()) // a client that has gone cannot be told more
}
