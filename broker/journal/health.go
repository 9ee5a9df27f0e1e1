package journal

import (
	"time"

	"github.com/tierq/tierq/internal/health"
)

// hungAfter is how long a checkpoint may take before it counts as failing.
const hungAfter = 30 * time.Second

// Findings gives the cause whenever Ready fails, and also reports the failing checkpoints that would lead to that.
func (j *Journal) Findings() []health.Finding {
	j.resultMu.Lock()
	failure, began := j.lastError, j.began
	j.resultMu.Unlock()
	var found health.Finding
	switch {
	case j.Err() != nil:
		found = health.Found(health.StorageFault, "", "The server has met a storage fault and is stopping: %v.", j.Err())
	case j.Committing() != nil:
		found = health.Found(health.RedisDown, "", "Redis is not confirming commits.")
	case failure != nil && j.FullerThan(1, 1):
		found = health.Found(health.JournalFull, "", "The journal is full, because checkpoints fail: %v.", failure)
	case failure != nil:
		found = health.Found(health.CheckpointsFailing, "", "The last checkpoint failed: %v.", failure)
	case !began.IsZero() && time.Since(began) > hungAfter:
		found = health.Found(health.CheckpointsFailing, "", "A checkpoint has hung for %s.", time.Since(began).Round(time.Second))
	default:
		return nil
	}
	return []health.Finding{found}
}

// noteBegan records the start of the checkpoint in progress, or the zero time once it has ended.
func (c *checkpointer) noteBegan(at time.Time) {
	c.resultMu.Lock()
	defer c.resultMu.Unlock()
	c.began = at
}
