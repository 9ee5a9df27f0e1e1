package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/semaphore"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/wire"
)

const (
	// A batch takes no more messages once it has batchBytes.
	batchBytes = 1 << 20
	// readAhead bounds the input in memory. It must hold a full batch and the longest line.
	readAhead = 2*batchBytes + maxJSONLine
)

// destination is the queue or the topic that a sender stores messages in.
type destination struct {
	done     string // the verb of the report
	sendOnce func(ctx context.Context, key string, messages ...client.Outgoing) (client.Sent, error)
	settings func(ctx context.Context) (client.Settings, error)
}

// sender stores messages in order, one call at a time, and stops at the first failure.
// So the confirmed messages are always exactly those before next.first.
type sender struct {
	to            destination
	defaults      client.Outgoing
	sendsFinished bool
	confirmed     func(batch []entry, ids []string) error

	first      int // the line at which this process began
	next       resumePoint
	unit       string // what the numbers count: lines, arguments or messages
	sent       int64  // duplicates included
	duplicates int64
	leftOut    int64
	badLine    int // the line that was refused, if one was

	waiting chan entry
	room    *semaphore.Weighted
}

// send returns once all of the input is confirmed. After ctx ends it starts no other call.
func (s *sender) send(ctx context.Context, input entries) error {
	calls, stopCalls := withGrace(ctx)
	defer stopCalls()
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	if s.first = s.next.first; s.next.run == "" {
		s.next.run = rand.Text()
	}
	s.waiting, s.room = make(chan entry, 2*client.MaxBatch), semaphore.NewWeighted(readAhead)
	var (
		unread  entry
		readErr error
	)
	go func() { // if it is left waiting for input, it ends with the process
		defer close(s.waiting)
		unread, readErr = s.fill(reading, input)
	}()
	for batch := make([]entry, 0, client.MaxBatch); ; {
		var err error
		if batch, err = s.take(ctx, batch[:0]); err != nil {
			return err
		}
		if len(batch) == 0 {
			s.unit = cmp.Or(unread.unit, s.unit)
			if exitStatus(readErr) == exitBadInput && unread.line > 0 {
				s.next, s.badLine = resumePoint{first: unread.line}, unread.line
			}
			return readErr
		}
		s.unit = cmp.Or(batch[0].unit, s.unit)
		if err := s.store(calls, batch); err != nil {
			return err
		}
		s.room.Release(int64(sizeOf(batch)))
	}
}

// fill reads the input into s.waiting. On an error, it returns the entry at which the input failed.
func (s *sender) fill(ctx context.Context, input entries) (entry, error) {
	for e, err := range input {
		if err != nil {
			return e, err
		}
		if err := s.room.Acquire(ctx, int64(e.size)); err != nil {
			return entry{}, err
		}
		select {
		case s.waiting <- e:
		case <-ctx.Done():
			return entry{}, ctx.Err()
		}
	}
	return entry{}, nil
}

// take waits for one message and adds those that have already been read, so no line waits for a timer. When a call with an unknown
// outcome is repeated, the batch has the same lines as before. At the end of the input it is empty.
func (s *sender) take(ctx context.Context, batch []entry) ([]entry, error) {
	for size := 0; ctx.Err() == nil; {
		if n := len(batch); n == client.MaxBatch || size >= batchBytes || (n > 0 && s.complete(batch[n-1].line)) {
			return batch, nil
		}
		select {
		case e, more := <-s.waiting:
			if !more {
				return batch, nil
			}
			batch, size = append(batch, e), size+e.size
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

func (s *sender) complete(lastLine int) bool {
	if s.next.last > 0 {
		return lastLine >= s.next.last
	}
	return len(s.waiting) == 0
}

// store sends a batch. If the server refuses it, store sends it in halves, until everything before the bad message is stored.
func (s *sender) store(ctx context.Context, batch []entry) error {
	first, last := batch[0].line, batch[len(batch)-1].line
	triedAt, call := wire.Time(time.Now().UnixMilli()), ctx
	if s.next.last > 0 {
		deadline, err := s.repeatDeadline(ctx)
		if err != nil {
			return err
		}
		var cancel context.CancelFunc
		call, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
		triedAt = s.next.triedAt
	}
	kept, sent, err := s.sendOnce(call, batch, triedAt)
	switch code := client.CodeOf(err); {
	case err == nil:
		s.next.first, s.next.last = last+1, 0
		s.sent, s.leftOut = s.sent+int64(len(kept)), s.leftOut+int64(len(batch)-len(kept))
		s.duplicates += int64(len(sent.Duplicates))
		return s.confirmed(kept, sent.IDs)
	case code != "invalid_request" && code != "too_large":
		if mayHaveStored(err) {
			s.next.first, s.next.last, s.next.triedAt = first, last, triedAt
		}
		return err
	case len(batch) == 1:
		s.next, s.badLine = resumePoint{first: first}, first
		return err
	}
	if err := s.store(ctx, batch[:len(batch)/2]); err != nil {
		return err
	}
	return s.store(ctx, batch[len(batch)/2:])
}

// sendOnce makes one call, and returns the entries that it sent. It leaves out the messages that had finished at triedAt, the time
// of the batch's first try, so that a resumed send repeats exactly the same call.
func (s *sender) sendOnce(ctx context.Context, batch []entry, triedAt wire.Time) (kept []entry, sent client.Sent, err error) {
	kept, now := make([]entry, 0, len(batch)), wire.Time(time.Now().UnixMilli())
	messages, content := make([]client.Outgoing, 0, len(batch)), xxhash.New()
	for _, e := range batch {
		if e.finished(triedAt) {
			if !s.sendsFinished {
				continue
			}
			e.storedState = storedState{}
		}
		kept, messages = append(kept, e), append(messages, withDefaults(e.copyAt(now), s.defaults))
		_, _ = content.Write(e.Body) // a hash cannot fail
	}
	if len(kept) > 0 {
		// The key includes the content, so that the lines of a different file are not taken for repeats after a --resume.
		sent, err = s.to.sendOnce(ctx, fmt.Sprintf("%s-%d-%d-%x", s.next.run, batch[0].line, len(kept), content.Sum64()), messages...)
	}
	return kept, sent, err
}

// mayHaveStored is true of every error that the client retries, since an earlier try may have stored the messages.
func mayHaveStored(err error) bool {
	refused, ok := errors.AsType[*client.Error](err)
	return !ok || (statusByHTTP[refused.Status] != exitNotFound && statusByHTTP[refused.Status] != exitDenied)
}

func sizeOf(batch []entry) (size int) {
	for _, e := range batch {
		size += e.size
	}
	return size
}
