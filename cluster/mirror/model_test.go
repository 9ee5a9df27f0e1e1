package mirror

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/internal/rocks"
)

type model struct {
	*rig
	random          *rand.Rand
	want            contents
	owner, standby  *node
	former          *node // fenced, and still running
	formerContents  contents
	failed, written int
}

func TestModel(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m := &model{rig: newRig(t), random: rand.New(rand.NewPCG(seed, 0)), want: contents{{}, {}}}
			m.owner, m.standby = m.lead(m.fresh()), m.fresh()
			for range 300 {
				m.step()
			}
			m.takeOver(m.fresh())
			require.NoError(t, m.former.Close())
			require.NoError(t, m.owner.leader.maintain(true))
			m.requireNoGarbage(m.owner)
			require.Equal(t, m.want, read(t, m.owner.db))
			require.Positive(t, m.failed)
			require.Greater(t, m.written, 100)
		})
	}
}

func (m *model) step() {
	switch roll := m.random.IntN(100); {
	case roll < 68:
		m.write()
	case roll < 76:
		require.NoError(m.t, m.standby.Follow(m.t.Context()))
	case roll < 84:
		m.check()
	case roll < 91:
		m.wakeFormer()
	case roll < 93:
		_ = m.owner.leader.maintain(true) // it may meet a staged fault
	case roll < 96:
		next := m.standby
		m.standby = m.fresh()
		m.takeOver(next)
	case roll < 98:
		m.takeOver(m.fresh())
	default:
		require.NoError(m.t, m.owner.Close())
		m.owner = m.lead(m.open(m.owner.Dir))
		m.check()
	}
}

func (m *model) key() string { return fmt.Sprintf("%02d", m.random.IntN(40)) }

// batch returns random changes, and what they make of some contents.
func (m *model) batch(before contents) (*rocks.Batch, contents) {
	b, after := new(rocks.Batch), before.clone()
	for range 1 + m.random.IntN(8) {
		f, key := rocks.Family(m.random.IntN(2)), m.key()
		switch roll := m.random.IntN(20); {
		case roll < 13:
			after[f][key] = strings.Repeat(fmt.Sprint(m.random.Uint64()), m.random.IntN(6)*m.random.IntN(20))
			b.Put(f, []byte(key), []byte(after[f][key]))
		case roll < 19:
			delete(after[f], key)
			b.Delete(f, []byte(key))
		default:
			below := max(key, []string{m.key(), m.key(), "\xff\xff"}[m.random.IntN(3)])
			maps.DeleteFunc(after[f], func(k, _ string) bool { return key <= k && k < below })
			b.DeleteRange(f, []byte(key), []byte(below))
		}
	}
	return b, after
}

func (m *model) write() {
	switch n := m.owner; m.random.IntN(16) {
	case 0:
		n.failedPuts.Store(1)
	case 1:
		n.unsurePuts.Store(1)
	case 2:
		n.lostSwaps.Store(2)
	case 3:
		n.unsureSwaps.Store(2)
	}
	b, after := m.batch(m.want)
	if err := m.owner.db.Write(b); err != nil {
		require.ErrorIs(m.t, err, errOutage)
		require.NoError(m.t, m.owner.Err())
		m.failed++
		return
	}
	m.want = after
	m.written++
}

func (m *model) check() {
	require.Equal(m.t, m.want, read(m.t, m.owner.db))
	f, from := rocks.Family(m.random.IntN(2)), m.key()
	value, err := m.owner.db.Get(f, []byte(from))
	require.NoError(m.t, err)
	want, found := m.want[f][from]
	require.Equal(m.t, found, value != nil)
	require.Equal(m.t, want, string(value))

	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(m.want[f])), func(k string) bool { return k < from })
	require.NoError(m.t, m.owner.db.ScanBack(f, []byte(from), nil, func(key, value []byte) bool {
		require.Equal(m.t, keys[len(keys)-1], string(key))
		require.Equal(m.t, m.want[f][string(key)], string(value))
		keys = keys[:len(keys)-1]
		return true
	}))
	require.Empty(m.t, keys)
}

// takeOver leaves the owner running. The one before it comes back as the standby, half the time.
func (m *model) takeOver(next *node) {
	if m.former != nil {
		require.NoError(m.t, m.former.Close())
		if m.random.IntN(2) == 0 {
			require.NoError(m.t, m.standby.Close())
			m.standby = m.open(m.former.Dir)
		}
	}
	require.Equal(m.t, m.want, m.readBucketAlone(m.owner))
	m.former, m.formerContents, m.owner = m.owner, m.want, m.lead(next)
	m.check()
}

// wakeFormer has the fenced owner do all it can. It may read old data, but never wrong data or damage.
func (m *model) wakeFormer() {
	if m.former == nil {
		return
	}
	l := m.former.leader
	l.maintenance.Lock()
	// As if it had been paused just after the commit that begins a sweep.
	require.NoError(m.t, l.sweep(m.t.Context(), packFolder, logFolder, snapshotFolder, manifestFolder))
	l.maintenance.Unlock()
	for key, want := range m.formerContents[rocks.Blocks] {
		value, err := m.former.db.Get(rocks.Blocks, []byte(key))
		require.False(m.t, rocks.IsDamage(err), err)
		require.True(m.t, err != nil || string(value) == want)
	}
	if m.random.IntN(2) == 0 {
		b, _ := m.batch(m.want)
		require.Error(m.t, m.former.db.Write(b))
		require.Error(m.t, l.maintain(true))
		require.ErrorIs(m.t, m.former.Err(), hot.ErrFenced)
	}
	m.check()
}
