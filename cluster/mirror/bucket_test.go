package mirror

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/cold/bucket"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/test/s3test"
	"github.com/tierq/tierq/warm"
)

func newS3Rig(t testing.TB) (*rig, *s3test.Server) {
	server := s3test.Start(t)
	location, err := bucket.Parse(server.URL("cluster"))
	require.NoError(t, err)
	objects, err := bucket.Open(location, bucket.Options{Folder: "s0", Fresh: true, Scratch: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(objects.Close)
	r := newRig(t)
	r.objects = objects
	return r, server
}

// demote stores blocks of one message each, with their ranges, in one write.
func demote(t testing.TB, db *rocks.DB, first message.Seq, count int) {
	var b rocks.Batch
	for seq := first; seq < first+message.Seq(count); seq++ {
		value := warm.Encode(message.Block{Queue: 1, Messages: []message.Message{{Seq: seq, SentAt: 1, Body: []byte("body")}}}, nil)
		warm.New(db).Put(&b, 1, seq, value)
		sent := message.Time(1_800_000_000_000 + seq*977)
		index.NewRanges(db).Put(&b, index.Range{
			Queue: 1, Tier: message.Warm, First: seq, Last: seq, Count: 1, Bytes: int64(len(value)), RawBytes: 128 << 10, Oldest: sent, Newest: sent + 976,
		})
	}
	require.NoError(t, db.Write(&b))
}

func TestTakeoverThroughS3(t *testing.T) {
	r, server := newS3Rig(t)
	first := r.lead(r.fresh())
	for seq := message.Seq(1); seq < 60; seq += 3 {
		demote(t, first.db, seq, 3)
	}
	first.snapshot(t)
	demote(t, first.db, 61, 3)
	want := read(t, first.db)
	require.NoError(t, first.Close())
	next := r.lead(r.fresh())
	require.Equal(t, want, read(t, next.db))
	next.settle(t)

	blocks := warm.New(next.db)
	server.Set(s3test.Down)
	_, err := blocks.Read(1, 2, message.Horizon{})
	require.Error(t, err)
	require.NotErrorIs(t, err, warm.ErrNotFound)
	require.NotErrorAs(t, err, new(*message.DamageError))
	require.Error(t, next.put(rocks.Index, "k", "v"))
	server.Set(s3test.Up)
	block, err := blocks.Read(1, 2, message.Horizon{})
	require.NoError(t, err)
	require.EqualValues(t, 2, block.Last())

	require.NoError(t, r.objects.Remove(t.Context(), r.names(packFolder)[0]))
	_, err = blocks.Read(1, 2, message.Horizon{})
	var damage *message.DamageError
	require.ErrorAs(t, err, &damage)
	require.EqualValues(t, 2, damage.Last)

	var b rocks.Batch
	all := warm.SpanFrom(1, 0)
	b.DeleteRange(all.Family, all.From, all.Below)
	require.NoError(t, next.db.Write(&b))
	r.requireNoGarbage(next)
	require.Empty(t, server.Keys(t, "cluster/s0/"+packFolder))
}

// BenchmarkTakeover times Open and Lead with no local copy, for 80,000 warm ranges written 100 at a time.
func BenchmarkTakeover(b *testing.B) {
	rigs := map[string]func(testing.TB) *rig{
		"folder": newRig,
		"s3":     func(t testing.TB) *rig { r, _ := newS3Rig(t); return r },
	}
	for name, start := range rigs {
		b.Run(name, func(b *testing.B) {
			const ranges, perWrite = 80_000, 100
			r := start(b)
			r.limits = defaultLimits
			n := r.lead(r.fresh())
			for seq := message.Seq(1); seq <= ranges; seq += perWrite {
				demote(b, n.db, seq, perWrite)
			}
			n.settle(b)
			require.NoError(b, n.Close())
			for b.Loop() {
				n = r.lead(r.fresh())
				b.StopTimer()
				b.ReportMetric(float64(n.opens.Load()), "objects")
				_, err := warm.New(n.db).Get(1, ranges)
				require.NoError(b, err)
				require.NoError(b, n.Close())
				b.StartTimer()
			}
		})
	}
}
