//go:build faults

package faults

import (
	"crypto/rand"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/mover/diskguard"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/diskimage"
	"github.com/tierq/tierq/test/native"
)

// crampedServer is a daemon on a small disk, and the ids that it has confirmed and still owes.
type crampedServer struct {
	*daemontest.Daemon
	t    *testing.T
	disk *diskimage.Image
	owed map[string]map[string]bool // by queue
}

func cramped(t *testing.T, args ...string) *crampedServer {
	t.Parallel()
	s := &crampedServer{t: t, disk: diskimage.New(t, 256<<20), owed: map[string]map[string]bool{}}
	s.Daemon = daemontest.Start(t, daemontest.Options{DataDir: filepath.Join(s.disk.Dir, "data"), Args: args})
	return s
}

func (s *crampedServer) queue(name string) native.Queue {
	q := native.Client{URL: s.URL}.Queue(name)
	if s.owed[name] == nil {
		s.owed[name] = map[string]bool{}
		require.NoError(s.t, q.Put(s.t.Context(), native.Fields{"visibility_seconds": 2}))
	}
	return q
}

// send offers 256 KiB that cannot be compressed.
func (s *crampedServer) send(q native.Queue) error {
	messages := make([]native.Outgoing, 64)
	for i := range messages {
		messages[i].Binary = make([]byte, 4<<10)
		rand.Read(messages[i].Binary)
	}
	ids, err := q.Send(s.t.Context(), messages...)
	for _, id := range ids {
		s.owed[q.Name][id] = true
	}
	return err
}

// fillUp sends to the queues in turn until the guard refuses for good.
func (s *crampedServer) fillUp(queues ...native.Queue) {
	for i, refusals := 0, 0; refusals < 200; i++ {
		daemontest.Await(s.t, "a send to be taken or refused for the disk", func() bool {
			err := s.send(queues[i%len(queues)])
			if refusals++; err == nil {
				refusals = 0
			}
			require.Contains(s.t, []string{"", "disk_full", "overloaded"}, native.Code(err), err)
			return native.Code(err) != "overloaded"
		})
	}
	s.t.Logf("refused with %d MiB free, holding %d MiB", s.free()>>20, len(queues)*len(s.owed[queues[0].Name])>>8)
	require.NoError(s.t, queues[0].Client.Call(s.t.Context(), http.MethodGet, "/readyz", nil, nil))
}

func (s *crampedServer) free() int64 {
	usage, err := diskguard.Measure(s.disk.Dir)
	require.NoError(s.t, err)
	return usage.Free
}

func (s *crampedServer) hasBallast() bool {
	file, err := os.Stat(filepath.Join(s.disk.Dir, "data", diskguard.BallastName))
	return err == nil && file.Size() > 0
}

// drain receives and acknowledges all that a queue owes, and returns how many calls failed.
func (s *crampedServer) drain(q native.Queue) (failures int) {
	var acks []string
	daemontest.Await(s.t, "the queue to drain", func() bool {
		got, err := q.Receive(s.t.Context(), native.Fields{"max": 200, "ack": acks})
		if err != nil {
			failures++
			s.restartIfRocksDBAborted()
			return false
		}
		for _, m := range got.Messages {
			delete(s.owed[q.Name], m.ID)
		}
		acks = native.Receipts(got.Messages)
		return len(acks) == 0 && len(s.owed[q.Name]) == 0
	})
	return failures
}

// restartIfRocksDBAborted does a supervisor's work. Debian's RocksDB asserts if the last bytes go in the middle of a table.
func (s *crampedServer) restartIfRocksDBAborted() {
	if !s.Running() {
		require.Contains(s.t, s.Log(), "AssertFalseAndGetStatusForPrevError", "the daemon has exited")
		s.Restart()
	}
}

func (s *crampedServer) awaitSends(q native.Queue) {
	daemontest.Await(s.t, "sends to resume", func() bool { return s.send(q) == nil })
}

func TestReserveLetsConsumersEmptyTheDisk(t *testing.T) {
	for _, memory := range []string{"512MiB", "160MiB"} {
		t.Run(memory, func(t *testing.T) {
			s := cramped(t, "--memory", memory)
			q := s.queue("orders")
			s.fillUp(q)
			require.Zero(t, s.drain(q))
			s.awaitSends(q)
			daemontest.Await(t, "the space to return", func() bool { return s.free() > 150<<20 })
			require.NotContains(t, s.Log(), "Redis stopped")
			require.NotContains(t, s.Log(), "RocksDB failed")
		})
	}
}

func TestPurgeFreesFilesSharedWithAnotherQueue(t *testing.T) {
	s := cramped(t, "--memory", "160MiB", "--hot-age", "1ms", "--disk-reserve", "32MiB")
	kept, purged := s.queue("kept"), s.queue("purged")
	s.fillUp(kept, purged)
	require.NoError(t, purged.Act(t.Context(), "purge"))
	for refill := len(s.owed["kept"]) + len(s.owed["purged"])*2/3; len(s.owed["kept"]) < refill; {
		s.awaitSends(kept)
	}
	require.Zero(t, s.drain(kept))
}

func TestAcksDoNotFillTheReserve(t *testing.T) {
	s := cramped(t, "--memory", "160MiB")
	q := s.queue("orders")
	require.NoError(t, s.send(q))
	s.disk.Fill(14 << 20)
	daemontest.Await(t, "sends to be refused", func() bool { return native.Code(s.send(q)) == "disk_full" })
	// Each round journals a note of 1 KiB for each message, so the log would outgrow the disk twice over.
	for range 500 {
		got, err := q.Receive(t.Context(), native.Fields{"max": 64})
		require.NoError(t, err)
		_, err = q.Answer(t.Context(), "nack", native.Receipts(got.Messages), native.Fields{"delay_seconds": 0, "error": note()})
		require.NoError(t, err)
	}
	require.NotContains(t, s.Log(), "Redis stopped")
}

func note() (text string) {
	for len(text) < 1<<10 {
		text += rand.Text()
	}
	return text
}

func TestDiskFilledToTheLastByte(t *testing.T) {
	s := cramped(t, "--memory", "160MiB", "--hot-age", "100ms")
	q := s.queue("orders")
	for range 100 {
		require.NoError(t, s.send(q))
	}
	free := s.disk.Fill(0)
	daemontest.Await(t, "a write to fail", func() bool {
		_, err := q.Receive(t.Context(), native.Fields{"max": 10})
		if err == nil && s.free() > 0 {
			free()
			free = s.disk.Fill(0)
		}
		return err != nil
	})
	free()
	s.drain(q)
	s.awaitSends(q)
	daemontest.Await(t, "moves to work again", func() bool { return q.Move(t.Context(), "cold") == nil })
	s.drain(q)
}

func TestRocksDBReopensAfterAFailedFlush(t *testing.T) {
	image := diskimage.New(t, 64<<20)
	db, err := rocks.Open(filepath.Join(image.Dir, "db"), rocks.Options{})
	require.NoError(t, err)
	defer db.Close()
	var b rocks.Batch
	b.Put(rocks.Blocks, []byte("key"), make([]byte, 8<<20))
	require.NoError(t, db.Write(&b))

	free := image.Fill(4 << 20)
	require.Error(t, db.Compact(rocks.Blocks, nil, nil))
	b = rocks.Batch{}
	b.Put(rocks.Index, []byte("later"), nil)
	daemontest.Await(t, "a write to be refused by RocksDB", func() bool { return db.Write(&b) != nil && db.Broken() })
	free()
	daemontest.Await(t, "writes to work again", func() bool { return db.Write(&b) == nil })
	value, err := db.Get(rocks.Blocks, []byte("key"))
	require.NoError(t, err)
	require.Len(t, value, 8<<20)
}

func TestStartOnAFullDiskDrains(t *testing.T) {
	s := cramped(t)
	q := s.queue("orders")
	s.fillUp(q)
	// On so small a disk the stores' own copies can take the ballast for a moment, and a start needs it.
	daemontest.Await(t, "the server to be killed with its ballast in place", func() bool {
		if !s.hasBallast() {
			return false
		}
		if s.Kill(); s.hasBallast() {
			return true
		}
		s.Restart()
		return false
	})
	s.disk.Fill(0)
	s.Restart()
	require.Equal(t, "disk_full", native.Code(s.send(q)))
	s.drain(q)
	s.awaitSends(q)
}
