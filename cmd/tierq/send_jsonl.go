package main

import (
	"bytes"
	"fmt"
	"time"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/internal/wire"
)

// storedState is the delivery state of a message that comes from an export or a receive. It is zero for a new message.
type storedState struct {
	acknowledged     bool
	dueAt, expiresAt wire.Time // zero: none
}

// finished reports whether the message would never have been delivered again.
func (s storedState) finished(now wire.Time) bool {
	return s.acknowledged || s.expiresAt != 0 && s.expiresAt <= max(now, s.dueAt)
}

// copyAt returns the entry's message with what is left of its delay and TTL.
func (e *entry) copyAt(now wire.Time) client.Outgoing {
	m := e.Outgoing
	if e.dueAt > now {
		m.Delay, m.DeliverAt = new(time.Duration(e.dueAt-now)*time.Millisecond), time.Time{}
	}
	if e.expiresAt != 0 {
		m.TTL = time.Duration(max(e.expiresAt-now, 1)) * time.Millisecond
	}
	return m
}

// apiLine is a message as the API takes it, or as "receive --json" and "get --json" print it.
type apiLine struct {
	wire.Message
	Delay     *wire.Seconds `json:"delay_seconds"`
	TTL       wire.Seconds  `json:"ttl_seconds"`
	DeliverAt string        `json:"deliver_at"`
}

// parseJSONLine reads a line in the API's form or an export's. It drops the dedup id of a message that has been stored before,
// since another message may have used that id since.
func parseJSONLine(line []byte) (entry, error) {
	e, err := parseAPILine(line)
	if err == nil || !bytes.Contains(line, []byte(`"format"`)) {
		return e, err
	}
	m, delivery, err := cold.ParseExportLine(line)
	if err != nil {
		return entry{}, fmt.Errorf("it is not a line of an export: %w", err)
	}
	e = entry{Outgoing: client.Outgoing{Body: m.Body, Group: m.Group, Priority: int(m.Priority)}}
	e.Traceparent, e.Tracestate = m.TraceContext.Split()
	e.acknowledged, e.dueAt = delivery.State == acknowledgedState, wire.Time(delivery.DueAt)
	if delay := m.DelayFrom(m.SentAt); delivery.State == "" && delay > 0 { // the archive knows only the delay of the send
		e.dueAt = wire.Time(m.SentAt.Add(delay))
	}
	e.expiresAt = wire.Time(m.Deadline())
	for _, a := range m.Attributes {
		e.Attributes = append(e.Attributes, client.Attribute(a))
	}
	return e, nil
}

func parseAPILine(line []byte) (entry, error) {
	var l apiLine
	if err := (wire.JSON{}).DecodeRequest(line, &l); err != nil {
		return entry{}, fmt.Errorf(`%w; expected a message such as {"body": "hello"}, or --format text to send each line as it is`, err)
	}
	body, err := l.Data()
	if err != nil {
		return entry{}, fmt.Errorf("the message %w", err)
	}
	e := entry{Outgoing: client.Outgoing{Body: body, Attributes: l.Attributes, Group: l.Group, Priority: l.Priority}}
	e.Traceparent, e.Tracestate = l.Traceparent, l.Tracestate
	if e.storedState = (storedState{l.State == acknowledgedState, l.DueAt, l.ExpiresAt}); l.ID != "" {
		return e, nil
	}
	if e.DedupID = l.DedupID; l.Delay != nil {
		delay, err := l.Delay.Duration()
		if e.Delay = &delay; err != nil {
			return e, fmt.Errorf("delay_seconds %w", err)
		}
	}
	if e.DeliverAt, err = parseDeliverAt(l.DeliverAt); err != nil {
		return e, fmt.Errorf("deliver_at: %w", err)
	}
	if e.TTL, err = l.TTL.Duration(); err != nil {
		return e, fmt.Errorf("ttl_seconds %w", err)
	}
	return e, nil
}
