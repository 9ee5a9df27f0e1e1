package message_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/message"
)

// variedBlock has odd numbers only, and every mix of optional fields.
func variedBlock() message.Block {
	random, b := rand.New(rand.NewPCG(1, 2)), message.Block{Queue: 9}
	for i := range 64 {
		m := message.Message{Seq: message.Seq(2*i + 1), SentAt: message.Time(1000 + i), Body: fmt.Append(nil, "body ", random.Int())}
		for bit, set := range []func(){
			func() {
				m.Attributes = []message.Attribute{{Name: "a", Value: "1"}, {Name: "b", Type: "Number", Value: "2"}}
			},
			func() { m.Group = "group" },
			func() { m.DedupID = "dedup" },
			func() { m.TTL = time.Hour },
			func() { m.Trace = "trace" },
			func() { m.Origin = &message.Origin{Queue: "source", Error: "failed"} },
		} {
			if i>>bit&1 == 1 {
				set()
			}
		}
		b.Messages = append(b.Messages, m)
	}
	return b
}

func TestPickFindsEachMessageAndNoOther(t *testing.T) {
	b := variedBlock()
	for _, codec := range []message.Codec{message.Plain, message.S2, message.Zstd} {
		data := b.Encode(codec, nil)
		var picked []message.Message
		for _, want := range b.Messages {
			m, err := message.Pick(data, message.ID{Queue: b.Queue, Seq: want.Seq}, nil)
			require.NoError(t, err)
			picked = append(picked, m)
			_, err = message.Pick(data, message.ID{Queue: b.Queue, Seq: want.Seq + 1}, nil)
			require.ErrorIs(t, err, message.ErrNotInBlock)
		}
		require.Equal(t, b.Messages, picked)
		_, err := message.Pick(data, message.ID{Queue: b.Queue + 1, Seq: 1}, nil)
		require.ErrorIs(t, err, message.ErrNotInBlock)
		data[len(data)/2] ^= 1
		_, err = message.Pick(data, message.ID{Queue: b.Queue, Seq: 1}, nil)
		require.ErrorContains(t, err, "checksum")
	}
}

func FuzzPick(f *testing.F) {
	f.Add(variedBlock().Encode(message.Plain, nil), uint64(63))
	f.Fuzz(func(t *testing.T, data []byte, seq uint64) {
		b, err := message.DecodeBlock(data, nil)
		m, pickErr := message.Pick(data, message.ID{Queue: b.Queue, Seq: message.Seq(seq)}, nil)
		if want := b.Find(message.Seq(seq)); err == nil && want != nil {
			require.NoError(t, pickErr)
			require.Equal(t, *want, m)
		}
	})
}
