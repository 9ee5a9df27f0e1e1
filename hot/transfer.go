package hot

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/fxamacker/cbor/v2"
	"github.com/redis/go-redis/v9"

	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

// A copy of a namespace is a gzip stream of CBOR: its header, and then parts. Unlike Redis's DUMP, it loads into any Redis or Valkey.

const (
	copyFormat = 1
	partBytes  = 1 << 20
)

type copyHeader struct {
	Format int               `cbor:"1,keyasint"`
	Head   map[string][]byte `cbor:"2,keyasint"` // the fields of the key
	Blocks int               `cbor:"3,keyasint"`
	Length uint64            `cbor:"4,keyasint"` // of the journal
}

// A copyPart is the input of one run of the script that loads it.
type copyPart struct {
	Kind  string   `cbor:"1,keyasint"`
	Pairs [][]byte `cbor:"2,keyasint"`
	Large bool     `cbor:"3,keyasint,omitempty"` // it is one block, which gets a key of its own
	size  int
}

func (p *copyPart) add(name string, data []byte) {
	p.Pairs, p.size = append(p.Pairs, []byte(name), data), p.size+len(data)
}

// flush writes the part if it has at least so many bytes, and empties it.
func (p *copyPart) flush(w io.Writer, least int) error {
	if p.size < least {
		return nil
	}
	_, err := w.Write(stored.Encode(p))
	p.Pairs, p.size = nil, 0
	return err
}

// Save writes a copy of a namespace that nobody is changing. It refuses one that lacks a block or a commit.
func (s *Store) Save(ctx context.Context, w io.Writer) error {
	head, err := s.Head(ctx)
	if err != nil {
		return err
	}
	refs, err := s.Refs(ctx)
	if err != nil {
		return err
	}
	var fields *redis.MapStringStringCmd
	if err := s.link.Read(ctx, func(pipe redis.Pipeliner) { fields = pipe.HGetAll(ctx, s.keys.head) }); err != nil {
		return fmt.Errorf("read the head: %w", err)
	}
	header := copyHeader{Format: copyFormat, Head: map[string][]byte{}, Blocks: len(refs), Length: head.Commit - head.Trimmed}
	for name, value := range fields.Val() {
		header.Head[name] = []byte(value)
	}
	delete(header.Head, "grant") // it means nothing to another etcd

	zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	if _, err := zipped.Write(stored.Encode(header)); err != nil {
		return err
	}
	if err := s.saveBlocks(ctx, zipped, refs); err != nil {
		return err
	}
	part := copyPart{Kind: "entries"}
	err = s.Journal(ctx, head.Trimmed, func(number uint64, records []byte) error {
		part.add(entryID(number), encodeEntry(number, records))
		return part.flush(zipped, partBytes)
	})
	return errors.Join(err, part.flush(zipped, 1), zipped.Close())
}

func (s *Store) saveBlocks(ctx context.Context, w io.Writer, refs []Ref) error {
	for len(refs) > 0 {
		n := 0
		for size := 0; n < len(refs) && size < partBytes; n++ {
			size += refs[n].Size + fieldSize
		}
		blocks, err := s.Read(ctx, refs[:n]...)
		if err != nil {
			return err
		}
		small, large := copyPart{Kind: "blocks"}, copyPart{Kind: "blocks", Large: true}
		for i, ref := range refs[:n] {
			switch {
			case len(blocks[i]) != ref.Size:
				return fmt.Errorf("%w: the block of queue %s from %d is missing or cut short", ErrDamaged, ref.Queue, ref.First)
			case ref.isLarge():
				large.add(ref.field(), blocks[i])
			default:
				small.add(ref.field(), blocks[i])
			}
			if err := large.flush(w, 1); err != nil {
				return err
			}
		}
		if err := small.flush(w, 1); err != nil {
			return err
		}
		refs = refs[n:]
	}
	return nil
}

// Load fills a namespace with what Save wrote, unless the namespace has a head. The head comes last, once the copy's checksum has
// held. So Load may be interrupted, repeated, or run on two nodes at once, and it never undoes what an owner has done since.
func (s *Store) Load(ctx context.Context, r io.Reader) error {
	unzipped, err := gzip.NewReader(r)
	if err != nil {
		return err
	}
	var header copyHeader
	in := stored.NewDecoder(unzipped)
	if err := in.Decode(&header); err != nil {
		return err
	} else if header.Format > copyFormat {
		return fmt.Errorf("format %d: %w", header.Format, message.ErrNewerFormat)
	}
	if err := s.loadParts(ctx, in); err != nil {
		return err
	}
	last := call{keys: s.keys.list(), arguments: []any{"head", header.Blocks, header.Length}}
	for name, value := range header.Head {
		last.arguments = append(last.arguments, name, value)
	}
	return s.run(ctx, loadScript, last)
}

func (s *Store) loadParts(ctx context.Context, in *cbor.Decoder) error {
	for {
		var part copyPart
		if err := in.Decode(&part); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if len(part.Pairs) == 0 || part.Kind != "blocks" && part.Kind != "entries" {
			return errors.New("the copy is damaged")
		}
		c := call{keys: s.keys.list(), arguments: []any{part.Kind}}
		for _, word := range part.Pairs {
			c.arguments = append(c.arguments, word)
		}
		if part.Large {
			ref, err := parseField(string(part.Pairs[0]))
			if err != nil {
				return err
			}
			c.keys = append(c.keys, s.keys.large(ref))
		}
		if err := s.run(ctx, loadScript, c); err != nil {
			return err
		}
	}
}
