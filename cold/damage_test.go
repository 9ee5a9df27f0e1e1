package cold

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/test/corpus"
)

func TestDamageIsReportedNarrowlyAndContained(t *testing.T) {
	r, sent := newRig(t), orderMessages(1, 450)
	s := r.write(sent)
	good, index, m := r.file(s.Name), r.file(SidecarOf(s.Name)), r.members(s)
	require.Len(t, m, 5)
	zeroed := slices.Clone(good)
	clear(zeroed[m[2].offset-100 : m[2].offset+100])

	for title, c := range map[string]struct {
		file        []byte
		first, last message.Seq
	}{
		"bit in the first member": {flipped(good, 500), 1, m[0].Last},
		"bit in a middle member":  {flipped(good, m[2].offset+500), m[2].First, m[2].Last},
		"bit in a member's magic": {flipped(good, m[2].offset), m[2].First, m[2].Last},
		"bit in the last trailer": {flipped(good, int64(len(good)-1)), m[4].First, 450},
		"zeros over two members":  {zeroed, m[1].First, m[2].Last},
		"cut at a boundary":       {good[:m[3].offset], m[3].First, 450},
		"cut inside a member":     {good[:m[3].offset+99], m[3].First, 450},
		"emptied":                 {good[:0], 1, 450},
		"missing":                 {nil, 1, 450},
	} {
		for _, sidecar := range [][]byte{index, []byte("junk")} {
			t.Log(title, "with a sidecar of", len(sidecar), "bytes")
			r.setFile(s.Name, good)
			r.setFile(s.Name, c.file)
			r.setFile(SidecarOf(s.Name), sidecar)
			require.Equal(t, [2]message.Seq{c.first, c.last}, r.damagedRange(s, r.Verify(t.Context(), s)))

			intact, damaged := r.messages(s)
			require.Equal(t, slices.Concat(sent[:c.first-1], sent[c.last:]), intact)
			require.Equal(t, [2]message.Seq{c.first, c.last}, [2]message.Seq{damaged[0][0], damaged[len(damaged)-1][1]})
			for _, each := range m {
				_, err := r.Read(t.Context(), s, each.First)
				require.Equal(t, each.First >= c.first && each.Last <= c.last, isDamage(err), err)
			}
			require.True(t, isDamage(r.RebuildSidecar(t.Context(), s)))
			require.Equal(t, sidecar, r.file(SidecarOf(s.Name)), "a sidecar must not be made to fit damage")
		}
	}
}

func TestEveryFlippedByteIsNoticed(t *testing.T) {
	r := newRig(t)
	s := r.write(orderMessages(1, 1))
	for name, check := range map[string]func(error){
		s.Name:            func(err error) { require.True(t, isDamage(err)) },
		SidecarOf(s.Name): func(err error) { require.ErrorIs(t, err, ErrBadSidecar) },
	} {
		good := r.file(name)
		for at := range int64(len(good)) {
			r.setFile(name, flipped(good, at))
			check(r.Verify(t.Context(), s))
		}
		r.setFile(name, good)
	}
}

func TestAppendedBytesAreReportedButLoseNothing(t *testing.T) {
	r, sent := newRig(t), orderMessages(1, 200)
	s := r.write(sent)
	r.setFile(s.Name, append(r.file(s.Name), "more"...))
	for range 2 {
		err := r.Verify(t.Context(), s)
		require.ErrorIs(t, err, ErrAppended)
		require.Equal(t, [2]message.Seq{200, 200}, r.damagedRange(s, err))
		r.requireHolds(s, sent)
		r.setFile(SidecarOf(s.Name), nil)
	}
}

func TestAMemberCutOutIsNoticedWithoutASidecar(t *testing.T) {
	r := newRig(t)
	s := r.write(orderMessages(1, 300))
	m := r.members(s)[1]
	r.setFile(s.Name, slices.Delete(r.file(s.Name), int(m.offset), int(m.offset+m.size)))
	r.setFile(SidecarOf(s.Name), nil)
	_, damaged := r.messages(s)
	require.Equal(t, [][2]message.Seq{{m.First, m.Last}}, damaged)
	require.NoFileExists(t, r.path(SidecarOf(s.Name)))
}

func TestABadSidecarIsRebuiltExactly(t *testing.T) {
	r, sent := newRig(t), orderMessages(1, 300)
	sent[150].Body = corpus.New(1).Bytes(1 << 20) // a member larger than the scanner's first buffer
	s, other := r.write(sent), r.write(sent[:7])
	name := SidecarOf(s.Name)
	good := r.file(name)
	for _, bad := range [][]byte{nil, {}, good[:len(good)-entrySize], flipped(good, 70), r.file(SidecarOf(other.Name))} {
		r.setFile(name, bad)
		err := r.Verify(t.Context(), s)
		require.ErrorIs(t, err, ErrBadSidecar)
		require.ErrorContains(t, err, name)
		require.False(t, isDamage(err))
		r.requireHolds(s, sent)
		require.Equal(t, good, r.file(name))
	}
	r.setFile(name, nil)
	found, err := r.Salvage(t.Context(), s.Name)
	require.NoError(t, err)
	require.True(t, found.Described)
	require.Equal(t, s, found.Segment)
	require.NoError(t, r.RebuildSidecar(t.Context(), s))
	require.Equal(t, good, r.file(name))

	r.setFile(s.Name, flipped(r.file(s.Name), 500))
	r.setFile(name, nil)
	found, err = r.Salvage(t.Context(), s.Name)
	require.NoError(t, err)
	require.False(t, found.Described)
}

func TestNewerFormatsAreRefusedAndAreNotDamage(t *testing.T) {
	r, sent := newRig(t), orderMessages(1, 1)
	s := r.write(sent)
	requireRefused := func() {
		_, err := r.Read(t.Context(), s, 1)
		require.ErrorIs(t, err, message.ErrNewerFormat)
		require.False(t, isDamage(err))
	}
	newer := r.file(SidecarOf(s.Name))
	newer[4]++
	r.setFile(SidecarOf(s.Name), withChecksum(newer[:len(newer)-checksumSize]))
	requireRefused()

	var file bytes.Buffer
	p := newPacker(&file, orders.ID)
	require.NoError(t, p.addLines(spanOf(&sent[0]), []byte(`{"format":3,"id":{"shape":"new"}}`+"\n")))
	c, err := p.finish()
	require.NoError(t, err)
	r.setFile(s.Name, file.Bytes())
	for _, sidecar := range [][]byte{c.encode(), nil} {
		r.setFile(SidecarOf(s.Name), sidecar)
		requireRefused()
	}
}

func withChecksum(data []byte) []byte {
	return binary.LittleEndian.AppendUint32(slices.Clone(data), crc32.Checksum(data, castagnoli))
}

// faultyReads passes what is read from segments through fault.
type faultyReads struct {
	Objects
	fault func(io.Reader) io.Reader
}

func (o faultyReads) Open(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	r, err := o.Objects.Open(ctx, name, offset, length)
	if err != nil || !isSegmentName(name) {
		return r, err
	}
	return struct {
		io.Reader
		io.Closer
	}{o.fault(r), r}, nil
}

func TestFailedReadsAreNotDamage(t *testing.T) {
	for want, fault := range map[error]func(io.Reader) io.Reader{
		syscall.EIO: func(r io.Reader) io.Reader {
			return io.MultiReader(io.LimitReader(r, 99), iotest.ErrReader(syscall.EIO))
		},
		io.ErrUnexpectedEOF: func(r io.Reader) io.Reader { return io.LimitReader(r, 99) },
	} {
		r := newRig(t)
		s := r.write(orderMessages(1, 10))
		for range 2 {
			faulty := New(faultyReads{r.folder, fault}, 0, nil)
			_, readErr := faulty.Read(t.Context(), s, 1)
			for _, err := range []error{readErr, faulty.Verify(t.Context(), s)} {
				require.ErrorIs(t, err, want)
				require.False(t, isDamage(err))
			}
			r.setFile(SidecarOf(s.Name), []byte("junk"))
		}
	}
}

func TestACopyThatDoesNotReadBackIsAFailedWrite(t *testing.T) {
	r := newRig(t)
	shifted := func(r io.Reader) io.Reader { return io.MultiReader(bytes.NewReader([]byte{0}), r) }
	_, err := New(faultyReads{r.folder, shifted}, 0, nil).Write(t.Context(), newName(), orders, blocksOf(orderMessages(1, 10)))
	require.ErrorContains(t, err, "did not read back")
	require.False(t, isDamage(err))
	require.Empty(t, r.names())
}
