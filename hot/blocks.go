package hot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"
)

// Refs lists every block, by queue and then by first number. It reads no bodies.
func (s *Store) Refs(ctx context.Context) ([]Ref, error) {
	var names *redis.StringSliceCmd
	err := s.link.read(ctx, func(pipe redis.Pipeliner) { names = pipe.HKeys(ctx, s.keys.blocks) })
	if err != nil {
		return nil, fmt.Errorf("list hot blocks: %w", err)
	}
	fields := names.Val()
	refs := make([]Ref, len(fields))
	for i, field := range fields {
		if refs[i], err = parseField(field); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(refs, func(a, b Ref) int {
		return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.First, b.First))
	})
	return refs, nil
}

// Read fetches blocks in one round trip. A missing block's entry is nil.
func (s *Store) Read(ctx context.Context, refs ...Ref) ([][]byte, error) {
	if len(refs) == 0 {
		return nil, nil
	}
	fields := make([]string, len(refs))
	for i, ref := range refs {
		fields[i] = ref.field()
	}
	var inHash *redis.SliceCmd
	apart := make([]*redis.StringCmd, len(refs))
	err := s.link.read(ctx, func(pipe redis.Pipeliner) {
		inHash = pipe.HMGet(ctx, s.keys.blocks, fields...)
		for i, ref := range refs {
			if ref.isLarge() {
				apart[i] = pipe.Get(ctx, s.keys.large(ref))
			}
		}
	})
	if err != nil {
		return nil, fmt.Errorf("read hot blocks of queue %s from %d: %w", refs[0].Queue, refs[0].First, err)
	}
	blocks := make([][]byte, len(refs))
	for i, value := range inHash.Val() {
		data, listed := value.(string)
		switch {
		case !listed:
		case data != "" || apart[i] == nil:
			blocks[i] = []byte(data)
		case apart[i].Err() == nil:
			blocks[i], _ = apart[i].Bytes()
		}
	}
	return blocks, nil
}

// failure is a pipeline's first error other than an absent key.
func failure(replies []redis.Cmder, first error) error {
	if !errors.Is(first, redis.Nil) {
		return first
	}
	for _, reply := range replies {
		if err := reply.Err(); err != nil && !errors.Is(err, redis.Nil) {
			return err
		}
	}
	return nil
}

// Drop deletes blocks. One that is already gone is no error.
func (s *Store) Drop(ctx context.Context, refs ...Ref) error {
	if len(refs) == 0 {
		return nil
	}
	drop, err := s.fencedCall(len(refs))
	if err != nil {
		return err
	}
	for _, ref := range refs {
		drop.arguments = append(drop.arguments, ref.field())
		if ref.isLarge() {
			drop.keys = append(drop.keys, s.keys.large(ref))
		}
	}
	if err := s.run(ctx, dropScript, drop); err != nil {
		return fmt.Errorf("drop hot blocks of queue %s from %d: %w", refs[0].Queue, refs[0].First, err)
	}
	return nil
}
