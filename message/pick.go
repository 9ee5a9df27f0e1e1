package message

import (
	"bytes"
	"errors"

	"github.com/tierq/tierq/internal/seal"
)

// ErrNotInBlock means that a block is intact, but lacks the message.
var ErrNotInBlock = errors.New("the block has no such message")

// Pick verifies a block and decodes only the message with an id, which is several
// times quicker than DecodeBlock where messages are small. The result does not refer to data.
func Pick(data []byte, id ID, keys *seal.Keyring) (Message, error) {
	s, _ := scratchPool.Get().(*scratch)
	defer s.recycle()
	t, err := VerifyBlock(data)
	if err == nil {
		s.raw, err = t.records(data, s.raw, keys)
	}
	if err != nil {
		return Message{}, err
	}
	r, m := recordReader{rest: s.raw}, Message{Seq: t.First, SentAt: t.SentAt, Encrypted: t.Sealed}
	for range t.Count {
		flags := r.flags()
		m.Seq += Seq(r.number())
		m.SentAt += Time(r.number())
		body := r.bytes()
		if m.Seq != id.Seq {
			r.skipOptional(flags)
			continue
		}
		if r.readOptional(&m, flags); r.failed {
			return Message{}, errBadRecord
		}
		if m.Body = bytes.Clone(body); t.Queue == id.Queue {
			return m, nil
		}
	}
	return Message{}, ErrNotInBlock
}

// skipOptional skips a record's optional fields, without copying the common ones.
func (r *recordReader) skipOptional(flags uint64) {
	texts := 0
	if flags&hasAttributes != 0 {
		texts = 3 * r.length()
	}
	for range texts + int(flags/hasGroup&1+flags/hasDedup&1) {
		r.bytes()
	}
	if rare := flags &^ (hasAttributes | hasGroup | hasDedup); rare != 0 {
		r.readOptional(&Message{}, rare)
	}
}
