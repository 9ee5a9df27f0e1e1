package queue

import (
	"os"
	"time"

	"github.com/tierq/tierq/message"
)

var riggedFlaw = os.Getenv("RIGGED_FLAW")

func shortenedBy(flaw string, d time.Duration) time.Duration {
	if riggedFlaw == flaw {
		return d / 5
	}
	return d
}

// ReclaimEarlyIfRigged has a standard topic let go of the messages that only its slowest subscription still needs.
func (q *Queue) ReclaimEarlyIfRigged(progress map[message.QueueID]*Progress) {
	if riggedFlaw != "early-reclaim" || q.settings.FIFO {
		return
	}
	var slowest message.QueueID
	var forgetful Progress // a copy, since the subscription keeps its own for the next checkpoint
	for id, p := range progress {
		if p != nil && (forgetful.live == nil || p.live.Len() > forgetful.live.Len()) {
			slowest, forgetful = id, *p
		}
	}
	if forgetful.live != nil {
		forgetful.live = new(message.Set)
		progress[slowest] = &forgetful
	}
	q.Reclaim(progress)
}

// allUnlessRigged leaves the last of several forwarded messages in its forwarder, which then delivers it again.
func allUnlessRigged(seqs []message.Seq) []message.Seq {
	if riggedFlaw == "forward-twice" && len(seqs) > 10 {
		return seqs[:len(seqs)-1]
	}
	return seqs
}

func (ln *line) turnUnlessRigged() source {
	if riggedFlaw == "retries-first" {
		return fromRetries
	}
	return ln.turn
}
