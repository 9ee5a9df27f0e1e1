package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/tierq/tierq/internal/await"
)

const (
	firstPause   = 25 * time.Millisecond
	longestPause = 2 * time.Second
)

// retry tries a call until it succeeds, fails for good or runs out of time.
func (c *Client) retry(ctx context.Context, k *call, reply any) error {
	pauses := backoff.ExponentialBackOff{InitialInterval: firstPause, MaxInterval: longestPause, Multiplier: 2, RandomizationFactor: 0.5}
	var firstFailure time.Time
	for tries := 1; ; tries++ {
		contentType, body, err := c.try(ctx, k)
		if err == nil {
			return c.decode(contentType, body, reply)
		}
		if ctx.Err() != nil || tries == k.maxTries || !isRetryable(err) || (!k.repeatable && !changedNothing(err)) {
			return err
		}
		if k.mayHaveRepeated = k.mayHaveRepeated || !changedNothing(err); tries == 1 {
			firstFailure = time.Now()
		}
		pause := pauses.NextBackOff()
		if refused, ok := errors.AsType[*Error](err); ok {
			pause += refused.RetryAfter
		}
		if time.Since(firstFailure)+pause > c.options.RetryFor {
			return err
		}
		if !await.Pause(ctx, pause, nil) {
			return fmt.Errorf("%w, after: %w", ctx.Err(), err)
		}
	}
}

// isRetryable reports whether the same call might succeed later.
func isRetryable(err error) bool {
	if refused, ok := errors.AsType[*Error](err); ok {
		switch refused.Status {
		case http.StatusRequestTimeout, http.StatusTooManyRequests,
			http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
			return true
		}
		return false
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return !untrusted && !errors.Is(err, http.ErrSchemeMismatch)
}

// changedNothing reports whether a transient failure is sure to have had no effect.
func changedNothing(err error) bool {
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network.Op == "dial"
	}
	code := CodeOf(err)
	return code == "overloaded" || code == "unavailable" || code == "over_quota"
}

// CodeOf returns the server's code for err, such as "queue_not_found", or "" if it gave none.
func CodeOf(err error) string {
	if refused, ok := errors.AsType[*Error](err); ok {
		return refused.Code
	}
	return ""
}
