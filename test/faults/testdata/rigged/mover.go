package mover

import (
	"context"
	"os"
	"time"
)

// dropEarlyIfRigged drops a demotion's source before its commit. Readers wait for the
// commit, so only a crash shows the flaw. The pause lets a short run land one there.
func (m *Mover) dropEarlyIfRigged(mv *move) {
	if os.Getenv("RIGGED_FLAW") != "early-drop" || mv.kind != "demote" {
		return
	}
	for _, c := range mv.changes {
		_ = m.hot.Drop(context.Background(), c.refs[:refsBelow(c.refs, c.warmBelow)]...)
	}
	time.Sleep(20 * time.Millisecond)
}
