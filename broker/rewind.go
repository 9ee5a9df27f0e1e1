package broker

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// RewindOptions shape a Rewind.
type RewindOptions struct {
	Now   time.Time
	Pause bool // every queue starts paused
}

// Rewound is what a Rewind did to one queue.
type Rewound struct {
	Queue       message.QueueRef
	Lost        *message.Set // live, and stored only in the hot tier
	UnknownFrom message.Seq  // anything numbered from here on was sent after the checkpoint
}

// Rewind prepares a stopped store to start from its last checkpoint with an
// empty Redis, after a restore or a lost hot tier. Messages that were only in
// hot are removed, leases end, numbers jump past any that could have been
// issued, and the store gets a new id. It is one synced write.
func Rewind(db *rocks.DB, o RewindOptions) (rewound []Rewound, err error) {
	state, now := index.NewState(db), message.TimeOf(o.Now)
	meta, err := state.Meta()
	if err != nil || meta.Store == "" {
		return nil, err
	}
	layouts, err := index.NewRanges(db).Layouts()
	if err != nil {
		return nil, err
	}
	var cp index.Checkpoint
	err = state.Snapshots(func(s index.Snapshot) error {
		tables := state.Tables(s.Queue.ID)
		q, err := queue.Load(s.State, tables)
		if err != nil {
			return fmt.Errorf("queue %s: %w", s.Queue, err)
		}
		r, layout := Rewound{Queue: s.Queue, UnknownFrom: q.NextSeq()}, layouts[cmp.Or(q.TopicID(), s.Queue.ID)]
		r.Lost = q.Rewind(now, max(layout.WarmBelow, layout.ColdBelow))
		if o.Pause && s.Queue.Kind() == message.KindQueue {
			q.ForcePause()
		}
		s.State = q.Snapshot()
		cp.PutQueue(s, tables)
		if q.TopicID() == 0 { // the topic reports what its subscriptions have lost
			rewound = append(rewound, r)
		}
		return tables.Err()
	})
	if err != nil {
		return nil, err
	}
	return rewound, state.Write(&cp, index.Meta{Store: rand.Text(), ReceiptKey: meta.ReceiptKey, At: meta.At})
}
