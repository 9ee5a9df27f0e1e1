package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"syscall"

	"github.com/tierq/tierq/client"
)

// The exit statuses. Scripts depend on them: see docs/reference/cli.md.
const (
	exitFailed      = 1
	exitBadInput    = 2
	exitNotFound    = 3
	exitDenied      = 4
	exitUnavailable = 5
	exitInterrupted = 128 + int(syscall.SIGINT)
	exitClosedPipe  = 128 + int(syscall.SIGPIPE)
)

// statusError gives an error its exit status.
type statusError struct {
	error
	status int
}

func (e statusError) Unwrap() error { return e.error }

var errInterrupted = statusError{errors.New("interrupted"), exitInterrupted}

func badInput(err error) error { return statusError{err, exitBadInput} }

func exitStatus(err error) int {
	if known, ok := errors.AsType[statusError](err); ok {
		return known.status
	}
	switch {
	case err == nil:
		return 0
	case errors.Is(err, context.Canceled):
		return exitInterrupted
	}
	return exitFailed
}

var adviceByCode = map[string]string{
	"queue_not_found":    `see "tierq queues list", or make it with "tierq queues create NAME"`,
	"topic_not_found":    `see "tierq topics list", or make it with "tierq topics create NAME"`,
	"message_not_found":  `it may have been acknowledged or have expired; "tierq browse QUEUE" shows what is there`,
	"schedule_not_found": `see "tierq schedules list QUEUE"`,
	"job_not_found":      `see "tierq jobs list"`,
	"tenant_not_found":   `see "tierq tenants list"`,
	"forbidden":          `set TIERQ_TOKEN to a key that may do this; "tierq keys create" makes one`,
	"over_quota":         `slow down or consume, or raise the quota that "tierq tenants list" or "tierq queues show QUEUE" shows`,
	"in_flight_limit":    "wait for consumers to acknowledge what they hold",
	"disk_full":          "free space on the server's disk, or consume or purge a queue",
	"damaged":            `stop the server and run "tierq check"`,
	"internal":           "the server's log has the cause",
}

var statusByHTTP = map[int]int{
	http.StatusBadRequest: exitBadInput, http.StatusConflict: exitBadInput, http.StatusRequestEntityTooLarge: exitBadInput,
	http.StatusNotFound:     exitNotFound,
	http.StatusUnauthorized: exitDenied, http.StatusForbidden: exitDenied,
	http.StatusRequestTimeout: exitUnavailable, http.StatusTooManyRequests: exitUnavailable, http.StatusBadGateway: exitUnavailable,
	http.StatusServiceUnavailable: exitUnavailable, http.StatusGatewayTimeout: exitUnavailable,
}

// explain adds advice and an exit status to the error of a call to the server.
func explain(err error) error {
	if _, explained := errors.AsType[statusError](err); explained || err == nil {
		return err
	} else if errors.Is(err, context.Canceled) {
		return errInterrupted
	}
	advice, status := "", exitFailed
	if refused, ok := errors.AsType[*client.Error](err); ok {
		advice, status = adviseOn(refused), cmp.Or(statusByHTTP[refused.Status], exitFailed)
	} else if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		advice = "name the certificate to trust with --ca-cert"
	} else if _, ok := errors.AsType[*url.Error](err); ok {
		advice, status = `start the server with "tierq serve", or give its address with --url or TIERQ_URL`, exitUnavailable
	}
	if advice != "" {
		err = fmt.Errorf("%w; %s", err, advice)
	}
	return statusError{err, status}
}

func adviseOn(refused *client.Error) string {
	switch {
	case refused.Status == http.StatusUnauthorized:
		return "set TIERQ_TOKEN to a key's token, the server's root-token, or the contents of operator-token in its data folder"
	case refused.Code == "" || refused.Code == "not_found":
		return "check that --url leads to a tierq server of this version"
	}
	return adviceByCode[refused.Code]
}
