package queue

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/message"
)

// deliverable works out, with no cache, each group's messages that a receive may take, in order.
func deliverable(r *rig, groups map[message.Seq]string) (byGroup map[string][]message.Seq, total int) {
	byGroup = map[string][]message.Seq{}
	stopped, inFlight := map[string]bool{}, map[string]int{}
	for seq := range r.live.From(0) {
		g := groups[seq]
		if _, ok := r.leases.bySeq[seq]; ok {
			inFlight[g]++
		}
		if slices.Contains(r.settings.PausedGroups, g) {
			continue
		}
		if !r.ready.Has(seq) {
			stopped[g] = r.settings.FIFO
		} else if !stopped[g] {
			byGroup[g] = append(byGroup[g], seq)
		}
	}
	for g, seqs := range byGroup {
		if r.settings.GroupCap > 0 && g != "" {
			total += min(len(seqs), max(0, r.settings.GroupCap-inFlight[g]))
		} else {
			total += len(seqs)
		}
	}
	return byGroup, total
}

type randomRun struct {
	*rig
	random   *rand.Rand
	groups   map[message.Seq]string
	held     []Receipt
	priority map[message.Seq]message.Priority // nil in a run without priorities
}

func (r *randomRun) sendSome() {
	messages, spread := make([]message.Message, 1+r.random.IntN(900)), []int{1, 3, 400}[r.random.IntN(3)]
	for i := range messages {
		if g := r.random.IntN(spread + 1); g > 0 {
			messages[i].Group = strconv.Itoa(g)
		}
		if r.random.IntN(200) == 0 {
			messages[i].Delay = time.Duration(r.random.IntN(20)) * time.Second
		} else if r.random.IntN(200) == 0 {
			messages[i].TTL = time.Duration(1+r.random.IntN(60)) * time.Second
		}
	}
	if rarity := []int{0, 1, 3, 500}[r.random.IntN(4)]; r.priority != nil && rarity > 0 {
		for i := range messages {
			if r.random.IntN(rarity) == 0 {
				messages[i].Priority = message.Priority(r.random.IntN(message.Priorities))
			}
		}
	}
	for i, seq := range r.send(messages...) {
		if r.groups[seq] = messages[i].Group; r.priority != nil {
			r.priority[seq] = messages[i].Priority
		}
	}
}

// prioritiesOf lists the priorities of messages, highest first.
func (r *randomRun) prioritiesOf(seqs []message.Seq) (priorities []message.Priority) {
	for _, seq := range seqs {
		priorities = append(priorities, r.priority[seq])
	}
	slices.Sort(priorities)
	slices.Reverse(priorities)
	return priorities
}

// mostUrgent lists the priorities that receives should deliver, in order, given what each group may deliver.
func (r *randomRun) mostUrgent(allowed map[string][]message.Seq) (priorities []message.Priority) {
	inFlight := map[string]int{}
	for seq := range r.leases.bySeq {
		inFlight[r.groups[seq]]++
	}
	for g, seqs := range allowed {
		room := len(seqs)
		if r.settings.GroupCap > 0 && g != "" {
			room = min(room, max(0, r.settings.GroupCap-inFlight[g]))
		}
		priorities = append(priorities, r.prioritiesOf(seqs)[:room]...)
	}
	slices.Sort(priorities)
	slices.Reverse(priorities)
	return priorities
}

func (r *randomRun) checkDepths() {
	var want [message.Priorities]int64
	for seq := range r.live.From(0) {
		want[r.priority[seq]]++
	}
	require.Equal(r.t, want, r.DepthByPriority())
}

func (r *randomRun) togglePause() {
	s, name := r.Settings().Clone(), strconv.Itoa(1+r.random.IntN(3))
	s.PauseGroup(name, !slices.Contains(s.PausedGroups, name))
	r.Configure(r.now, s)
}

func (r *randomRun) receiveSome() {
	allowed, total := deliverable(r.rig, r.groups)
	if total > 0 {
		require.True(r.t, r.Deliverable(), "a waiting poll would not be woken")
	}
	limit := 1 + r.random.IntN(700)
	urgent, receipts := r.mostUrgent(allowed), r.lease(limit)
	require.Equal(r.t, total > 0, len(receipts) > 0)
	if r.settings.FIFO && r.readyUnsorted() || (r.settings.GroupCap > 0 || r.priority != nil) && r.Deliverable() { // a Lease may run out of steps
		require.LessOrEqual(r.t, len(receipts), min(limit, total))
	} else {
		require.Len(r.t, receipts, min(limit, total))
	}
	require.True(r.t, slices.Equal(urgent[:len(receipts)], r.prioritiesOf(seqsOf(receipts))), "a more urgent message was passed over")
	for _, seq := range seqsOf(receipts) {
		g := r.groups[seq]
		i := slices.Index(allowed[g], seq)
		if i < 0 || i > 0 && r.settings.FIFO {
			require.FailNow(r.t, "out of turn", "message %d of group %q", seq, g)
		}
		allowed[g] = slices.Delete(allowed[g], i, i+1)
	}
	r.held = append(r.held, receipts...)
}

func (r *randomRun) checkSelection() {
	s := Selection{
		First: message.Seq(r.random.Uint64N(uint64(r.nextSeq))) / 2, Last: r.nextSeq - message.Seq(r.random.Uint64N(uint64(r.nextSeq)))/2,
		Group: []string{"", "1", "77"}[r.random.IntN(3)], State: []State{"", "", Ready, InFlight, Delayed, Acknowledged}[r.random.IntN(6)],
		Newest: r.random.IntN(2) == 0, Limit: 1 + r.random.IntN(3000),
	}
	since := r.now.Add(-time.Duration(r.random.IntN(60)) * time.Second)
	boundary := r.SeqAtTime(since)
	var want []message.Seq
	for seq := range r.Kept().From(0) {
		if (seq < boundary) != (r.sendOf(seq).At < since) {
			require.FailNow(r.t, "message on the wrong side of a time", "%d of %d", seq, boundary)
		}
		status, _ := r.Status(seq)
		if seq >= s.First && seq <= s.Last && (s.Group == "" || s.Group == r.groups[seq]) && (s.State == "" || s.State == status.State) {
			want = append(want, seq)
		}
	}
	require.EqualValues(r.t, len(want), r.Count(s))
	if s.Newest {
		slices.Reverse(want)
	}
	require.Equal(r.t, want[:min(len(want), s.Limit)], r.Select(s), "%+v", s)
}

func (r *randomRun) takeHeld() []Receipt {
	r.random.Shuffle(len(r.held), func(i, j int) { r.held[i], r.held[j] = r.held[j], r.held[i] })
	n := max(r.random.IntN(len(r.held)+1), r.random.IntN(len(r.held)+1))
	taken := slices.Clone(r.held[:n])
	r.held = r.held[n:]
	return taken
}

func (r *randomRun) step() {
	switch n := r.random.IntN(100); {
	case n < 20:
		r.sendSome()
	case n < 50:
		r.receiveSome()
	case n < 75:
		r.Ack(r.takeHeld(), AckLatest)
	case n < 80:
		r.Nack(r.now, r.takeHeld(), new(time.Duration(r.random.IntN(2))*time.Second), "failed", false)
	case n < 83:
		r.Release(r.takeHeld())
	case n < 86:
		r.Remove([]message.Seq{r.live.Next(message.Seq(r.random.Uint64N(uint64(r.nextSeq))))})
	case n < 88:
		r.togglePause()
	case n < 90:
		r.checkSelection()
		r.checkDepths()
	case n < 92:
		r.Shrink()
	case n < 96:
		r.pass(time.Duration(r.random.IntN(15_000)) * time.Millisecond)
	case n < 98:
		r.save()
	default:
		r.crash()
	}
}

func TestLanesAgreeWithAFullScan(t *testing.T) {
	kinds := map[string]func(*Settings){
		"fifo":   func(s *Settings) { s.FIFO, s.History = true, time.Minute },
		"fair":   func(s *Settings) { s.Retention, s.Backoff.Initial = 2*time.Minute, time.Second },
		"capped": func(s *Settings) { s.GroupCap = 40 },
	}
	for name, edit := range kinds {
		for seed := range uint64(2) {
			t.Run(fmt.Sprintf("%s/seed=%d", name, seed), func(t *testing.T) {
				r := &randomRun{rig: newRig(t, edit), random: rand.New(rand.NewPCG(seed, 1)), groups: map[message.Seq]string{}}
				if seed%2 == 1 && !r.settings.FIFO {
					r.priority = map[message.Seq]message.Priority{}
				}
				for range 320 {
					r.step()
				}
				r.crash()
				r.Purge()
				r.pass(time.Hour)
				r.save()
				require.Zero(t, r.rows.rows(), "an empty queue leaves no rows")
			})
		}
	}
}

func TestLockedDeepGroupHoldsUpNoOtherAndStaysOutOfMemory(t *testing.T) {
	const deep = 1_000_000
	r := newRig(t, func(s *Settings) { s.FIFO = true })
	r.sendMany(deep, func(int) string { return "deep" })
	r.send(message.Message{Group: "other"})
	head := r.lease(1)

	require.Equal(t, []message.Seq{deep + 1}, seqsOf(r.lease(10)))
	require.Less(t, r.CacheBytes(), int64(16<<10))
	require.False(t, r.Deliverable())

	for next := message.Seq(2); next < 5000; next += 1000 {
		require.Empty(t, r.Ack(head, AckLatest))
		head = r.lease(1000)
		require.Equal(t, r.live.Slice(next, deep, 1000), seqsOf(head))
	}
}

func TestQuietGroupIsServedAheadOfANoisyBacklog(t *testing.T) {
	r := newRig(t, func(*Settings) {})
	r.sendMany(100_000, func(int) string { return "noisy" })
	r.lease(10)
	quiet := r.send(message.Message{Group: "quiet"})
	require.Contains(t, seqsOf(r.lease(2)), quiet[0])
}
