package history

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/native"
)

func delivery(body string) native.Message {
	return native.Message{Content: native.Content{Body: body}, ID: "id-" + body, Receipt: "receipt-" + body}
}

func send(h *History, err error, bodies ...string) {
	var messages []native.Outgoing
	var ids []string
	for _, body := range bodies {
		messages = append(messages, native.Outgoing{Content: native.Content{Body: body}})
		ids = append(ids, delivery(body).ID)
	}
	h.Send(messages)(ids, err)
}

func consume(h *History, messages ...native.Message) {
	h.Receive()(messages)
	h.Ack(messages)(nil, nil)
}

func TestCheck(t *testing.T) {
	a, b, c := delivery("a"), delivery("b"), delivery("c")
	onlyB := []native.Message{b}
	// Each case starts from a FIFO queue with the confirmed messages a and b.
	cases := map[string]struct {
		play func(h *History)
		want error
	}{
		"all consumed":         {func(h *History) { consume(h, a, b) }, nil},
		"unknown send dropped": {func(h *History) { send(h, io.EOF, "c"); consume(h, a, b) }, nil},
		"unknown send kept":    {func(h *History) { send(h, io.EOF, "c"); consume(h, a, b, c) }, nil},
		"unknown ack, then redelivery": {func(h *History) {
			consume(h, a)
			h.Receive()(onlyB)
			h.Ack(onlyB)(nil, io.EOF)
			consume(h, b)
		}, nil},
		"receive concurrent with the ack": {func(h *History) {
			received := h.Receive()
			consume(h, a, b)
			received(onlyB)
		}, nil},
		"never delivered":    {func(h *History) { consume(h, a) }, ErrLost},
		"never acknowledged": {func(h *History) { consume(h, a); h.Receive()(onlyB) }, ErrLost},
		"gone after a refused ack": {func(h *History) {
			consume(h, a)
			h.Receive()(onlyB)
			h.Ack(onlyB)([]native.Failure{{Receipt: b.Receipt}}, nil)
		}, ErrLost},
		"returned":   {func(h *History) { consume(h, a, b); consume(h, b) }, ErrReturned},
		"never sent": {func(h *History) { consume(h, a, b, c) }, ErrInvented},
		"refused, yet delivered": {func(h *History) {
			send(h, &native.Problem{Status: 400}, "c")
			consume(h, a, b, c)
		}, ErrInvented},
		"altered":    {func(h *History) { m := b; m.Group = "other"; consume(h, a, m) }, ErrAltered},
		"id changed": {func(h *History) { m := b; m.ID = "other"; consume(h, a, m) }, ErrIdentity},
		"id reused": {func(h *History) {
			send(h, io.EOF, "c")
			m := c
			m.ID = a.ID
			consume(h, a, b, m)
		}, ErrIdentity},
		"purged":                       {func(h *History) { h.Purge()(nil) }, nil},
		"unknown purge without effect": {func(h *History) { h.Purge()(io.EOF); consume(h, a, b) }, nil},
		"sent during a purge": {func(h *History) {
			ended := h.Purge()
			send(h, nil, "c", "d")
			ended(nil)
			consume(h, c)
		}, nil},
		"back after a purge": {func(h *History) { h.Purge()(nil); consume(h, a) }, ErrReturned},
		"lost after a purge": {func(h *History) { h.Purge()(nil); send(h, nil, "c") }, ErrLost},
		"torn batch":         {func(h *History) { send(h, io.EOF, "c", "d"); consume(h, a, b, c) }, ErrTornBatch},
		"out of order":       {func(h *History) { consume(h, b, a) }, ErrOutOfOrder},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			h := New(FIFO)
			send(h, nil, "a", "b")
			c.play(h)
			require.ErrorIs(t, h.Check(), c.want)
		})
	}
}

func TestTransfers(t *testing.T) {
	a, dead := delivery("a"), delivery("a")
	dead.ID, dead.Receipt = "dead", "dead"
	cases := map[string]struct {
		lease time.Duration
		play  func(h *History)
		want  error
	}{
		"consumed as a dead letter":    {time.Hour, func(h *History) { h.Receive()([]native.Message{a}); consume(h, dead) }, nil},
		"dead letter after a late ack": {0, func(h *History) { consume(h, a); consume(h, dead) }, nil},
		"same id after a late ack":     {0, func(h *History) { consume(h, a); consume(h, a) }, ErrReturned},
		"copied, not moved":            {time.Hour, func(h *History) { consume(h, a); consume(h, dead) }, ErrReturned},
		"in both queues at once":       {time.Hour, func(h *History) { consume(h, a, dead) }, ErrIdentity},
		"lost on the way":              {time.Hour, func(h *History) { h.Receive()([]native.Message{a}) }, ErrLost},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			h := NewWithTransfers(c.lease)
			send(h, nil, "a")
			c.play(h)
			require.ErrorIs(t, h.Check(), c.want)
		})
	}
}

func TestReportedDamageExcusesOnlySoMany(t *testing.T) {
	for reported, want := range map[int]error{1: ErrLost, 2: nil} {
		h := New(Standard)
		send(h, nil, "a", "b", "c")
		consume(h, delivery("b"))
		require.ErrorIs(t, h.CheckExcusing(reported), want)
	}
}
