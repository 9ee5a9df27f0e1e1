package blockcache

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/memory"
	"github.com/tierq/tierq/message"
)

func TestReadingAheadStartsOnceAQuarterOfABlockIsWanted(t *testing.T) {
	var b message.Block
	for seq := range message.Seq(12) {
		b.Messages = append(b.Messages, message.Message{Seq: 100 + seq})
	}
	block := newBlock(b)
	require.False(t, block.NoteWanted(0, []message.Seq{100, 500, 501, 502}))
	require.False(t, block.NoteWanted(0, []message.Seq{107, 3}))
	require.True(t, block.NoteWanted(0, []message.Seq{101, 102}))
	require.False(t, block.NoteWanted(0, []message.Seq{103, 104, 105}), "it has been read ahead already")
	require.True(t, newBlock(message.Block{Messages: b.Messages[:1]}).NoteWanted(0, []message.Seq{100}))
}

func TestPeekingSavesNoBlockFromEviction(t *testing.T) {
	block := func(seq message.Seq) message.Block {
		return message.Block{Queue: 1, Messages: []message.Message{{Seq: seq}}}
	}
	c := New(memory.New(6*newBlock(block(1)).size, 0).Open(), 1) // blocks may take two fifths of that
	c.Offer(block(1))
	c.Offer(block(2))
	require.NotNil(t, c.Peek(1, 1))
	_, err := c.Get(t.Context(), 1, 3, func() (message.Block, error) { return block(3), nil })
	require.NoError(t, err)
	require.Nil(t, c.Peek(1, 1))
	require.NotNil(t, c.Peek(1, 2))
}
