package queue

import (
	"encoding/hex"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/message"
)

func TestSnapshotFormatIsPinned(t *testing.T) {
	const empty = "82b81b01a0020003000400050106000785000000000008480000000000000000094800000000000000000a480000000000000000" +
		"0b4800000000000000000c4800000000000000000d4800000000000000000e000f0010001112121013821182000014821282000015f6168300f6f6" +
		"170018184800000000000000001821480000000000000000182248000000000000000018288400000000f6"
	require.Equal(t, empty, hex.EncodeToString(New(memoryTables{}).Snapshot()))
}

func TestEveryStoredFieldIsRestored(t *testing.T) {
	want := storedState{
		Settings: DefaultSettings(), CreatedAt: 2, ModifiedAt: 3, Applied: 4, NextSeq: 5, LastSentAt: 6, Totals: Totals{Sent: 7},
		LiveSince: 14, HistorySince: 15, LastGrouped: 16, LastTable: 17, TriesTable: 18,
		Delays: timers{Table: 19}, Deadlines: timers{Table: 20}, Dedup: []generation{{Table: 21}}, OpenPage: page{First: 22, priorities: []prioritySpan{{Priority: 7}}},
		IndexedBelow: 23, OutboxMarks: map[message.QueueID]message.Seq{1: 25}, Aliases: aliasIndex{Rows: 26}, AliasedFrom: 27,
		LeaseTable: 28, LeaseRows: 29, SerialOffset: 30, Lanes: laneTable{Count: 31}, Heads: &groupHeads{SortedBelow: 32},
		Cohorts: []cohort{{Since: 35}}, SweptBelow: 36, Deferred: &deferredRetention{Since: 37},
		LastRetry: 38, RetryWasLast: true, Reservation: Reservation{Ends: 40},
		Topic: &fanOut{Dropped: 41}, LastTimed: 42, LastDelayed: 43, TopicID: 44, TopicRetention: 45,
		Priorities: new(priorities), OpenPriorities: []prioritySpan{{Priority: 7}}, LastPrioritized: 48,
		Schedules: map[string]ScheduleState{"s": {Through: 60}}, Remembered: new(message.Set),
	}
	q := New(memoryTables{})
	q.restore(&want)
	for field, got := range reflect.ValueOf(q.storedState()).Fields() {
		require.False(t, got.IsZero(), field.Name)
		if field.Type != reflect.TypeFor[*message.Set]() { // a set is decoded in place
			require.Equal(t, reflect.ValueOf(want).FieldByIndex(field.Index).Interface(), got.Interface(), field.Name)
		}
	}
}
