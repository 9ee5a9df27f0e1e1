package hot

import (
	"encoding/binary"
	"fmt"

	"github.com/tierq/tierq/message"
)

// Ref names a block and says all that can be known of it without reading it.
type Ref struct {
	Queue  message.QueueID
	First  message.Seq
	Count  int
	SentAt message.Time
	Size   int // of the stored block, in bytes
}

// Block is the stored form of one send call.
type Block struct {
	Ref  Ref
	Data []byte
}

// Last is the highest message number in the block.
func (r Ref) Last() message.Seq { return r.First + message.Seq(r.Count) - 1 }

const (
	fieldSize = 32
	largeSize = 16 << 10 // part of the format: a block this big may have a key of its own
)

func (r Ref) isLarge() bool { return r.Size >= largeSize }

// field is the block's name in Redis. Integers are big-endian.
//
//	0       8       16      20        28     32
//	| queue | first | count | sent at | size |
func (r Ref) field() string {
	b := make([]byte, 0, fieldSize)
	b = binary.BigEndian.AppendUint64(b, uint64(r.Queue))
	b = binary.BigEndian.AppendUint64(b, uint64(r.First))
	b = binary.BigEndian.AppendUint32(b, uint32(r.Count))
	b = binary.BigEndian.AppendUint64(b, uint64(r.SentAt))
	b = binary.BigEndian.AppendUint32(b, uint32(r.Size))
	return string(b)
}

func parseField(field string) (Ref, error) {
	if len(field) != fieldSize {
		return Ref{}, fmt.Errorf("%w: %q is not the name of a block", ErrDamaged, field)
	}
	b := []byte(field)
	return Ref{
		Queue:  message.QueueID(binary.BigEndian.Uint64(b)),
		First:  message.Seq(binary.BigEndian.Uint64(b[8:])),
		Count:  int(binary.BigEndian.Uint32(b[16:])),
		SentAt: message.Time(binary.BigEndian.Uint64(b[20:])),
		Size:   int(binary.BigEndian.Uint32(b[28:])),
	}, nil
}
