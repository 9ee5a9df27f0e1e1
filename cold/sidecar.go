package cold

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/message"
)

// A sidecar is a header, an entry for each member, and a CRC-32C of all before
// it. Integers are little-endian. Every version keeps magic, version and that
// checksum where they are, so that a newer sidecar is not taken for a damaged one.
//
//	0      4         8          16       24      32        64
//	| TQIX | version | queue id | length | count | SHA-256 |
//
//	0        8       16     24       32       40      44     48         52    56
//	| offset | first | last | oldest | newest | count | size | raw size | crc |
const (
	sidecarMagic   = "TQIX"
	SidecarVersion = 1
	headerSize     = 64
	entrySize      = 56
	checksumSize   = 4
	// maxSidecarSize covers a segment of over 100 GiB of lines.
	maxSidecarSize = 64 << 20
)

// sidecar says where a segment's members are. It is not changed once it is shared.
type sidecar struct {
	queue   message.QueueID
	length  int64
	hash    [sha256.Size]byte
	members []member
}

// encodedSize is the length of the sidecar's file, and about the memory that it takes.
func (c *sidecar) encodedSize() int64 {
	return headerSize + entrySize*int64(len(c.members)) + checksumSize
}

// segment describes the segment called name that c belongs to.
func (c *sidecar) segment(name string) Segment {
	var all Span
	var rawBytes int64
	for _, m := range c.members {
		all.extend(m.Span)
		rawBytes += m.rawSize
	}
	stored := c.length + c.encodedSize()
	if IsEncrypted(name) {
		stored = seal.FileSize(c.length) + c.encodedSize() + int64(sealedSidecarOverhead)
	}
	return Segment{
		Name: name, Queue: c.queue, First: all.First, Last: all.Last, Count: all.Count,
		Bytes: stored, RawBytes: rawBytes, Oldest: all.Oldest, Newest: all.Newest,
	}
}

// covers reports whether c lists exactly the messages of s.
func (c *sidecar) covers(s Segment) bool {
	own := c.segment(s.Name)
	return own.Queue == s.Queue && own.First == s.First && own.Last == s.Last && own.Count == s.Count
}

// from returns the members that end at or after seq.
func (c *sidecar) from(seq message.Seq) []member {
	i, _ := slices.BinarySearchFunc(c.members, seq, func(m member, seq message.Seq) int { return cmp.Compare(m.Last, seq) })
	return c.members[i:]
}

// contiguous reports whether the members fill the segment's length, in rising order.
func (c *sidecar) contiguous() bool {
	var previous member
	for _, m := range c.members {
		if m.offset != previous.offset+previous.size || m.First <= previous.Last || m.Last < m.First ||
			m.Count == 0 || m.size == 0 || m.size > 2*maxMemberSize {
			return false
		}
		previous = m
	}
	return len(c.members) > 0 && previous.offset+previous.size == c.length
}

func (c *sidecar) encode() []byte {
	le := binary.LittleEndian
	b := append(make([]byte, 0, c.encodedSize()), sidecarMagic...)
	b = le.AppendUint32(b, SidecarVersion)
	b = le.AppendUint64(b, uint64(c.queue))
	b = le.AppendUint64(b, uint64(c.length))
	b = le.AppendUint64(b, uint64(c.segment("").Count))
	b = append(b, c.hash[:]...)
	for _, m := range c.members {
		for _, n := range [...]uint64{uint64(m.offset), uint64(m.First), uint64(m.Last), uint64(m.Oldest), uint64(m.Newest)} {
			b = le.AppendUint64(b, n)
		}
		for _, n := range [...]uint32{uint32(m.Count), uint32(m.size), uint32(m.rawSize), m.crc} {
			b = le.AppendUint32(b, n)
		}
	}
	return le.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

func decodeSidecar(data []byte) (*sidecar, error) {
	le := binary.LittleEndian
	end := len(data) - checksumSize
	if end < 8 || string(data[:4]) != sidecarMagic || crc32.Checksum(data[:end], castagnoli) != le.Uint32(data[end:]) {
		return nil, errors.New("its checksum does not match")
	}
	version := le.Uint32(data[4:])
	if version > SidecarVersion {
		return nil, fmt.Errorf("sidecar format %d: %w", version, message.ErrNewerFormat)
	}
	if version != SidecarVersion || end < headerSize || (end-headerSize)%entrySize != 0 {
		return nil, errors.New("its header is malformed")
	}
	c := &sidecar{
		queue:   message.QueueID(le.Uint64(data[8:])),
		length:  int64(le.Uint64(data[16:])),
		hash:    [sha256.Size]byte(data[32:headerSize]),
		members: make([]member, 0, (end-headerSize)/entrySize),
	}
	for entry := range slices.Chunk(data[headerSize:end], entrySize) {
		c.members = append(c.members, decodeEntry(entry))
	}
	if !c.contiguous() || uint64(c.segment("").Count) != le.Uint64(data[24:]) {
		return nil, errors.New("its members do not add up")
	}
	return c, nil
}

func decodeEntry(b []byte) member {
	le := binary.LittleEndian
	return member{
		offset: int64(le.Uint64(b)),
		Span: Span{
			First: message.Seq(le.Uint64(b[8:])), Last: message.Seq(le.Uint64(b[16:])),
			Oldest: message.Time(le.Uint64(b[24:])), Newest: message.Time(le.Uint64(b[32:])),
			Count: int64(le.Uint32(b[40:])),
		},
		size: int64(le.Uint32(b[44:])), rawSize: int64(le.Uint32(b[48:])), crc: le.Uint32(b[52:]),
	}
}
