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
	value := Encode(goldenBlock, nil)
	require.Equal(t, goldenValue, hex.EncodeToString(value))
	decoded, err := Decode(value, nil)
	require.NoError(t, err)
	require.Equal(t, goldenBlock, decoded)
}

// goldenJoined is version 2. Stored data depends on it: never regenerate it.
const goldenJoined = "02" + "0700000000000000" + "0011000000000000" + "0000000000000000" + "34e50b6b" + "02000000" +
	"30000000" + "080000036f6e65008006084706050403020107000000000000000010000000000000010000000a000000000106944a75" +
	"30000000" + "0800000374776f008002084706050403020109000000000000000011000000000000010000000a00000000015eea51ee"

func joinedBlocks() [][]byte {
	var blocks [][]byte
	for i := range goldenBlock.Messages {
		blocks = append(blocks, message.Block{Queue: goldenBlock.Queue, Messages: goldenBlock.Messages[i : i+1]}.Encode(message.S2, nil))
	}
	return blocks
}

func TestGoldenJoinedValue(t *testing.T) {
	value := Join(joinedBlocks(), 7, 0x1100)
	require.Equal(t, goldenJoined, hex.EncodeToString(value))
	decoded, err := Decode(value, nil)
	require.NoError(t, err)
	require.Equal(t, goldenBlock, decoded)
}

func TestJoinedBlocksMustFollowEachOther(t *testing.T) {
	blocks := joinedBlocks()
	for _, second := range [][]byte{blocks[0], blockOf(1, 20, 21).Encode(message.S2, nil)} {
		_, err := Decode(Join([][]byte{blocks[0], second}, 7, 0x1000), nil)
		require.ErrorContains(t, err, "does not follow")
	}
}

func TestAnyFlippedBitOrCutIsDamage(t *testing.T) {
	wantEveryChangeNoticed(t, Encode(goldenBlock, nil))
	wantEveryChangeNoticed(t, Join(joinedBlocks(), 7, 0x1100))
}

func wantEveryChangeNoticed(t *testing.T, value []byte) {
	for bit := range 8 * len(value) {
		flipped := bytes.Clone(value)
		flipped[bit/8] ^= 1 << (bit % 8)
		_, err := Decode(flipped, nil)
		require.Error(t, err, "bit %d", bit)
		require.NotErrorIs(t, err, message.ErrNewerFormat, "bit %d", bit)
		_, err = Decode(value[:bit/8], nil)
		require.Error(t, err, "cut at %d", bit/8)
	}
}

func TestHeaderOfAnotherBlockIsDamage(t *testing.T) {
	_, err := Decode(slices.Concat(Encode(blockOf(1, 1, 2), nil)[:headerSize], Encode(goldenBlock, nil)[headerSize:]), nil)
	require.ErrorContains(t, err, "does not describe")
}

func withNextVersion(value []byte) []byte {
	value[0] = Format + 1
	binary.LittleEndian.PutUint32(value[checkedSize:], crc32.Checksum(value[:checkedSize], castagnoli))
	return value
}

func FuzzDecode(f *testing.F) {
	f.Add(Encode(goldenBlock, nil))
	f.Add(Join(joinedBlocks(), 7, 0x1100))
	f.Add(withNextVersion(Encode(goldenBlock, nil)))
	f.Fuzz(func(t *testing.T, value []byte) {
		if b, err := Decode(value, nil); err == nil {
			again, err := Decode(Encode(b, nil), nil)
			require.NoError(t, err)
			require.Equal(t, b, again)
		}
	})
}
