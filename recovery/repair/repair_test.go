package repair_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/hot/hottest"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
	"github.com/tierq/tierq/recovery/check"
	"github.com/tierq/tierq/recovery/repair"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/warm"
)

func TestASoundStoreIsLeftAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, server.Config{})
	report, before := r.check(), r.hashes("")
	require.Empty(t, report.Findings)
	require.EqualValues(t, total-acked, report.Messages)
	require.Greater(t, report.Bytes, int64(total*1000))
	r.repair(true)
	require.Equal(t, before, r.hashes(""))

	r.Restart()
	_, err := server.Check(t.Context(), r.Config, nil)
	require.ErrorContains(t, err, "in use")
	absent := filepath.Join(t.TempDir(), "absent")
	_, err = server.Check(t.Context(), server.Config{DataDir: absent}, nil)
	require.Error(t, err)
	require.NoDirExists(t, absent)
}

func before(data []byte, seq message.Seq) []byte {
	start, _, _ := bytes.Cut(data, bodyOf(seq))
	return start
}

func cutInHalf(data []byte) []byte { return data[:len(data)/2] }

func TestDamageThatLosesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		folder, suffix string
		harm           func([]byte) []byte
		kind           check.Kind
	}{
		"flipped sidecar":  {"cold", ".idx", flipMiddle, check.BadSidecar},
		"appended segment": {"cold", ".gz", func(b []byte) []byte { return append(b, "junk"...) }, check.Damaged},
		"blob footer cut":  {"warm", ".blob", func(b []byte) []byte { return b[:len(b)-20] }, check.Damaged},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, server.Config{})
			file := r.files(c.folder, c.suffix)[0]
			r.edit(file, c.harm)
			damaged := r.read(file)
			r.wantFinding(c.kind, file)
			require.Empty(t, all(r.repair(false)))
			r.wantSetAside(damaged)
			r.wantDelivered(acked+1, total, none)
		})
	}
}

func TestOnlyTheListedMessagesAreGivenUp(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		folder, suffix string
		harm           func([]byte) []byte // nil: delete the file
		most           int64
	}{
		"flipped segment": {"cold", ".gz", flipMiddle, 130},
		"cut segment":     {"cold", ".gz", cutInHalf, 300},
		"missing segment": {"cold", ".gz", nil, perTier - acked},
		"flipped blob":    {"warm", ".blob", flipMiddle, 130},
		"missing blob":    {"warm", ".blob", nil, perTier},
		"flipped hot block": {"hot", "incr.aof", func(b []byte) []byte {
			b[len(before(b, 1000))] ^= 1
			return b
		}, 100},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, server.Config{})
			file := r.files(c.folder, c.suffix)[0]
			var damaged []byte
			if c.harm == nil {
				require.NoError(t, os.Remove(file))
			} else {
				r.edit(file, c.harm)
				damaged = r.read(file)
			}
			affected := r.wantFinding(check.Damaged, file)
			require.Positive(t, affected.Len())
			require.LessOrEqual(t, affected.Len(), c.most)

			require.ErrorIs(t, server.Repair(t.Context(), r.Config, r.options(false)), repair.ErrDamageRemains)
			require.Equal(t, all(affected), all(r.wantFinding(check.Damaged, file)))

			require.Equal(t, all(affected), all(r.repair(true)))
			if c.folder == "hot" {
				require.Contains(t, string(r.read(r.files("set-aside", ".block")[0])), string(bodyOf(999)))
			} else if damaged != nil {
				r.wantSetAside(damaged)
			}
			r.wantDelivered(acked+1, total, affected)
		})
	}
}

func TestAFilePutBackIsServedAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, server.Config{})
	r.editRocks(func(db *rocks.DB, batch *rocks.Batch) {
		for entry, err := range index.NewRanges(db).After(index.Range{}) {
			require.NoError(t, err)
			entry.Damage = "found damaged"
			index.NewRanges(db).Put(batch, entry)
		}
	})
	r.wantFinding(check.StaleMark, r.files("cold", ".gz")[0])
	r.repair(false)
	r.wantDelivered(acked+1, total, none)
}

func (r *rig) editRocks(edit func(*rocks.DB, *rocks.Batch)) {
	db, err := rocks.Open(r.path("warm"), rocks.Options{})
	require.NoError(r.t, err)
	var batch rocks.Batch
	edit(db, &batch)
	require.NoError(r.t, errors.Join(db.Write(&batch), db.Close()))
}

func TestAStrayIsNotDamage(t *testing.T) {
	t.Parallel()
	r := newRig(t, server.Config{})
	require.NoError(t, os.WriteFile(r.path("cold", "archives", "notes.txt"), []byte("mine"), 0o600))
	report := r.check()
	require.NoError(t, report.Err())
	require.True(t, report.Has(check.Stray))
	r.repair(false)
	r.wantSetAside([]byte("mine"))
}

func (r *rig) wantRefusal(text string) {
	r.t.Helper()
	_, err := server.Open(r.t.Context(), r.Config)
	require.ErrorContains(r.t, err, text)
}

func TestLostRedis(t *testing.T) {
	t.Parallel()
	r := newRig(t, server.Config{})
	require.NoError(t, os.RemoveAll(r.path("hot")))
	r.wantRefusal("tierq repair")
	affected := r.wantFinding(check.LostRedis, r.files("hot", ".aof")[0])
	require.Equal(t, all(span(2*perTier+1, total)), all(affected))
	require.Equal(t, all(affected), all(r.repair(false)))
	r.wantDelivered(acked+1, total, affected)
}

func TestRedisThatIsRolledBackOrWillNotLoad(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		harm func([]byte) []byte
		lost *message.Set
	}{
		"cut short": {func(b []byte) []byte { return before(b, 1001) }, span(1001, total)},
		"malformed": {func(b []byte) []byte {
			b[bytes.LastIndex(before(b, 901), []byte("*3\r\n"))] = '!'
			return b
		}, span(901, 1000)},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, server.Config{})
			file := r.files("hot", "incr.aof")[0]
			r.edit(file, c.harm)
			damaged := r.read(file)
			require.Equal(t, all(c.lost), all(r.wantFinding(check.LostRedis, file)))
			require.Equal(t, all(c.lost), all(r.repair(false)))
			r.wantSetAside(damaged)
			r.wantDelivered(acked+1, total, c.lost)
		})
	}
}

// sendAfterCheckpoint leaves sends of 100 messages that only Redis's journal knows of.
func (r *rig) sendAfterCheckpoint(url string, sends int) {
	db, err := rocks.OpenReadOnly(r.path("warm"), rocks.Options{})
	require.NoError(r.t, err)
	state, err := broker.LoadStopped(db)
	require.NoError(r.t, errors.Join(err, db.Close()))
	store, err := hot.Open(r.t.Context(), hot.Options{URL: url})
	require.NoError(r.t, err)
	defer store.Close()
	head, err := store.Claim(r.t.Context(), state.Meta().Store, 0)
	require.NoError(r.t, err)
	for id := range state.Views() {
		for i := range sends {
			block := message.Block{Queue: id}
			for seq := range span(total+1+message.Seq(i*100), total+100+message.Seq(i*100)).From(0) {
				block.Messages = append(block.Messages, message.Message{Seq: seq, SentAt: message.TimeOf(r.Clock.Now()), Body: bodyOf(seq)})
			}
			data := block.Encode(message.S2, nil)
			ref := hot.Ref{Queue: id, First: block.First(), Count: 100, SentAt: block.Messages[0].SentAt, Size: len(data)}
			require.NoError(r.t, store.Commit(r.t.Context(), hot.Commit{Number: head.Commit + 1 + uint64(i), Blocks: []hot.Block{{Ref: ref, Data: data}}}))
		}
	}
}

func TestBlocksBeyondADamagedJournalAreSaved(t *testing.T) {
	t.Parallel()
	redis := hottest.Start(t)
	r, client := newRig(t, server.Config{RedisURL: redis.URL()}), hottest.Client(t, redis)
	r.sendAfterCheckpoint(redis.URL(), 2)
	require.NoError(t, client.Del(t.Context(), "tierq:{main}:journal").Err())
	report := r.check()
	require.True(t, report.Has(check.LostRedis))
	require.Empty(t, all(r.repair(false)))
	require.NotEmpty(t, client.Keys(t.Context(), "tierq-set-aside:*").Val())
	r.wantDelivered(acked+1, total+200, none)
}

func TestAnotherStoresRedisIsNotTouched(t *testing.T) {
	t.Parallel()
	redis := hottest.Start(t)
	owner, other := newRig(t, server.Config{RedisURL: redis.URL()}), newRig(t, server.Config{})
	other.Config.RedisURL = redis.URL()
	require.ErrorIs(t, server.Repair(t.Context(), other.Config, other.options(true)), hot.ErrForeign)
	require.Empty(t, owner.check().Findings)
}

func TestRangesAreRebuilt(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(*rocks.DB, *rocks.Batch, index.Range){
		"ranges gone": func(_ *rocks.DB, b *rocks.Batch, _ index.Range) { b.DeleteRange(rocks.Index, []byte("r"), []byte("s")) },
		"wrong size": func(db *rocks.DB, b *rocks.Batch, first index.Range) {
			first.Bytes++
			index.NewRanges(db).Put(b, first)
		},
		"orphan": func(db *rocks.DB, b *rocks.Batch, first index.Range) {
			warm.New(db).Put(b, first.Queue, 5, []byte("x"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, server.Config{})
			r.editRocks(func(db *rocks.DB, batch *rocks.Batch) {
				for first, err := range index.NewRanges(db).After(index.Range{}) {
					require.NoError(t, err)
					harm(db, batch, first)
					break
				}
			})
			r.wantFinding(check.BadIndex, r.path("warm"))
			require.Empty(t, all(r.repair(false)))
			r.wantDelivered(acked+1, total, none)
		})
	}
}

func TestQueuesAreRebuiltWhenWarmIsGone(t *testing.T) {
	t.Parallel()
	r := newRig(t, server.Config{})
	r.Restart()
	_, err := r.Auth.CreateKey(auth.Key{Tenant: broker.DefaultTenant, Scopes: []auth.Scope{auth.Admin}, CreatedBy: auth.LocalID})
	require.NoError(t, err)
	r.Stop()
	require.NoError(t, os.RemoveAll(r.path("warm")))
	archive := r.hashes("cold")
	r.wantRefusal("tierq repair")
	r.wantRefusal("tierq repair")
	require.Equal(t, archive, r.hashes("cold"))
	r.wantFinding(check.LostState, r.path("warm"))
	r.repair(false)

	r.Restart()
	require.True(t, r.queue().Settings().Paused)
	require.Empty(t, r.receive(r.queue(), 1))
	r.Stop()
	r.editRocks(func(db *rocks.DB, _ *rocks.Batch) {
		records, err := index.NewAccess(db).Load()
		require.NoError(t, err)
		require.Contains(t, records, "guarded", "losing the keys must not open the server")
		require.Contains(t, records, auth.SeedsSuspendedRecord, "revocations were lost too")
	})
	r.wantDelivered(1, total, span(perTier+1, 2*perTier))
}

func (r *rig) leaveSnapshotInLog() {
	r.Restart()
	require.NoError(r.t, r.queue().Configure(r.t.Context(), func(s *queue.Settings) error { s.Visibility *= 2; return nil }))
	r.Stop()
}

func TestRocksDBThatWillNotOpen(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(*rig) string{
		"no CURRENT": func(r *rig) string {
			require.NoError(r.t, os.Remove(r.path("warm", "CURRENT")))
			r.wantRefusal("tierq repair")
			return r.path("warm", "CURRENT")
		},
		"damaged tables": func(r *rig) string {
			tables := r.files("warm", ".sst")
			r.edit(tables[0], func(b []byte) []byte { b[10] ^= 1; return b })
			return tables[0]
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, server.Config{})
			r.leaveSnapshotInLog()
			r.wantFinding(check.LostState, harm(r))
			blob := r.read(r.files("warm", ".blob")[0])
			require.Empty(t, all(r.repair(false)))
			r.wantSetAside(blob)
			r.wantDelivered(acked+1, total, none)
		})
	}
}

// The repair is stopped at each thing that it says, in turn, until one gets through.
func TestAnInterruptedRepairIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	r := newRig(t, server.Config{})
	r.edit(r.files("cold", ".gz")[0], flipMiddle)
	lost := r.wantFinding(check.Damaged, r.files("cold", ".gz")[0])
	require.NoError(t, os.Remove(r.path("warm", "CURRENT")))
	interruptions := 0
	for stopAt := 1; ; stopAt++ {
		ctx, cancel := context.WithCancel(t.Context())
		o, said := r.options(true), 0
		o.Notify = func(repair.Note) {
			if said++; said == stopAt {
				cancel()
			}
		}
		r.Clock.Advance(1e6)
		err := server.Repair(ctx, r.Config, o)
		if cancel(); err == nil {
			break
		}
		require.ErrorIs(t, err, context.Canceled)
		interruptions++
	}
	require.Positive(t, interruptions)
	r.wantDelivered(1, total, lost)
}

func TestARepairStoppedBetweenItsRenames(t *testing.T) {
	t.Parallel()
	r := newRig(t, server.Config{})
	require.NoError(t, os.Rename(r.path("warm"), r.path("warm.rebuilt")))
	r.wantRefusal("a repair was interrupted")
	r.repair(false)
	r.wantDelivered(acked+1, total, none)
}

func TestAnAbandonedRebuildLeavesNoCopies(t *testing.T) {
	t.Parallel()
	r := newRig(t, server.Config{})
	require.NoError(t, os.CopyFS(r.path("warm.building"), os.DirFS(r.path("warm"))))
	r.Restart()
	require.NoDirExists(t, r.path("warm.building"), "an erasure would overlook it")
}
