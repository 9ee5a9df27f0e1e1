package queue

import (
	"fmt"

	"github.com/tierq/tierq/internal/stored"
)

type snapshot struct {
	_      struct{} `cbor:",toarray"`
	State  *state
	Leases []lease
}

// Snapshot returns the state in its stored form. Together with the tables as
// they stand when it returns, it replaces every record so far.
func (q *Queue) Snapshot() []byte {
	q.prunePages()
	q.indexGroups()
	return stored.Encode(snapshot{State: &q.state, Leases: q.leases.all()})
}

// Untidy reports whether another Snapshot has more to do to the tables.
func (q *Queue) Untidy() bool { return !q.Retired.Empty() || q.Unindexed() }

// Load returns the queue that a snapshot and its tables describe.
func Load(data []byte, tables Tables) (*Queue, error) {
	q := New(tables)
	s := snapshot{State: &q.state}
	if err := stored.DecodeInto(data, &s); err != nil {
		return nil, fmt.Errorf("read queue snapshot: %w", err)
	}
	for _, l := range s.Leases {
		q.leases.put(l)
	}
	return q, nil
}
