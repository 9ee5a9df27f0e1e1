package message_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/message"
)

func TestOneEncryptedMessageSealsItsWholeBlock(t *testing.T) {
	keys, err := seal.Open(t.Context(), seal.Folder(t.TempDir()), "")
	require.NoError(t, err)
	require.NoError(t, keys.Ensure(t.Context()))
	for _, codec := range []message.Codec{message.Plain, message.S2, message.Zstd} {
		b := variedBlock()
		b.Messages[0].Body, b.Messages[1].Encrypted = []byte("card 4111"), true
		data := b.Encode(codec, keys)
		require.NotContains(t, string(data), "4111")

		back, err := message.DecodeBlock(data, keys)
		require.NoError(t, err)
		want, err := message.DecodeBlock(variedBlock().Encode(codec, nil), nil)
		require.NoError(t, err)
		want.Messages[0].Body = b.Messages[0].Body
		message.MarkEncrypted(want.Messages)
		require.Equal(t, want, back)
		picked, err := message.Pick(data, message.ID{Queue: b.Queue, Seq: b.First()}, keys)
		require.NoError(t, err)
		require.Equal(t, want.Messages[0], picked)

		_, err = message.DecodeBlock(data, nil)
		require.True(t, message.CannotRead(err), "a missing key is not damage")
		data[len(data)/2] ^= 1
		_, err = message.DecodeBlock(data, nil)
		require.Error(t, err)
		require.False(t, message.CannotRead(err), "damage shows without the key")
	}
}
