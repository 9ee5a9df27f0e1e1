package message

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"

	"github.com/tierq/tierq/internal/seal"
)

// An encoded block is a compressed run of records followed by a trailer. The trailer comes last so that a send can be compressed
// and checksummed before it has sequence numbers. The payload is sealed after compression if any message is Encrypted.
// Integers are little-endian; crc is CRC-32C of all that precedes it.
//
//	          0          8       16        24      28         32      33        34    38
//	| payload | queue id | first | sent at | count | raw size | codec | version | crc |
const (
	trailerSize  = 38
	blockVersion = 2
	// plainVersion is written unless a message needs version 2.
	plainVersion = 1
	// sealedFlag is set in the codec's byte if the payload is sealed.
	sealedFlag = 0x80
	// maxRawSize is far above any block that tierq writes; it bounds what a forged size can allocate.
	maxRawSize = 64 << 20
)

// BlockFormat is the newest format of blocks that this release reads.
const BlockFormat = blockVersion

// ErrNewerFormat means the data was written by a later release of tierq.
var ErrNewerFormat = errors.New("written by a newer release of tierq: upgrade to read it")

// CannotRead reports whether err means that data may well be intact, but needs another release or another key.
// Such an error must never be taken for damage.
func CannotRead(err error) bool { return errors.Is(err, ErrNewerFormat) || errors.Is(err, seal.ErrKey) }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Block is a run of one queue's messages in rising order. It has gaps where the mover left finished messages out.
type Block struct {
	Queue    QueueID
	Messages []Message
}

// First is the lowest sequence number in a block, which is never empty.
func (b Block) First() Seq { return b.Messages[0].Seq }

// Last is the highest sequence number in the block.
func (b Block) Last() Seq { return b.Messages[len(b.Messages)-1].Seq }

// Find returns the message numbered seq, or nil.
func (b Block) Find(seq Seq) *Message {
	if len(b.Messages) == 0 {
		return nil
	}
	if i := seq - b.First(); i < Seq(len(b.Messages)) && b.Messages[i].Seq == seq {
		return &b.Messages[i]
	}
	i, ok := slices.BinarySearchFunc(b.Messages, seq, func(m Message, s Seq) int { return cmp.Compare(m.Seq, s) })
	if !ok {
		return nil
	}
	return &b.Messages[i]
}

// Encode returns the block's stored form.
func (b Block) Encode(codec Codec, keys *seal.Keyring) []byte {
	return NewDraft(b.Messages, codec, keys).Finish(b.Queue, b.First(), b.Messages[0].SentAt)
}

// Draft is a compressed block that still lacks its queue, first sequence number and send time.
type Draft struct {
	data    []byte
	crc     uint32
	count   int
	rawSize int
	codec   byte
	version byte
}

type scratch struct{ raw, packed, sealed []byte }

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

// recycle leaves an oversized buffer to the collector: the pool would keep it for as long as there is traffic.
func (s *scratch) recycle() {
	const largest = 2 << 20
	if max(cap(s.raw), cap(s.packed), cap(s.sealed)) <= largest {
		scratchPool.Put(s)
	}
}

// NewDraft compresses messages. It stores their sequence numbers and times only relative to the first,
// so those of a new send may count from zero. If any message is Encrypted, keys must be in use.
func NewDraft(messages []Message, codec Codec, keys *seal.Keyring) Draft {
	s, _ := scratchPool.Get().(*scratch)
	defer s.recycle()
	s.raw = appendRecords(s.raw[:0], messages)
	s.packed = codec.compress(s.packed, s.raw)
	buf := &s.packed
	if len(s.packed) >= len(s.raw) {
		buf, codec = &s.raw, Plain
	}
	d := Draft{count: len(messages), rawSize: len(s.raw), codec: byte(codec), version: plainVersion}
	for i := range messages {
		if messages[i].NeedsFormat2() {
			d.version = blockVersion
		}
	}
	if AnyEncrypted(messages) {
		s.sealed = keys.Seal(s.sealed[:0], *buf)
		buf, d.codec, d.version = &s.sealed, d.codec|sealedFlag, blockVersion
	}
	size := len(*buf)
	*buf = append(*buf, make([]byte, trailerSize)...) // so that a clone, which need not be zeroed first, has room for the trailer
	d.data = slices.Clone(*buf)[:size]
	d.crc = crc32.Checksum(d.data, castagnoli)
	return d
}

// Count is how many messages the block has.
func (d Draft) Count() int { return d.count }

// Size is the length of the finished block.
func (d Draft) Size() int { return len(d.data) + trailerSize }

// Finish appends the trailer, in constant time, and returns the block. Call it only once for a draft.
func (d Draft) Finish(queue QueueID, first Seq, sentAt Time) []byte {
	le := binary.LittleEndian
	b := le.AppendUint64(d.data, uint64(queue))
	b = le.AppendUint64(b, uint64(first))
	b = le.AppendUint64(b, uint64(sentAt))
	b = le.AppendUint32(b, uint32(d.count))
	b = le.AppendUint32(b, uint32(d.rawSize))
	b = append(b, d.codec, d.version)
	return le.AppendUint32(b, crc32.Update(d.crc, castagnoli, b[len(d.data):]))
}

// Trailer is what can be read of a block without decompressing it.
type Trailer struct {
	Queue   QueueID
	First   Seq
	SentAt  Time // of the first message
	Count   int
	RawSize int
	Sealed  bool
	codec   Codec
}

// VerifyBlock checks a block's checksum and version, and returns its trailer.
func VerifyBlock(data []byte) (Trailer, error) {
	if len(data) < trailerSize {
		return Trailer{}, fmt.Errorf("block of %d bytes is too short", len(data))
	}
	le, b := binary.LittleEndian, data[len(data)-trailerSize:]
	if crc32.Checksum(data[:len(data)-4], castagnoli) != le.Uint32(b[34:]) {
		return Trailer{}, errors.New("block checksum does not match")
	}
	t := Trailer{
		Queue: QueueID(le.Uint64(b)), First: Seq(le.Uint64(b[8:])), SentAt: Time(le.Uint64(b[16:])),
		Count: int(le.Uint32(b[24:])), RawSize: int(le.Uint32(b[28:])), Sealed: b[32]&sealedFlag != 0, codec: Codec(b[32] &^ sealedFlag),
	}
	switch {
	case b[33] > blockVersion:
		return Trailer{}, fmt.Errorf("block format %d: %w", b[33], ErrNewerFormat)
	case t.RawSize > maxRawSize || t.Count < 1 || t.Count > t.RawSize/minRecordSize:
		return Trailer{}, fmt.Errorf("block claims %d messages in %d bytes", t.Count, t.RawSize)
	case t.codec > Zstd:
		return Trailer{}, fmt.Errorf("codec %d: %w", t.codec, ErrNewerFormat)
	}
	return t, nil
}

// records decrypts and decompresses the block that ends in t, into buf if that has room.
func (t Trailer) records(data, buf []byte, keys *seal.Keyring) (_ []byte, err error) {
	payload := data[:len(data)-trailerSize]
	if t.Sealed {
		s, _ := scratchPool.Get().(*scratch)
		defer s.recycle()
		if s.sealed, err = keys.Unseal(s.sealed[:0], payload); err != nil {
			return nil, fmt.Errorf("decrypt block: %w", err)
		}
		payload = s.sealed
	}
	raw, err := t.codec.decompress(buf, payload, t.RawSize)
	if err != nil {
		return nil, fmt.Errorf("decompress block: %w", err)
	}
	return raw, nil
}

// DecodeBlock verifies and decodes a block. The result shares no memory with data.
func DecodeBlock(data []byte, keys *seal.Keyring) (Block, error) {
	return DecodeBlocks([][]byte{data}, keys)
}

// DecodeBlocks is DecodeBlock for blocks of one queue that follow each other. It joins their messages.
func DecodeBlocks(blocks [][]byte, keys *seal.Keyring) (Block, error) {
	var count, rawSize int
	trailers := make([]Trailer, len(blocks))
	for i, data := range blocks {
		t, err := VerifyBlock(data)
		if err != nil {
			return Block{}, err
		}
		trailers[i], count, rawSize = t, count+t.Count, rawSize+t.RawSize
	}
	if count == 0 || rawSize > maxRawSize {
		return Block{}, fmt.Errorf("blocks claim %d messages in %d bytes", count, rawSize)
	}
	joined := Block{Queue: trailers[0].Queue, Messages: make([]Message, count)}
	buf, done := make([]byte, rawSize+zstdSlack), 0
	for i, t := range trailers {
		raw, err := t.records(blocks[i], buf, keys)
		if err == nil {
			err = readRecords(raw, joined.Messages[done:done+t.Count], t.First, t.SentAt)
		}
		if err != nil {
			return Block{}, err
		}
		if t.Queue != joined.Queue || done > 0 && joined.Messages[done].Seq <= joined.Messages[done-1].Seq {
			return Block{}, errors.New("a block does not follow the block before it")
		}
		if t.Sealed {
			MarkEncrypted(joined.Messages[done : done+t.Count])
		}
		buf, done = buf[t.RawSize:], done+t.Count
	}
	return joined, nil
}
