package warm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/message"
)

// A value is an expiry header followed by one block (version 1), or by several hot blocks from Join (version 2).
// The header has its own checksum so that it can be trusted without reading
// further. Integers are little-endian; crc is CRC-32C of the 25 bytes before it.
//
//	0         1       9        17         25    29
//	| version | first | newest | deadline | crc | block |
const (
	singleVersion = 1
	joinedVersion = 2
	checkedSize   = 25
	headerSize    = 29
)

// Format is the newest format of the warm tier's values that this release reads.
const Format = joinedVersion

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type header struct {
	version  byte
	first    message.Seq
	newest   message.Time // the latest send time
	deadline message.Time // the latest end of a TTL; zero if any message has none, and in a joined value
}

func headerOf(b message.Block, version byte) header {
	h := header{version: version, first: b.First()}
	allHaveTTL := version == singleVersion
	for i := range b.Messages {
		m := &b.Messages[i]
		h.newest, h.deadline = max(h.newest, m.SentAt), max(h.deadline, m.Deadline())
		allHaveTTL = allHaveTTL && m.TTL != 0
	}
	if !allHaveTTL {
		h.deadline = 0
	}
	return h
}

func (h header) expired(by message.Horizon) bool {
	return by.SentBy != 0 && h.newest <= by.SentBy || h.deadline != 0 && h.deadline <= by.DeadlineBy
}

// Encode returns the stored form of b, which must not be empty. It does no I/O.
func Encode(b message.Block, keys *seal.Keyring) []byte {
	block := b.Encode(message.Zstd, keys)
	return append(headerOf(b, singleVersion).encode(len(block)), block...)
}

// encode returns the header in a slice that has capacity for the bytes that will follow it.
func (h header) encode(following int) []byte {
	le := binary.LittleEndian
	value := append(make([]byte, 0, headerSize+following), h.version)
	value = le.AppendUint64(value, uint64(h.first))
	value = le.AppendUint64(value, uint64(h.newest))
	value = le.AppendUint64(value, uint64(h.deadline))
	return le.AppendUint32(value, crc32.Checksum(value, castagnoli))
}

// Decode verifies and decodes what Encode or Join returned. The result does not refer to value.
func Decode(value []byte, keys *seal.Keyring) (message.Block, error) {
	h, blocks, err := split(value)
	if err != nil {
		return message.Block{}, err
	}
	b, err := message.DecodeBlocks(blocks, keys)
	if err != nil {
		return message.Block{}, err
	}
	if h != headerOf(b, h.version) {
		return message.Block{}, errors.New("expiry header does not describe its block")
	}
	return b, nil
}

func decodeHeader(value []byte) (header, error) {
	le := binary.LittleEndian
	switch {
	case len(value) < headerSize:
		return header{}, fmt.Errorf("value of %d bytes is too short", len(value))
	case crc32.Checksum(value[:checkedSize], castagnoli) != le.Uint32(value[checkedSize:]):
		return header{}, errors.New("expiry header's checksum does not match")
	case value[0] > Format:
		return header{}, fmt.Errorf("warm format %d: %w", value[0], message.ErrNewerFormat)
	}
	return header{
		version:  value[0],
		first:    message.Seq(le.Uint64(value[1:])),
		newest:   message.Time(le.Uint64(value[9:])),
		deadline: message.Time(le.Uint64(value[17:])),
	}, nil
}

// After its header, a joined value has a count, and then that many blocks, each after its length.
const lengthSize = 4

var errBadJoin = errors.New("the lengths of the joined blocks do not add up")

// Join returns the stored form of consecutive encoded blocks, without decompressing them. first is the sequence number of their
// first message, and newest is their latest send time.
func Join(blocks [][]byte, first message.Seq, newest message.Time) []byte {
	le := binary.LittleEndian
	head := header{version: joinedVersion, first: first, newest: newest}.encode(lengthSize)
	pieces := append(make([][]byte, 0, 1+2*len(blocks)), le.AppendUint32(head, uint32(len(blocks))))
	for _, block := range blocks {
		pieces = append(pieces, le.AppendUint32(nil, uint32(len(block))), block)
	}
	return bytes.Join(pieces, nil)
}

// split returns a value's header and its encoded blocks, which refer to value and are not yet verified.
func split(value []byte) (h header, blocks [][]byte, err error) {
	if h, err = decodeHeader(value); err != nil {
		return h, nil, err
	}
	le, rest := binary.LittleEndian, value[headerSize:]
	if h.version == singleVersion {
		return h, [][]byte{rest}, nil
	}
	if len(rest) < lengthSize {
		return h, nil, errBadJoin
	}
	count, rest := int(le.Uint32(rest)), rest[lengthSize:]
	for len(rest) >= lengthSize && len(blocks) < count {
		end := lengthSize + int(le.Uint32(rest))
		if end > len(rest) {
			break
		}
		blocks, rest = append(blocks, rest[lengthSize:end]), rest[end:]
	}
	if count == 0 || len(blocks) != count || len(rest) > 0 {
		return h, nil, errBadJoin
	}
	return h, blocks, nil
}
