package queue

import (
	"fmt"
	"math"
	"time"

	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

type snapshot struct {
	_      struct{} `cbor:",toarray"`
	State  storedState
	Leases []lease // only in format 1
}

// storedState fixes the keys and the order of a snapshot. Its sets point into a Queue, and are encoded and decoded in place.
type storedState struct {
	Settings        Settings                        `cbor:"1,keyasint"`
	CreatedAt       message.Time                    `cbor:"2,keyasint"`
	ModifiedAt      message.Time                    `cbor:"3,keyasint"`
	Applied         uint64                          `cbor:"4,keyasint"`
	NextSeq         message.Seq                     `cbor:"5,keyasint"`
	LastSentAt      message.Time                    `cbor:"6,keyasint"`
	Totals          Totals                          `cbor:"7,keyasint"`
	Live            *message.Set                    `cbor:"8,keyasint"`
	Ready           *message.Set                    `cbor:"9,keyasint"`
	Damaged         *message.Set                    `cbor:"10,keyasint"`
	History         *message.Set                    `cbor:"11,keyasint"`
	Retried         *message.Set                    `cbor:"12,keyasint"`
	Remembered      *message.Set                    `cbor:"70,keyasint,omitempty"`
	Prunable        *message.Set                    `cbor:"13,keyasint"`
	LiveSince       message.Time                    `cbor:"14,keyasint"`
	HistorySince    message.Time                    `cbor:"15,keyasint"`
	LastGrouped     message.Seq                     `cbor:"16,keyasint"`
	LastTable       Table                           `cbor:"17,keyasint"`
	TriesTable      Table                           `cbor:"18,keyasint"`
	Delays          timers                          `cbor:"19,keyasint"`
	Deadlines       timers                          `cbor:"20,keyasint"`
	Dedup           []generation                    `cbor:"21,keyasint"`
	OpenPage        page                            `cbor:"22,keyasint"`
	IndexedBelow    message.Seq                     `cbor:"23,keyasint"`
	IndexedChunks   *message.Set                    `cbor:"24,keyasint"`
	OutboxMarks     map[message.QueueID]message.Seq `cbor:"25,keyasint,omitempty"`
	Aliases         aliasIndex                      `cbor:"26,keyasint,omitzero"`
	AliasedFrom     message.Seq                     `cbor:"27,keyasint,omitempty"`
	LeaseTable      Table                           `cbor:"28,keyasint,omitempty"`
	LeaseRows       int                             `cbor:"29,keyasint,omitempty"`
	SerialOffset    Serial                          `cbor:"30,keyasint,omitempty"`
	Lanes           laneTable                       `cbor:"31,keyasint,omitzero"`
	Heads           *groupHeads                     `cbor:"32,keyasint,omitempty"`
	MaybeExhausted  *message.Set                    `cbor:"33,keyasint"`
	InCohort        *message.Set                    `cbor:"34,keyasint"`
	Cohorts         []cohort                        `cbor:"35,keyasint,omitempty"`
	LastRetry       message.Seq                     `cbor:"38,keyasint,omitempty"`
	RetryWasLast    bool                            `cbor:"39,keyasint,omitempty"`
	Reservation     Reservation                     `cbor:"40,keyasint"`
	SweptBelow      message.Seq                     `cbor:"36,keyasint,omitempty"`
	Deferred        *deferredRetention              `cbor:"37,keyasint,omitempty"`
	Topic           *fanOut                         `cbor:"41,keyasint,omitempty"`
	LastTimed       message.Seq                     `cbor:"42,keyasint,omitempty"`
	LastDelayed     message.Seq                     `cbor:"43,keyasint,omitempty"`
	TopicID         message.QueueID                 `cbor:"44,keyasint,omitempty"`
	TopicRetention  time.Duration                   `cbor:"45,keyasint,omitempty"`
	Priorities      *priorities                     `cbor:"46,keyasint,omitempty"`
	OpenPriorities  []prioritySpan                  `cbor:"47,keyasint,omitempty"`
	LastPrioritized message.Seq                     `cbor:"48,keyasint,omitempty"`
	Schedules       map[string]ScheduleState        `cbor:"60,keyasint,omitempty"`
}

func (q *Queue) storedState() storedState {
	l, s := &q.log, &q.subscription
	return storedState{
		Settings: q.settings, CreatedAt: q.createdAt, ModifiedAt: q.modifiedAt, Applied: q.applied, LastTable: q.tables.last,
		Schedules: q.schedules,

		NextSeq: l.nextSeq, LastSentAt: l.lastSentAt, LastGrouped: l.lastGrouped, Deadlines: l.deadlines,
		History: &l.history, HistorySince: l.historySince, Remembered: l.remembered, Prunable: &l.prunable,
		OpenPage: l.openPage, IndexedBelow: l.indexedBelow, IndexedChunks: &l.indexedChunks,
		Dedup: l.dedup, OutboxMarks: l.outboxMarks, Aliases: l.aliases, AliasedFrom: l.aliasedFrom,

		Totals: s.totals, Live: &s.live, Ready: &s.ready, Damaged: &s.damaged, Delays: s.delays,
		LeaseTable: s.leaseTable, LeaseRows: s.leaseRows, SerialOffset: s.serialOffset, Reservation: s.reservation,
		TriesTable: s.triesTable, Retried: &s.retried, MaybeExhausted: &s.maybeExhausted, Cohorts: s.cohorts, InCohort: &s.inCohort,
		LiveSince: s.liveSince, SweptBelow: s.sweptBelow, Deferred: s.deferred,
		Lanes: s.lanes.laneTable, Heads: s.heads, LastRetry: s.lastRetry, RetryWasLast: s.retryWasLast,

		Topic: q.topic, LastTimed: l.lastTimed, LastDelayed: l.lastDelayed, TopicID: l.topicID, TopicRetention: s.topicRetention,
		Priorities: s.priorities, OpenPriorities: l.openPage.priorities, LastPrioritized: l.lastPrioritized,
	}
}

// restore copies back all that storedState copies out.
func (q *Queue) restore(st *storedState) {
	l, s := &q.log, &q.subscription
	q.settings, q.createdAt, q.modifiedAt, q.applied, q.tables.last = st.Settings, st.CreatedAt, st.ModifiedAt, st.Applied, st.LastTable
	q.schedules = st.Schedules

	l.nextSeq, l.lastSentAt, l.lastGrouped, l.deadlines = st.NextSeq, st.LastSentAt, st.LastGrouped, st.Deadlines
	l.historySince, l.remembered, l.openPage, l.indexedBelow = st.HistorySince, st.Remembered, st.OpenPage, st.IndexedBelow
	l.dedup, l.outboxMarks, l.aliases, l.aliasedFrom = st.Dedup, st.OutboxMarks, st.Aliases, st.AliasedFrom

	s.totals, s.delays, s.triesTable, s.cohorts = st.Totals, st.Delays, st.TriesTable, st.Cohorts
	s.leaseTable, s.leaseRows, s.serialOffset, s.reservation = st.LeaseTable, st.LeaseRows, st.SerialOffset, st.Reservation
	s.liveSince, s.sweptBelow, s.deferred = st.LiveSince, st.SweptBelow, st.Deferred
	s.lanes.laneTable, s.heads, s.lastRetry, s.retryWasLast = st.Lanes, st.Heads, st.LastRetry, st.RetryWasLast

	q.topic, l.lastTimed, l.lastDelayed, l.topicID, s.topicRetention = st.Topic, st.LastTimed, st.LastDelayed, st.TopicID, st.TopicRetention
	s.priorities, l.openPage.priorities, l.lastPrioritized = st.Priorities, st.OpenPriorities, st.LastPrioritized
}

// Snapshot returns the state in its stored form. Together with the tables as they stand
// when it returns, it replaces every record so far. Calling Maintain first makes it quick.
func (q *Queue) Snapshot() []byte {
	q.releaseIdleMemory()
	q.lanes.writeChanged(-1)
	q.writeLeases(math.MaxInt)
	return stored.Encode(snapshot{State: q.storedState()})
}

// Load returns the queue that a snapshot and its tables describe. With nil tables it has no leases, and no method that
// reads a table may be called.
func Load(data []byte, tables Tables) (*Queue, error) {
	q := New(tables)
	s := snapshot{State: q.storedState()}
	if err := stored.DecodeInto(data, &s); err != nil {
		return nil, fmt.Errorf("read queue snapshot: %w", err)
	}
	q.restore(&s.State)
	if tables == nil {
		return q, nil
	}
	q.loadLeases()
	for _, l := range s.Leases {
		l.Serial = Serial(l.Receives)
		q.leases.put(l)
	}
	q.dropScheduler()
	return q, nil
}
