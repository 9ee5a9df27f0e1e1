package queue

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/ordered"
	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

// memoryTables is the plainest Tables.
type memoryTables map[Table]ordered.Tree[memoryRow]

type memoryRow struct {
	key   Key
	value []byte
}

func keyLess(a, b Key) bool { return a[0] < b[0] || a[0] == b[0] && a[1] < b[1] }

func (m memoryTables) table(t Table) ordered.Tree[memoryRow] {
	if m[t] == nil {
		m[t] = ordered.New(func(a, b memoryRow) bool { return keyLess(a.key, b.key) })
	}
	return m[t]
}

func (m memoryTables) Get(t Table, key Key) []byte {
	row, _ := m.table(t).Get(memoryRow{key: key})
	return row.value
}

func (m memoryTables) Scan(t Table, from, below Key, visit func(Key, []byte) bool) {
	m.table(t).Ascend(memoryRow{key: from}, func(row memoryRow) bool { return keyLess(row.key, below) && visit(row.key, row.value) })
}

func (m memoryTables) Put(t Table, key Key, value []byte) { m.table(t).Set(memoryRow{key, value}) }

func (m memoryTables) Delete(t Table, key Key) { m.table(t).Delete(memoryRow{key: key}) }

func (m memoryTables) DeleteRange(t Table, from, below Key) {
	var keys []Key
	m.Scan(t, from, below, func(key Key, _ []byte) bool {
		keys = append(keys, key)
		return true
	})
	for _, key := range keys {
		m.Delete(t, key)
	}
}

func (m memoryTables) Drop(t Table) { delete(m, t) }

func (memoryTables) ExpectHashes(Table) {}

func (m memoryTables) clone() memoryTables {
	c := memoryTables{}
	for t, rows := range m {
		rows.Scan(func(row memoryRow) bool {
			c.table(t).Load(row)
			return true
		})
	}
	return c
}

func (m memoryTables) rows() (n int) {
	for _, rows := range m {
		n += rows.Len()
	}
	return n
}

// rig is a queue with a clock, a checkpoint and a journal.
type rig struct {
	*Queue
	t           testing.TB
	now         message.Time
	rows, saved memoryTables
	checkpoint  []byte
}

func newRig(t testing.TB, edit func(*Settings)) *rig {
	r := &rig{t: t, now: 1_800_000_000_000, rows: memoryTables{}}
	r.Queue = New(r.rows)
	s := DefaultSettings()
	edit(&s)
	require.NoError(t, s.Validate())
	r.Upgrade()
	r.Configure(r.now, s)
	r.save()
	return r
}

func (r *rig) save() {
	for r.Maintain() {
	}
	r.TakeChanges()
	r.checkpoint, r.saved = r.Snapshot(), r.rows.clone()
}

// crash recovers from the checkpoint and the journal, and requires the very same state.
func (r *rig) crash() {
	rows := r.saved.clone()
	recovered, err := Load(r.checkpoint, rows)
	require.NoError(r.t, err)
	journal, err := stored.Decode[[]Record](stored.Encode(r.TakeChanges()))
	require.NoError(r.t, err)
	for i := range journal {
		require.NoError(r.t, recovered.Apply(&journal[i]))
	}
	want, wantStatuses := observe(r.Queue)
	got, gotStatuses := observe(recovered)
	require.Equal(r.t, want, got)
	require.True(r.t, slices.Equal(wantStatuses, gotStatuses), "a message's state differs after recovery")
	r.Queue, r.rows = recovered, rows
	r.save()
}

// observation is what a queue's records decide, beside each message's status. Its indexes may differ after a recovery.
type observation struct {
	Totals  Totals
	Applied uint64
	Due     message.Time
}

type messageStatus struct {
	seq    message.Seq
	status Status
	lease  lease
}

func observe(q *Queue) (_ observation, statuses []messageStatus) {
	for seq := range q.Kept().From(0) {
		status, _ := q.Status(seq)
		statuses = append(statuses, messageStatus{seq, status, q.leases.bySeq[seq]})
	}
	return observation{q.totals, q.applied, message.Earliest(q.leases.due(), q.delays.due())}, statuses
}

func (r *rig) pass(d time.Duration) {
	r.now = r.now.Add(d)
	for more := true; more; {
		more = r.Advance(Instant{Now: r.now})
	}
}

func (r *rig) send(messages ...message.Message) []message.Seq {
	seqs, _, err := r.Send(r.now, messages, "")
	require.NoError(r.t, err)
	return seqs
}

func (r *rig) sendMany(n int, group func(i int) string) {
	for first := 0; first < n; first += 1000 {
		messages := make([]message.Message, min(1000, n-first))
		for i := range messages {
			messages[i].Group = group(first + i)
		}
		r.send(messages...)
	}
}

// lease asks as a receive does, until it gets something or nothing can be delivered.
func (r *rig) lease(limit int) []Receipt {
	var grants []Grant
	for more := true; more; more = len(grants) == 0 && r.Deliverable() {
		for r.Prepare() {
		}
		grants, _ = r.Lease(r.now, limit, r.settings.Visibility, false)
	}
	receipts := make([]Receipt, len(grants))
	for i, g := range grants {
		receipts[i] = g.Receipt
	}
	return receipts
}

func seqsOf(receipts []Receipt) (seqs []message.Seq) {
	for _, r := range receipts {
		seqs = append(seqs, r.Seq)
	}
	return seqs
}

func (m memoryTables) PutPrivate(t Table, key Key, value []byte) { m.Put(t, key, value) }

func (m memoryTables) GetPrivate(t Table, key Key) []byte { return m.Get(t, key) }
