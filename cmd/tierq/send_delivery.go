package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
)

func parsePriority(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 || n > client.MaxPriority {
		return 0, fmt.Errorf("%.80q is not a priority: write a digit from 0 to %d", text, client.MaxPriority)
	}
	return n, nil
}

// parseDeliverAt gives the zero time for an empty text.
func parseDeliverAt(text string) (time.Time, error) {
	at, err := wire.ParseTime(text)
	if err != nil {
		return time.Time{}, fmt.Errorf("the time %w", err)
	} else if at == 0 {
		return time.Time{}, nil
	}
	return at.UTC(), nil
}

func parseTraceparent(text string) (string, error) {
	_, err := message.NewTraceContext(text, "")
	return text, err
}
