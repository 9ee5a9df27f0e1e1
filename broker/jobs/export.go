package jobs

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/scan"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

const (
	// An export holds a few blocks for as long as its reader takes, so only maxExports run at once. No tenant may have them all.
	maxExports, maxTenantExports = 12, 8
	// exportBatch is how many messages an export selects at a time.
	exportBatch = 4 << 10
	// exportBuffer is how many bytes of lines an export gathers for one write.
	exportBuffer = 256 << 10
)

var (
	errTooManyExports = fault.Transient(fault.Overloaded, "too many exports are in progress: try again", nil)
	errExportDrained  = fault.Transient(fault.Unavailable, "the server is stopping, so the export is incomplete", nil)
)

// An ExportWriter writes messages as the archive's JSON Lines, with their states. Each write is of whole lines.
type ExportWriter struct {
	w        io.Writer
	draining <-chan struct{}
	lines    []byte
}

// WriteExport writes to w the messages that source adds, even if source then fails. It stops once draining is closed.
func WriteExport(w io.Writer, draining <-chan struct{}, source func(*ExportWriter) error) error {
	out := &ExportWriter{w: w, draining: draining}
	if err := source(out); err != nil {
		return errors.Join(err, out.flush())
	}
	return out.flush()
}

// Add appends one message of a queue to the export. dueAt is zero unless the message is delayed.
func (e *ExportWriter) Add(ref message.QueueRef, m *message.Message, state queue.State, dueAt message.Time) (err error) {
	e.lines, err = cold.AppendExportLine(e.lines, ref, m, cold.Delivery{State: string(state), DueAt: dueAt})
	if err != nil || len(e.lines) < exportBuffer {
		return err
	}
	return e.flush()
}

// Flush writes the lines so far, of an export that has more to look through. A search may go on for long without filling the buffer.
func (e *ExportWriter) Flush() error {
	if len(e.lines) == 0 && await.Closed(e.draining) {
		return errExportDrained
	}
	return e.flush()
}

func (e *ExportWriter) flush() error {
	if len(e.lines) == 0 {
		return nil
	}
	_, err := e.w.Write(e.lines)
	if e.lines = e.lines[:0]; err == nil && await.Closed(e.draining) {
		return errExportDrained
	}
	return err
}

// ExportDamaged is the error that ends an export at a damaged message.
func ExportDamaged(id message.ID) error {
	return fault.New(fault.Damaged, "message %s is damaged, so the export has stopped before it; "+
		"the server's log says where. Repair or delete it, or leave it out with from and to", id)
}

// Export writes the messages that f selects, oldest first. It covers those that were sent before the call and are
// still kept when it reaches them. It changes nothing.
func (r Runner) Export(ctx context.Context, f scan.Filter, w io.Writer) error {
	if err := f.Check(); err != nil {
		return err
	}
	if !r.m.exports.acquire(r.q.Ref().Tenant) {
		return errTooManyExports
	}
	defer r.m.exports.release(r.q.Ref().Tenant)
	remaining, horizon, err := f.Resolve(ctx, r.q)
	if err != nil {
		return err
	}
	return WriteExport(w, r.m.config.Draining, func(out *ExportWriter) error { return r.exportRange(ctx, remaining, horizon, out) })
}

func (r Runner) exportRange(ctx context.Context, remaining scan.Range, horizon message.Horizon, out *ExportWriter) error {
	reader := scan.Reader{Queue: r.q, Horizon: horizon}
	for statuses := []queue.Status(nil); !remaining.Ended(); statuses = statuses[:0] {
		hits, err := remaining.SearchAndInspect(ctx, r.q, horizon, scan.OldestFirst, exportBatch, func(state *queue.Queue, seq message.Seq) {
			statuses = append(statuses, exportStatus(state, seq))
		})
		if fault.CodeOf(err) == fault.Overloaded && ctx.Err() == nil { // see readForExport
			continue
		}
		for i := 0; i < len(hits.Seqs) && err == nil; i++ {
			var m *message.Message
			if m, err = r.readForExport(ctx, &reader, hits.Seqs[i:]); err == nil && remaining.Matches(m) {
				err = out.Add(r.exportedRef(), m, statuses[i].State, statuses[i].DueAt(m))
			}
		}
		if remaining = hits.Rest; err == nil && !remaining.Ended() {
			err = out.Flush()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// exportedRef names the queue as users do, with the id that its messages' ids start with.
func (r Runner) exportedRef() message.QueueRef {
	return message.QueueRef{ID: r.q.LogID(), Tenant: r.q.Ref().Tenant, Name: r.q.Ref().ShortName()}
}

func exportStatus(state *queue.Queue, seq message.Seq) queue.Status {
	if state.IsReady(seq) { // Status reads tables, which a ready message does not need
		return queue.Status{State: queue.Ready}
	}
	status, _ := state.Status(seq)
	status.LastError = "" // a line does not have it, and a batch of them is large
	return status
}

func (r Runner) readForExport(ctx context.Context, reader *scan.Reader, seqs []message.Seq) (*message.Message, error) {
	for {
		m, damage, err := reader.Read(ctx, seqs)
		if damage != nil {
			r.m.config.Log.Error("damaged messages have stopped the export", "queue", r.q.Ref().String(), "error", damage)
			return nil, ExportDamaged(message.ID{Queue: r.q.LogID(), Seq: seqs[0]})
		}
		// An export should outlast a burst of reads. The failed read has already waited its turn, so this does not spin.
		if fault.CodeOf(err) != fault.Overloaded || ctx.Err() != nil {
			return m, err
		}
	}
}

// exportLimit tracks the exports in progress.
type exportLimit struct {
	mu      sync.Mutex
	tenants []string // one entry for each export
}

func (l *exportLimit) acquire(tenant string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	own := slices.DeleteFunc(slices.Clone(l.tenants), func(t string) bool { return t != tenant })
	if len(l.tenants) == maxExports || len(own) == maxTenantExports {
		return false
	}
	l.tenants = append(l.tenants, tenant)
	return true
}

func (l *exportLimit) release(tenant string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.Index(l.tenants, tenant)
	l.tenants = slices.Delete(l.tenants, i, i+1)
}
