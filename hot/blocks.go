package hot

import (
	"cmp"
	"context"
	"fmt"
	"slices"
)

// Refs lists every block, by queue and then by first number. It reads no bodies.
func (s *Store) Refs(ctx context.Context) ([]Ref, error) {
	fields, err := s.client.HKeys(ctx, s.keys.blocks).Result()
	if err != nil {
		return nil, fmt.Errorf("list hot blocks: %w", err)
	}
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
	values, err := s.client.HMGet(ctx, s.keys.blocks, fields...).Result()
	if err != nil {
		return nil, fmt.Errorf("read hot blocks of queue %s from %d: %w", refs[0].Queue, refs[0].First, err)
	}
	blocks := make([][]byte, len(refs))
	for i, value := range values {
		if data, found := value.(string); found {
			blocks[i] = []byte(data)
		}
	}
	return blocks, nil
}

// Drop deletes blocks. One that is already gone is no error.
func (s *Store) Drop(ctx context.Context, refs ...Ref) error {
	if len(refs) == 0 {
		return nil
	}
	fields := make([]any, len(refs))
	for i, ref := range refs {
		fields[i] = ref.field()
	}
	if err := s.runFenced(ctx, dropScript, fields...); err != nil {
		return fmt.Errorf("drop hot blocks of queue %s from %d: %w", refs[0].Queue, refs[0].First, err)
	}
	return nil
}
