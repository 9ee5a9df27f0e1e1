package warm

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/message"
)

var goldenBlock = message.Block{Queue: 0x0102030405064708, Messages: []message.Message{
	{Seq: 7, SentAt: 0x1000, Body: []byte("one"), TTL: 0x300 * time.Millisecond},
	{Seq: 9, SentAt: 0x1100, Body: []byte("two"), TTL: 0x100 * time.Millisecond},
}}

// goldenValue is version 1 as released. Stored data depends on it: never regenerate it.
const goldenValue = "01" + "0700000000000000" + "0011000000000000" + "0013000000000000" + "6d36083d" +
	"080000036f6e65008006080280020374776f008002" +
	"084706050403020107000000000000000010000000000000020000001500000000019b5a7a11"

func TestGoldenKeyAndValue(t *testing.T) {
	require.Equal(t, "01020304050647080000000000000009", hex.EncodeToString(keyOf(goldenBlock.Queue, 9)))
	value := Encode(goldenBlock)
	require.Equal(t, goldenValue, hex.EncodeToString(value))
	decoded, err := Decode(value)
	require.NoError(t, err)
	require.Equal(t, goldenBlock, decoded)
}

func TestAnyFlippedBitOrCutIsDamage(t *testing.T) {
	value := Encode(goldenBlock)
	for bit := range 8 * len(value) {
		flipped := bytes.Clone(value)
		flipped[bit/8] ^= 1 << (bit % 8)
		_, err := Decode(flipped)
		require.Error(t, err, "bit %d", bit)
		require.NotErrorIs(t, err, message.ErrNewerFormat, "bit %d", bit)
		_, err = Decode(value[:bit/8])
		require.Error(t, err, "cut at %d", bit/8)
	}
}

func TestHeaderOfAnotherBlockIsDamage(t *testing.T) {
	_, err := Decode(slices.Concat(Encode(blockOf(1, 1, 2))[:headerSize], Encode(goldenBlock)[headerSize:]))
	require.ErrorContains(t, err, "does not describe")
}

func withNextVersion(value []byte) []byte {
	value[0]++
	binary.LittleEndian.PutUint32(value[checkedSize:], crc32.Checksum(value[:checkedSize], castagnoli))
	return value
}

func FuzzDecode(f *testing.F) {
	f.Add(Encode(goldenBlock))
	f.Add(withNextVersion(Encode(goldenBlock)))
	f.Fuzz(func(t *testing.T, value []byte) {
		if b, err := Decode(value); err == nil {
			again, err := Decode(Encode(b))
			require.NoError(t, err)
			require.Equal(t, b, again)
		}
	})
}
