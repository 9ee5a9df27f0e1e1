//go:build faults

package cluster

import (
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/native"
)

// stopWait is how long a stopping node lets a call go on. It then asks the caller to repeat the call.
const stopWait = 4 * time.Second

// restartInTurn stops each node with SIGTERM and starts it again. No call may fail, but for a move that outlasts its node.
func (r *rig) restartInTurn() {
	r.awaitBalance()
	w := &witness{since: time.Now()}
	r.witness.Store(w)
	for _, i := range r.random.Perm(len(r.hosts)) {
		r.shun(i)
		time.Sleep(200 * time.Millisecond) // a client that has just picked the node gets to connect
		require.Zero(r.t, r.Nodes[i].Stop(), "exit status of node %d", i)
		r.Nodes[i].Restart() // as an orchestrator does, it goes on as soon as the node is ready
		r.shunned.Store(0)
	}
	r.awaitWhole()
	r.witness.Store(nil)

	w.mu.Lock()
	defer w.mu.Unlock()
	r.t.Logf("%d calls; the longest took %s; the longest send, receive or ack took %s", w.calls, w.longest, w.longestOfMessages)
	require.Empty(r.t, w.failures[:min(10, len(w.failures))], "broken promise: %d calls failed in a rolling restart", len(w.failures))
}

// witness gathers the calls that began after a moment.
type witness struct {
	since time.Time

	mu                         sync.Mutex // guards the fields below
	calls                      int
	failures                   []string
	longest, longestOfMessages timedCall
}

type timedCall struct {
	name string
	took time.Duration
}

func (c timedCall) String() string {
	return fmt.Sprintf("%s (%s)", c.took.Round(time.Millisecond), c.name)
}

func (w *witness) observe(o native.Outcome) {
	if o.Began.Before(w.since) {
		return
	}
	call, action := timedCall{o.Method + " " + o.Path, time.Since(o.Began)}, path.Base(o.Path)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls++
	if call.took > w.longest.took {
		w.longest = call
	}
	if call.took > w.longestOfMessages.took && slices.Contains([]string{"messages", "receive", "ack"}, action) {
		w.longestOfMessages = call
	}
	switch code := native.Code(o.Err); {
	case action == "redrives" && code == "conflict": // one from before an earlier fault still runs
	case action == "moves" && call.took >= stopWait && (code == "unavailable" || code == "unknown_outcome"):
	case o.Err != nil:
		w.failures = append(w.failures, fmt.Sprintf("%s %s: %v", o.Began.Format("15:04:05.000"), call.name, o.Err))
	}
}
