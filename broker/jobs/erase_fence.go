package jobs

import (
	"context"
	"crypto/rand"
	"maps"
	"strings"
	"time"

	"github.com/tierq/tierq/message"
)

// fenceTTL drops a fence that its job has stopped using. A job that comes back later notices, and starts again.
const fenceTTL = time.Hour

// A fence ends the messages of a running erasure as they arrive from other queues. It is kept only in memory.
type fence struct {
	SweepRequest
	result SweepResult
	usedAt time.Time
}

// A job has at most two fences: one for its group, and one for ids.
type fenceKey struct {
	job     string
	byGroup bool
}

// raiseFence raises a request's fence unless it stands already, and returns the fence's stamp.
func (s *LocalStore) raiseFence(request SweepRequest) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.fences, func(_ fenceKey, f *fence) bool { return time.Since(f.usedAt) > fenceTTL })
	key := fenceKey{request.Job, request.Group != ""}
	f := s.fences[key]
	if f == nil {
		f = new(fence)
		s.fences[key] = f
	}
	if f.Fence != request.Fence { // the count of an earlier attempt is kept
		f.SweepRequest, f.result.Stamp = request, rand.Text()
	}
	f.usedAt = time.Now()
	return f.result.Stamp
}

// Fenced reports whether a message that has just arrived in a locked queue is being erased. The caller must then end it.
// logID is the queue's LogID.
func (s *LocalStore) Fenced(in message.QueueRef, logID message.QueueID, m *message.Message) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.fences {
		if f.Tenant != in.Tenant || !f.matches(logID, m) {
			continue
		}
		if strings.HasPrefix(in.Name, f.Prefix) {
			f.result.Ended++
			return true
		}
		f.result.Outside = true
	}
	return false
}

// LiftFence implements Store.
func (s *LocalStore) LiftFence(ctx context.Context, id string) (result SweepResult, err error) {
	s.mu.Lock()
	for key, f := range s.fences {
		if f.Fence == id {
			result = f.result
			delete(s.fences, key)
		}
	}
	s.mu.Unlock()
	return result, s.config.Journal.Flush(ctx)
}
