package queue

import "github.com/tierq/tierq/message"

// staleOneByOne is how many members of a set may turn out to be no longer ready before all such members are removed at once.
const staleOneByOne = 64

// A source is one of the places in a line where ready messages wait. The sources take turns, so while both failing and
// fresh messages wait, each kind gets about half of the deliveries.
type source int

const (
	fromRetries  source = iota // delivered before
	fromFresh                  // never delivered
	fromUnparked               // let through by a group's cap
	sources
)

// A line orders the ready messages of one priority. Its sets may name messages that are no longer ready.
type line struct {
	priority    message.Priority
	loadedBelow message.Seq // it has yet to look at the messages from this one on
	retries     rounds
	fresh       message.Set // in a standard queue, those that are not on a level yet
	levels      *levels     // nil until a standard queue has groups
	unparked    rounds
	turn        source
}

// add takes ready messages. It changes seqs.
func (ln *line) add(seqs, retried *message.Set) {
	if seqs.Intersects(retried) {
		retries := seqs.Clone()
		retries.Intersect(retried)
		ln.retries.next.AddSet(retries)
		seqs.RemoveSet(retries)
	}
	if ln.fresh.Empty() {
		ln.fresh = *seqs
	} else {
		ln.fresh.AddSet(seqs)
	}
}

func (ln *line) empty() bool {
	return ln.fresh.Empty() && ln.retries.empty() && ln.unparked.empty() && (ln.levels == nil || ln.levels.occupied == 0)
}

// bytes measures the line's sets, in time that grows with them.
func (ln *line) bytes() int64 {
	const fixed, levelsBytes, trackBytes = 512, 1024, 160
	bytes := fixed + ln.fresh.Bytes() + ln.retries.current.Bytes() + ln.retries.next.Bytes() + int64(seqBytes*cap(ln.retries.putBack))
	if ln.levels != nil {
		bytes += levelsBytes
		for _, track := range ln.levels.tracks {
			if track != nil {
				bytes += trackBytes + track.Bytes()
			}
		}
	}
	return bytes
}

// rounds serves each of its messages once before any that was added meanwhile.
// Within a round they go by sequence number, so that neighbours share a read of their block.
type rounds struct {
	putBack       []message.Seq // they go first, from the end, since a Lease may have taken them from two rounds
	current, next message.Set
}

func (r *rounds) empty() bool { return len(r.putBack) == 0 && r.current.Empty() && r.next.Empty() }

func (r *rounds) pop(ready *message.Set) message.Seq {
	for n := len(r.putBack); n > 0; n-- {
		seq := r.putBack[n-1]
		if r.putBack = r.putBack[:n-1]; ready.Has(seq) {
			return seq
		}
	}
	r.putBack = nil
	if seq := popReady(&r.current, ready); seq != 0 || r.next.Empty() {
		return seq
	}
	r.current, r.next = r.next, message.Set{}
	return popReady(&r.current, ready)
}

// popReady removes the lowest ready message of set, and all before it. It returns zero if there is none.
func popReady(set, ready *message.Set) message.Seq {
	for stale := 0; !set.Empty(); stale++ {
		seq := set.Min()
		if set.Remove(seq); ready.Has(seq) {
			return seq
		}
		if stale == staleOneByOne {
			set.Intersect(ready)
		}
	}
	return 0
}
