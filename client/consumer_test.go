package client_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
)

// The consumer may not read the settings, and the messages have no group, so only the receive tells it to keep order.
func testPoisonGoesAlone(t *testing.T, serverURL string) {
	c, err := client.New(serverURL, client.Options{})
	require.NoError(t, err)
	defer c.Close()
	dead := c.Queue("dead")
	_, err = dead.Put(t.Context(), client.Settings{FIFO: new(true)})
	require.NoError(t, err)
	q := open(t, serverURL, client.Settings{
		FIFO:       new(true),
		Backoff:    client.Removable[client.Backoff]{Given: true, Value: &client.Backoff{Initial: 0.1, Max: 0.1}},
		DeadLetter: client.Removable[client.DeadLetter]{Given: true, Value: &client.DeadLetter{Queue: "dead", MaxReceives: 2}},
	})
	_, err = q.Send(t.Context(), numbered(1, ""), numbered(2, ""), numbered(3, ""))
	require.NoError(t, err)
	q = through(t, serverURL, func(r *http.Request) (*http.Response, error) {
		if r.Method == http.MethodGet {
			return &http.Response{StatusCode: http.StatusForbidden, ContentLength: -1, Body: io.NopCloser(strings.NewReader(`{"code":"forbidden"}`))}, nil
		}
		return http.DefaultTransport.RoundTrip(r)
	})

	ctx, stop := context.WithTimeout(t.Context(), 20*time.Second)
	defer stop()
	var seen []string
	require.NoError(t, q.Consume(ctx, client.ConsumerOptions{}, func(_ context.Context, m *client.Message) error {
		seen = append(seen, string(m.Body))
		switch string(m.Body) {
		case "1":
			return errors.New("poison")
		case "3":
			stop()
		}
		assert.Equal(t, 1, m.ReceiveCount)
		return nil
	}))
	require.Equal(t, []string{"1", "1", "2", "3"}, seen)
	require.EqualValues(t, 1, statsOf(t, dead).Ready)
}

// Extensions cannot get through, so the group passes to another consumer while the first handler runs.
func testLapsedLeaseIsNotHandled(t *testing.T, serverURL string) {
	ctx, stop := context.WithTimeout(t.Context(), 20*time.Second)
	defer stop()
	open(t, serverURL, client.Settings{FIFO: new(true)})
	q := through(t, serverURL, func(r *http.Request) (*http.Response, error) {
		switch path.Base(r.URL.Path) {
		case "extend":
			return nil, errors.New("lost")
		case "release":
			stop()
		}
		return http.DefaultTransport.RoundTrip(r)
	})
	_, err := q.Send(ctx, numbered(1, "g"), numbered(2, "g"))
	require.NoError(t, err)

	const visibility = 500 * time.Millisecond
	var seen []string
	options := client.ConsumerOptions{Prefetch: 1, Visibility: visibility, OnError: func(error) {}}
	require.NoError(t, q.Consume(ctx, options, func(handling context.Context, m *client.Message) error {
		seen = append(seen, string(m.Body))
		taken, _, err := q.Receive(handling, client.ReceiveOptions{Max: 2, Wait: new(10 * time.Second)})
		assert.NoError(t, err)
		assert.Len(t, taken, 2)
		// The client's lease began a little later than the server's, so wait that out too.
		_, _, err = q.Receive(handling, client.ReceiveOptions{Wait: new(visibility)})
		return err
	}))
	require.Equal(t, []string{"1"}, seen)
}

// through names the test's queue for a client that makes its calls with roundTrip, and tries each once.
func through(t *testing.T, serverURL string, roundTrip transport) *client.Queue {
	c, err := client.New(serverURL, client.Options{HTTP: &http.Client{Transport: roundTrip}, RetryFor: -1})
	require.NoError(t, err)
	return c.Queue(path.Base(t.Name()))
}

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
