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
	Pause bool   // every queue and subscription starts paused
	Store string // the store's id from now on; empty: a new one
	// KeepHot says that Redis stays as it is, and that the checkpoint has all of its journal. Only later commits may be lost.
	KeepHot bool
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
func Rewind(db *rocks.DB, o RewindOptions) ([]Rewound, error) {
	state := index.NewState(db)
	meta, err := state.Meta()
	if err != nil || meta.Store == "" {
		return nil, err
	}
	layouts, err := index.NewRanges(db).Layouts()
	if err != nil {
		return nil, err
	}
	w := rewinder{RewindOptions: o, state: state, layouts: layouts, topics: map[message.QueueID]storedTopic{}}
	for _, pass := range []func(index.Snapshot) error{w.loadTopic, w.rewind} {
		if err := state.Snapshots(pass); err != nil {
			return nil, err
		}
	}
	next := index.Meta{Store: cmp.Or(o.Store, rand.Text()), ReceiptKey: meta.ReceiptKey, At: meta.At}
	if o.KeepHot {
		next.Through, next.Seen = meta.Through, meta.Seen
	}
	return w.rewound, state.Write(&w.checkpoint, next)
}

type storedTopic struct {
	state  *queue.Queue
	tables *index.Tables
}

type rewinder struct {
	RewindOptions
	state      *index.State
	layouts    map[message.QueueID]index.Layout
	topics     map[message.QueueID]storedTopic // as they were, for their subscriptions to read
	checkpoint index.Checkpoint
	rewound    []Rewound
}

func (w *rewinder) load(s index.Snapshot) (*queue.Queue, *index.Tables, error) {
	tables := w.state.Tables(s.Queue.ID)
	q, err := queue.Load(s.State, tables)
	if err != nil {
		return nil, nil, fmt.Errorf("queue %s: %w", s.Queue, err)
	}
	return q, tables, nil
}

func (w *rewinder) loadTopic(s index.Snapshot) (err error) {
	if s.Queue.Kind() == message.KindTopic {
		var topic storedTopic
		topic.state, topic.tables, err = w.load(s)
		w.topics[s.Queue.ID] = topic
	}
	return err
}

func (w *rewinder) rewind(s index.Snapshot) error {
	q, tables, err := w.load(s)
	if err != nil {
		return err
	}
	logTables := tables
	if q.TopicID() != 0 {
		topic, found := w.topics[q.TopicID()]
		if !found { // the topic's deletion is stored, so the next start deletes the subscription
			return nil
		}
		logTables = topic.tables
		q.ReadFrom(func(read func(*queue.Queue)) { read(topic.state) })
	}
	r, lostFrom := Rewound{Queue: s.Queue, UnknownFrom: q.NextSeq()}, hotFrom(w.layouts[cmp.Or(q.TopicID(), s.Queue.ID)])
	if w.KeepHot {
		lostFrom = r.UnknownFrom
	}
	r.Lost = q.Rewind(message.TimeOf(w.Now), lostFrom)
	if w.Pause && s.Queue.Kind() == message.KindQueue { // a forwarder feeds a paused queue, and nobody could resume it
		q.ForcePause()
	}
	s.State = q.Snapshot()
	w.checkpoint.PutQueue(s, tables)
	if q.TopicID() == 0 { // the topic reports what its subscriptions have lost
		w.rewound = append(w.rewound, r)
	}
	return cmp.Or(tables.Err(), logTables.Err())
}
