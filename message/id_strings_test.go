package message_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/message"
)

func TestIDStringsShareOneBuffer(t *testing.T) {
	id := func(i int) message.ID { return message.ID{Queue: 0x5f0c1d7e92ab4c31, Seq: message.Seq(i + 255)} }
	require.Equal(t, []string{"5f0c1d7e-92ab-4c31-8000-0000000000ff", "5f0c1d7e-92ab-4c31-8000-000000000100"}, message.IDStrings(2, id))
	require.LessOrEqual(t, testing.AllocsPerRun(10, func() { message.IDStrings(100, id) }), 2.0)
}
