package client

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"
	"time"

	json "github.com/goccy/go-json/v2"

	"github.com/tierq/tierq/internal/wire"
)

// Error is a reply other than success.
type Error struct {
	Status     int
	Code       string // stable, such as "forbidden"; empty if a proxy answered
	Detail     string
	RetryAfter time.Duration // zero if the server named no wait
}

func (e *Error) Error() string {
	if e.Code == "" {
		return fmt.Sprintf("HTTP %d: %s", e.Status, e.Detail)
	}
	return fmt.Sprintf("%s (%s)", e.Detail, e.Code)
}

// readError turns a reply other than success into an error.
func readError(response *http.Response) error {
	body, err := readBody(response)
	if err != nil {
		return fmt.Errorf("read the reply: %w", err)
	}
	var retryAfter time.Duration
	if seconds, err := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 31); err == nil {
		retryAfter = time.Duration(seconds) * time.Second
	}
	return parseError(response.StatusCode, retryAfter, body)
}

func parseError(status int, retryAfter time.Duration, body []byte) *Error {
	var problem wire.Problem
	if json.Unmarshal(body, &problem) != nil || problem.Code == "" {
		problem = wire.Problem{Detail: fmt.Sprintf("%.200q", bytes.TrimSpace(body))}
	}
	return &Error{Status: status, Code: problem.Code, Detail: problem.Detail, RetryAfter: retryAfter}
}

// errTooLarge is the error that the server would return. Making it here saves the upload.
func errTooLarge() *Error {
	return &Error{Status: http.StatusRequestEntityTooLarge, Code: "too_large", Detail: fmt.Sprintf("the request is larger than %d bytes", wire.MaxBytes)}
}

// errInvalid is for a mistake that the request would hide from the server.
func errInvalid(detail string) error {
	return &Error{Status: http.StatusBadRequest, Code: "invalid_request", Detail: detail}
}
