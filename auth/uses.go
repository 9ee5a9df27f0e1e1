package auth

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

// A request only notes its key's use in memory, and SaveUses stores those times now and then. They grant nothing, so they are
// kept apart from the keys' own records, and a crash may lose the latest.

// Uses says when keys were last used, by their ids. A time is in whole seconds, and zero means never.
type Uses map[string]message.Time

// Merge keeps the later of the two times for each key.
func (u Uses) Merge(other Uses) {
	for id, at := range other {
		u[id] = max(u[id], at)
	}
}

// ChangesTo returns what a store that has saved must write: the times in u that are later, and a zero, which deletes,
// for each key that u no longer has.
func (u Uses) ChangesTo(saved Uses) Uses {
	changes := Uses{}
	for id, at := range u {
		if at > saved[id] {
			changes[id] = at
		}
	}
	for id := range saved {
		if _, exists := u[id]; !exists {
			changes[id] = 0
		}
	}
	return changes
}

// UseStore keeps the times of use.
type UseStore interface {
	// LoadUses returns the saved times, and any later ones that other servers have yet to save.
	LoadUses(context.Context) (Uses, error)
	// SaveUses takes an entry for every key that exists, and writes what ChangesTo gives.
	SaveUses(context.Context, Uses) error
}

// NoteUse records that a request has proved the credential. It writes to memory at most once a second, so requests do not contend.
func (c *Credential) NoteUse(now time.Time) {
	if second := now.Unix(); c.usedAt.Load() < second {
		c.usedAt.Store(second)
	}
}

// RecentUses has an entry for every key, with its last use on this server since it started.
func (r *Registry) RecentUses() Uses {
	r.mu.RLock()
	defer r.mu.RUnlock()
	uses := make(Uses, len(r.keys))
	for id, c := range r.keys {
		uses[id] = message.Time(time.Unix(c.usedAt.Load(), 0).UnixMilli())
	}
	return uses
}

// LastUses says when each key was last used, on any server that shares the store.
func (r *Registry) LastUses(ctx context.Context) (Uses, error) {
	saved, err := r.useStore().LoadUses(ctx)
	if err != nil {
		return nil, fmt.Errorf("load when keys were last used: %w", err)
	}
	uses := r.RecentUses()
	uses.Merge(saved)
	return uses, nil
}

// SaveUses stores the uses that this server has seen. It writes nothing if the store is up to date.
func (r *Registry) SaveUses(ctx context.Context) error {
	if err := r.useStore().SaveUses(ctx, r.RecentUses()); err != nil {
		return fmt.Errorf("save when keys were last used: %w", err)
	}
	return nil
}

func (r *Registry) useStore() UseStore {
	if shared, ok := r.config.Store.(SharedStore); ok {
		return shared
	}
	return useRecords{r.config.Store}
}

// useRecords keeps the times among the records of a store that has only one server.
type useRecords struct{ store Store }

func (s useRecords) LoadUses(context.Context) (Uses, error) {
	records, err := s.store.Load()
	return TakeUses(records), err
}

func (s useRecords) SaveUses(ctx context.Context, uses Uses) error {
	saved, err := s.LoadUses(ctx)
	changes := uses.ChangesTo(saved).Records()
	if err != nil || len(changes) == 0 {
		return err
	}
	return s.store.Write(changes)
}

// Records returns the times as a single server stores them. A zero time deletes its record.
func (u Uses) Records() Records {
	records := Records{}
	for id, at := range u {
		if records[useRecord+id] = nil; at != 0 {
			records[useRecord+id] = stored.Encode(at)
		}
	}
	return records
}

// TakeUses removes the times of use from a single server's records, and returns them.
func TakeUses(records Records) Uses {
	uses := Uses{}
	for name, data := range records {
		if id, isUse := strings.CutPrefix(name, useRecord); isUse {
			uses[id], _ = stored.Decode[message.Time](data) // a damaged time counts as none, and the next use replaces it
			delete(records, name)
		}
	}
	return uses
}
