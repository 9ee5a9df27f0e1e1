package hot

import (
	"context"
	"fmt"
)

// Commit is one atomic change: new blocks and a journal entry.
type Commit struct {
	Number  uint64
	Blocks  []Block
	Records []byte // opaque to this package
}

// Commit stores c durably if it is the next commit. Repeating the last one
// succeeds and changes nothing. ErrFenced and ErrBehind mean that it was not
// stored; after any other error that is unknown, and the caller sends it again.
func (s *Store) Commit(ctx context.Context, c Commit) error {
	arguments := make([]any, 0, 2+2*len(c.Blocks))
	arguments = append(arguments, c.Number, sealEntry(c.Number, c.Records))
	for _, b := range c.Blocks {
		arguments = append(arguments, b.Ref.field(), b.Data)
	}
	if err := s.runFenced(ctx, commitScript, arguments...); err != nil {
		return fmt.Errorf("commit %d: %w", c.Number, err)
	}
	return nil
}
