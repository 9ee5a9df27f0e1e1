package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
)

// healthTimeout is ample, since the server waits for nothing to give its health.
const healthTimeout = 10 * time.Second

// withHealth is figures that come with the server's health. That is nil if the server is too old to give it.
type withHealth[T any] struct {
	figures T
	health  *client.Health
}

// MarshalJSON adds the field "health" to those of the figures.
func (w withHealth[T]) MarshalJSON() ([]byte, error) {
	figures, err := json.Marshal(w.figures)
	if err != nil || w.health == nil {
		return figures, err
	}
	health, err := json.Marshal(w.health)
	return fmt.Appendf(bytes.TrimSuffix(figures, []byte("}")), `,"health":%s}`, health), err
}

// showStats is showOrWatch with the server's problems above the tables, or in the error if they keep the figures from coming.
func showStats[T any](ctx context.Context, command *cli.Command, c *client.Client, tables func(T) [][][]string, fetch func() (T, error)) error {
	allTables := func(w withHealth[T]) [][][]string {
		return append([][][]string{healthRows(w.health)}, tables(w.figures)...)
	}
	return showOrWatch(ctx, command, allTables, func() (w withHealth[T], err error) {
		if w.health, err = fetchHealth(ctx, c); err != nil {
			return w, err
		}
		if w.figures, err = fetch(); exitStatus(explain(err)) != exitUnavailable {
			return w, err
		}
		if health, _ := fetchHealth(ctx, c); health != nil && len(health.Problems) > 0 { // the failed call may have shown the problem
			err = fmt.Errorf("%w. %s %s", explain(err), health.Problems[0].Cause, health.Problems[0].Action)
		}
		return w, err
	})
}

func fetchHealth(ctx context.Context, c *client.Client) (*client.Health, error) {
	limited, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	switch health, err := c.Health(limited); {
	case err == nil:
		return &health, nil
	case client.CodeOf(err) == "not_found":
		return nil, nil
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
		return nil, statusError{fmt.Errorf("the server has not answered for %s: it hangs, or the network drops its traffic", healthTimeout), exitUnavailable}
	default:
		return nil, err
	}
}

func healthRows(h *client.Health) [][]string {
	if h == nil || len(h.Problems) == 0 {
		return nil
	}
	rows := sentence("The server is", strings.ToUpper(h.Status)+".")
	for _, p := range h.Problems {
		rows = append(rows, []string{fmt.Sprintf("%s: %s, since %s", p.Severity, p.Code, showTime(p.Since))}, []string{"  " + p.Cause}, []string{"  " + p.Action})
	}
	return rows
}

func showArchiveRun(run *client.ArchiveRun) string {
	switch {
	case run == nil:
		return "-"
	case run.Error != "":
		return showTime(run.At) + ", FAILED: " + run.Error
	}
	return showTime(run.At) + ", " + showMessages(run.Messages) + " in " + showSize(run.Bytes)
}
