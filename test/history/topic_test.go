package history

import (
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/native"
)

func TestTopic(t *testing.T) {
	copyOf := func(id string) func(*native.Message) { return func(m *native.Message) { m.ID = id } }
	for name, c := range map[string]struct {
		outcome error
		play    func(all, onlyB, forwarded *play)
		want    error
	}{
		"in all": {nil, func(all, onlyB, forwarded *play) {
			all.consume("a", "b")
			onlyB.consume("b")
			forwarded.consumeAs("b", copyOf("its own"))
		}, nil},
		"unknown, and in none": {io.EOF, func(_, _, _ *play) {}, nil},
		"unknown, and purged from one": {io.EOF, func(all, onlyB, forwarded *play) {
			all.Purge()(nil)
			onlyB.consume("b")
			forwarded.consume("b")
		}, nil},
		"unknown, and in some": {io.EOF, func(all, onlyB, _ *play) { all.consume("a", "b"); onlyB.consume("b") }, ErrTornPublish},
		"lost in one":          {nil, func(all, _, forwarded *play) { all.consume("a", "b"); forwarded.consume("b") }, ErrLost},
		"past a filter":        {nil, func(_, onlyB, _ *play) { onlyB.consume("a", "b") }, ErrInvented},
		"another id":           {nil, func(_, onlyB, _ *play) { onlyB.consumeAs("b", copyOf("id-a")) }, ErrIdentity},
		"forwarded twice": {nil, func(_, _, forwarded *play) {
			forwarded.consumeAs("b", copyOf("first"))
			forwarded.consumeAs("b", copyOf("second"))
		}, ErrIdentity},
	} {
		t.Run(name, func(t *testing.T) {
			all, onlyB, forwarded := newPlay(standard()), newPlay(standard()), newPlay(NewForwarded())
			isB := func(m native.Content) bool { return m.Body == "b" }
			topic := &Topic{Subscriptions: []Subscription{{"all", all.History, nil}, {"b", onlyB.History, isB}, {"sns", forwarded.History, isB}}}
			topic.Publish([]native.Outgoing{{Content: contentOf("a")}, {Content: contentOf("b")}})([]string{"id-a", "id-b"}, c.outcome)
			c.play(all, onlyB, forwarded)
			require.ErrorIs(t, errors.Join(all.Check(), onlyB.Check(), forwarded.Check(), topic.Check()), c.want)
		})
	}
}
