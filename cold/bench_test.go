package cold

import (
	"bytes"
	"math/rand/v2"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/message"
)

const benchMessages = 20_000

func reportRate(b *testing.B) {
	b.ReportMetric(float64(b.N)*benchMessages/b.Elapsed().Seconds(), "messages/s")
}

// BenchmarkWrite includes syncing and reading back.
func BenchmarkWrite(b *testing.B) {
	r, sent := newRig(b), orderMessages(1, benchMessages)
	var s Segment
	for b.Loop() {
		s = r.write(sent)
	}
	reportRate(b)
	gzip := exec.CommandContext(b.Context(), "gzip", "-6")
	gzip.Stdin = bytes.NewReader(linesOf(b, sent))
	whole, err := gzip.Output()
	require.NoError(b, err)
	b.ReportMetric(float64(s.Bytes)/float64(len(whole)), "x-gzip-6")
	b.ReportMetric(float64(s.Bytes)/benchMessages, "stored-B/message")
}

func BenchmarkWriteOneMessage(b *testing.B) {
	r, sent := newRig(b), orderMessages(1, 1)
	for b.Loop() {
		r.write(sent)
	}
}

func BenchmarkMerge(b *testing.B) {
	r := newRig(b)
	var parts []Segment
	for run := range slices.Chunk(orderMessages(1, benchMessages), 1000) {
		parts = append(parts, r.write(run))
	}
	for b.Loop() {
		_, err := r.Merge(b.Context(), newName(), parts)
		require.NoError(b, err)
	}
	reportRate(b)
}

func BenchmarkDrain(b *testing.B) {
	r := newRig(b)
	s := r.write(orderMessages(1, benchMessages))
	for b.Loop() {
		for _, err := range r.Blocks(b.Context(), s, 1) {
			require.NoError(b, err)
		}
	}
	reportRate(b)
}

// BenchmarkLookUp loads the sidecar every time, as a look-up in a deep archive does.
func BenchmarkLookUp(b *testing.B) {
	r, random := newRig(b), rand.New(rand.NewPCG(1, 0))
	s := r.write(orderMessages(1, benchMessages))
	var took []time.Duration
	for b.Loop() {
		r.sidecars.forget(s.Name)
		seq, start := 1+message.Seq(random.IntN(benchMessages)), time.Now()
		block, err := r.Read(b.Context(), s, seq)
		took = append(took, time.Since(start))
		require.NoError(b, err)
		require.NotNil(b, block.Find(seq))
	}
	slices.Sort(took)
	b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
}

// BenchmarkSift uses one core, as zcat does.
func BenchmarkSift(b *testing.B) {
	r := newRig(b)
	s := r.write(orderMessages(1, benchMessages))
	for name, text := range map[string]string{"word": "order 81234", "quoted": `"n":"0000002a"`} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				sieve := message.Sieve{Pattern: message.Pattern{Contains: text}, Wanted: everyMessageOf(s), Bytes: 8 << 20}
				require.Empty(b, r.siftAll(s, sieve, 1))
			}
			reportRate(b)
		})
	}
	b.Run("zcat", func(b *testing.B) {
		for b.Loop() {
			out, _ := exec.CommandContext(b.Context(), "sh", "-c", `zcat "$0" | grep -cF "order 81234"`, r.path(s.Name)).Output()
			require.Equal(b, "0\n", string(out))
		}
		reportRate(b)
	})
}
