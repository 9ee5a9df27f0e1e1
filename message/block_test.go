package message

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var codecs = map[string]Codec{"plain": Plain, "s2": S2, "zstd": Zstd}

// goldenBlock uses every field. The files in testdata hold it in format 1: never regenerate them.
var goldenBlock = Block{Queue: 0x0102030405064708, Messages: []Message{
	{Seq: 7, SentAt: 1_800_000_000_000, Body: bytes.Repeat([]byte("tierq "), 40)},
	{
		Seq: 300, SentAt: 1_800_000_000_250, Body: []byte{0, 0xff},
		Attributes: []Attribute{{Name: "a", Value: "é"}, {Name: "b", Type: "Binary", Value: "\x00"}},
		Group:      "group", DedupID: "dedup", Delay: time.Second, TTL: time.Hour, Sender: "key", Trace: "trace",
		Origin: &Origin{ID: ID{Queue: 9, Seq: 10}, Queue: "orders", SentAt: 11, FirstReceivedAt: 12, Receives: 3, Error: "timeout"},
	},
}}

func randomBlock(r *rand.Rand) Block {
	text := func() string { return strings.Repeat(string([]byte{byte(r.Uint32())}), r.IntN(2)*r.IntN(300)) }
	millis := func() time.Duration { return time.Duration(r.Int64N(2)*r.Int64N(1<<35)) * time.Millisecond }
	b := Block{Queue: QueueID(r.Uint64())}
	seq := Seq(r.Uint64N(1 << 62))
	for range 1 + r.IntN(20) {
		seq += Seq(1 + r.IntN(2)*r.IntN(1000))
		m := Message{
			Seq: seq, SentAt: Time(r.Int64N(1 << 42)), Body: []byte(text()),
			Group: text(), DedupID: text(), Delay: millis(), TTL: millis(), Sender: text(), Trace: text(),
		}
		for range r.IntN(3) {
			m.Attributes = append(m.Attributes, Attribute{Name: text(), Type: text(), Value: text()})
		}
		if r.IntN(4) == 0 {
			m.Origin = &Origin{
				ID: ID{Queue: QueueID(r.Uint64()), Seq: Seq(r.Uint64())}, Queue: text(),
				SentAt: Time(r.Int64()), FirstReceivedAt: Time(r.Int64()), Receives: r.IntN(1000), Error: text(),
			}
		}
		if r.IntN(8) == 0 {
			id := func() ID { return ID{Queue: QueueID(r.Uint64()), Seq: Seq(r.Uint64())} }
			ids := func() []ID { return [][]ID{nil, {id()}, {id(), id()}}[r.IntN(3)] }
			m.Identity = []ID{{}, id()}[r.IntN(2)]
			m.SetLineage(Lineage{FormerIDs: ids(), CopyOf: ids(), Redrives: r.IntN(3), ExpiresAt: Time(millis().Milliseconds())})
		}
		if r.IntN(8) == 0 {
			m.Priority, m.DeliverAt, m.TraceContext = Priority(r.IntN(Priorities)), Time(millis().Milliseconds()), TraceContext(text())
		}
		b.Messages = append(b.Messages, m)
	}
	return b
}

// withChecksum repairs data's checksum, as a faulty writer would.
func withChecksum(data []byte) []byte {
	body := bytes.Clone(data[:max(len(data)-4, 0)])
	return binary.LittleEndian.AppendUint32(body, crc32.Checksum(body, castagnoli))
}

func TestBlocksRoundTrip(t *testing.T) {
	for seed := range uint64(200) {
		want := randomBlock(rand.New(rand.NewPCG(seed, 0)))
		for name, codec := range codecs {
			data := want.Encode(codec, nil)
			got, err := DecodeBlock(data, nil)
			require.NoError(t, err, "seed %d, %s", seed, name)
			clear(data)
			require.Equal(t, want, got, "seed %d, %s", seed, name)
		}
	}
}

func TestGoldenBlocks(t *testing.T) {
	for name, codec := range codecs {
		text, err := os.ReadFile("testdata/v1_" + name + ".hex")
		require.NoError(t, err)
		data, err := hex.DecodeString(strings.Join(strings.Fields(string(text)), ""))
		require.NoError(t, err)
		require.Equal(t, byte(codec), data[len(data)-trailerSize+32])
		got, err := DecodeBlock(data, nil)
		require.NoError(t, err, name)
		require.Equal(t, goldenBlock, got, name)
		if codec == Plain { // a compressor's output may change between its releases
			require.Equal(t, data, goldenBlock.Encode(codec, nil))
		}
	}
}

// travelledBlock needs format 2.
var travelledBlock = Block{Queue: 5, Messages: []Message{{
	Seq: 7, SentAt: 8, Body: []byte("x"), Identity: ID{Queue: 1, Seq: 2},
	Lineage: &Lineage{Redrives: 3, ExpiresAt: 9, FormerIDs: []ID{{Queue: 4, Seq: 5}}, CopyOf: []ID{{Queue: 6, Seq: 7}},
		Past: []Event{{Kind: Sent, Queue: "q", Error: "e", At: 10, Count: 11}}},
}}}

func TestGoldenBlockOfFormat2(t *testing.T) {
	const record, trailer = "4000000178" + "01020309" + "010405" + "010607" + "01" + "0473656e74" + "0171" + "0165" + "0a0b",
		"0500000000000000" + "0700000000000000" + "0800000000000000" + "01000000" + "1b000000" + "00" + "02" + "00000000"
	data, err := hex.DecodeString(record + trailer)
	require.NoError(t, err)
	require.Equal(t, withChecksum(data), travelledBlock.Encode(Plain, nil))
	got, err := DecodeBlock(withChecksum(data), nil)
	require.NoError(t, err)
	require.Equal(t, travelledBlock, got)
}

func TestFinishNumbersADraft(t *testing.T) {
	draft := NewDraft([]Message{{Seq: 0, Body: []byte("a")}, {Seq: 1, Body: []byte("b")}}, S2, nil)
	data := draft.Finish(5, 41, 1000)
	require.Len(t, data, draft.Size())
	got, err := DecodeBlock(data, nil)
	require.NoError(t, err)
	require.Equal(t, Block{Queue: 5, Messages: []Message{
		{Seq: 41, SentAt: 1000, Body: []byte("a")}, {Seq: 42, SentAt: 1000, Body: []byte("b")},
	}}, got)
}

func TestAnyFlippedBitOrCutIsNoticed(t *testing.T) {
	data := goldenBlock.Encode(S2, nil)
	for bit := range 8 * len(data) {
		flipped := bytes.Clone(data)
		flipped[bit/8] ^= 1 << (bit % 8)
		_, err := DecodeBlock(flipped, nil)
		require.ErrorContains(t, err, "checksum", "bit %d", bit)
		_, err = DecodeBlock(data[:bit/8], nil)
		require.Error(t, err, "cut at %d", bit/8)
	}
}

func TestWrongTrailerIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		offset int
		value  byte
		want   string
	}{
		"no messages":       {24, 0, "claims 0 messages"},
		"too few messages":  {24, 1, errBadRecord.Error()},
		"too many messages": {24, 3, errBadRecord.Error()},
		"wrong size":        {28, 0, "decompress"},
		"huge size":         {31, 0x7f, "claims"},
		"newer codec":       {32, 3, ErrNewerFormat.Error()},
		"newer version":     {33, blockVersion + 1, ErrNewerFormat.Error()},
	} {
		for _, codec := range codecs {
			data := goldenBlock.Encode(codec, nil)
			data[len(data)-trailerSize+c.offset] = c.value
			_, err := DecodeBlock(withChecksum(data), nil)
			require.ErrorContains(t, err, c.want, name)
		}
	}
}

func TestFindCopesWithGaps(t *testing.T) {
	b := Block{Messages: []Message{{Seq: 3}, {Seq: 4}, {Seq: 6}, {Seq: 9}}}
	var found []Seq
	for seq := range Seq(12) {
		if m := b.Find(seq); m != nil {
			require.Equal(t, seq, m.Seq)
			found = append(found, seq)
		}
	}
	require.Equal(t, []Seq{3, 4, 6, 9}, found)
	require.Nil(t, Block{}.Find(1))
}

func FuzzDecodeBlock(f *testing.F) {
	for _, codec := range codecs {
		f.Add(goldenBlock.Encode(codec, nil))
		f.Add(travelledBlock.Encode(codec, nil))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := DecodeBlock(withChecksum(data), nil) // or nothing would get past the checksum
		if err != nil {
			return
		}
		again, err := DecodeBlock(b.Encode(Plain, nil), nil)
		require.NoError(t, err)
		require.Equal(t, b, again)
	})
}
