package mover

import (
	"errors"
	"fmt"
	"math"

	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
)

// ErrNoRoom means that a move was not begun, because its copy would fill the disk further.
var ErrNoRoom = errors.New("too little free disk")

// RoomFunc says how many bytes are free under a tier, and whether that is too few to add to.
type RoomFunc func(message.Tier) (free int64, low bool)

func unlimitedRoom(message.Tier) (free int64, low bool) { return math.MaxInt64, false }

// checkRoom lets into a tier that is low on disk only the rewrites, which free more than they take, and only if they fit.
func (m *Mover) checkRoom(mv *move) error {
	if mv.copy == nil {
		return nil
	}
	tier := message.Warm
	if mv.file != "" {
		tier = message.Cold
	}
	free, low := m.room(tier)
	if !low {
		return nil
	}
	var replaced int64 // only a rewrite knows its sources before it has copied them
	for _, c := range mv.changes {
		for _, r := range c.remove {
			replaced += r.Bytes
		}
	}
	if replaced > 0 && replaced < free {
		return nil
	}
	return fmt.Errorf("%w for the %s tier", ErrNoRoom, tier)
}

// squeezeWarm gives back the disk of every deleted block at once. It runs when the disk
// turns low even if the tally is empty: a restart loses that, and shared files may hold garbage.
func (m *Mover) squeezeWarm() error {
	if m.freed.clear() == 0 && m.squeezed.Load() {
		return nil
	}
	err := m.db.Compact(rocks.Blocks, nil, nil)
	m.squeezed.Store(err == nil)
	return err
}

func (f *freedSpace) clear() (total int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	total, f.total, f.spans = f.total, 0, nil
	return total
}
