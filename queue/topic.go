package queue

import (
	"maps"
	"slices"

	"github.com/tierq/tierq/message"
)

// A topic is a Queue that nobody receives from. Each of its subscriptions is a Queue of its own, which reads the topic's log.
//
// A publish only adds its sequence numbers to the inbox of each subscription that takes them, and a subscription pulls from
// its inbox when it is next used (pull.go). So a publish costs little for an idle subscription, and locks none.
//
// The topic's own sets mean this:
//
//	live     stored for some subscription
//	ready    published, and some subscription has yet to finish with it
//	history  published, and every subscription has finished with it
//
// Invariant: a message stays live until each subscription's Progress in the same checkpoint shows that it is not needed.
// So a subscription's recovery finds every page that its records read, and no body goes before the last reader has finished.

// MaxSubscriptions is the most subscriptions that one topic has.
const MaxSubscriptions = 10_000

// fanOut is the state that only a topic has.
type fanOut struct {
	Inboxes map[message.QueueID]*inbox `cbor:"1,keyasint"`
	Dropped int64                      `cbor:"2,keyasint,omitempty"` // taken by no subscription, with no history to keep them

	pinned *message.Set // the messages whose pages a subscription has yet to read, although it has finished with them
}

// inbox is the messages that a topic has for one subscription. Those that a checkpoint shows to be pulled are trimmed.
type inbox struct {
	Seqs        *message.Set `cbor:"1,keyasint"`
	Filtered    bool         `cbor:"2,keyasint,omitempty"` // it gets only the messages that a record lists for it
	FilterBelow message.Seq  `cbor:"3,keyasint,omitempty"` // messages below this were published before it, so no filter has seen them
	RewoundAt   message.Time `cbor:"4,keyasint,omitempty"`
	End         message.Time `cbor:"5,keyasint,omitempty"`
	Start       message.Time `cbor:"6,keyasint,omitempty"` // it may be in the future
}

// A Match says which messages of a batch pass one subscription's filter.
type Match struct {
	_            struct{} `cbor:",toarray"`
	Subscription message.QueueID
	Mask         []byte // a bit for each message, lowest bit first
}

// Add marks the message at an index of the batch.
func (m *Match) Add(i int) {
	m.Mask = append(m.Mask, make([]byte, max(0, i/8+1-len(m.Mask)))...)
	m.Mask[i/8] |= 1 << (i % 8)
}

func (m *Match) has(i int) bool { return i/8 < len(m.Mask) && m.Mask[i/8]&(1<<(i%8)) != 0 }

// Publish is Send for a topic. Each message goes to every subscription without a filter, and to those that matches lists for it.
func (q *Queue) Publish(now message.Time, messages []message.Message, key string, matches []Match) (seqs []message.Seq, fresh []message.Message, err error) {
	first := q.nextSeq
	if seqs, fresh, err = q.Send(now, messages, key); len(fresh) == 0 {
		return seqs, fresh, err
	}
	if len(fresh) < len(seqs) {
		matches = withoutDuplicates(matches, seqs, first)
	}
	q.record(Record{Kind: routed, Seqs: []message.Seq{first, q.nextSeq - 1}, Matches: matches})
	return seqs, fresh, nil
}

// withoutDuplicates renumbers matches for the messages that got new sequence numbers, which start at first.
func withoutDuplicates(matches []Match, seqs []message.Seq, first message.Seq) []Match {
	renumbered := make([]Match, len(matches))
	for m := range matches {
		renumbered[m].Subscription = matches[m].Subscription
		next := first
		for i, seq := range seqs {
			if seq == next {
				if next++; matches[m].has(i) {
					renumbered[m].Add(int(seq - first))
				}
			}
		}
	}
	return renumbered
}

func (q *Queue) applyRoute(first, last message.Seq, matches []Match) {
	taken := new(message.Set)
	for _, in := range q.topic.Inboxes {
		if !in.Filtered && in.isOpenAt(q.lastSentAt) {
			if in.Seqs.AddRange(first, last); taken.Empty() {
				taken.AddRange(first, last)
			}
		}
	}
	for i := range matches {
		if in := q.topic.Inboxes[matches[i].Subscription]; in != nil && in.isOpenAt(q.lastSentAt) {
			for seq := first; seq <= last; seq++ {
				if matches[i].has(int(seq - first)) {
					in.Seqs.Add(seq)
					taken.Add(seq)
				}
			}
		}
	}
	if missed := int64(last-first) + 1 - taken.Len(); missed > 0 {
		untaken := new(message.Set)
		untaken.AddRange(first, last)
		untaken.RemoveSet(taken)
		if q.retire(untaken); q.settings.History == 0 {
			q.topic.Dropped += missed
		}
	}
}

func (in *inbox) isOpenAt(sentAt message.Time) bool {
	return in.Start <= sentAt && (in.End == 0 || sentAt < in.End)
}

// Address gives the messages that were just appended, from first on, to one subscription alone. That is how a redrive or a
// replay reaches a subscription. They are not published, so the topic does not list them and no later subscription gets them.
func (q *Queue) Address(subscription message.QueueID, first message.Seq) {
	q.record(Record{Kind: addressed, From: subscription, Seqs: []message.Seq{first, q.nextSeq - 1}})
}

func (q *Queue) applyAddress(subscription message.QueueID, first, last message.Seq) {
	for _, seq := range q.ready.Slice(first, last, -1) { // one that has expired on the way, or is being erased, is not ready
		q.topic.Inboxes[subscription].Seqs.Add(seq)
	}
	q.ready.RemoveRange(first, last)
	q.totals.Sent -= int64(last-first) + 1
}

// Subscribe makes the topic follow a subscription's settings. A subscription that is new, or is about to be rewound, gets
// the published messages that are still kept from its start on. The caller then configures the subscription.
func (q *Queue) Subscribe(id message.QueueID, subscription *Queue, s Subscription) {
	was := q.topic.Inboxes[id]
	in := &inbox{Filtered: s.Filter != "", RewoundAt: s.Forward.RewoundAt, Start: s.Start, End: s.Forward.End}
	if was != nil && was.RewoundAt == in.RewoundAt {
		if in.Filtered != was.Filtered || in.End != was.End {
			q.record(Record{Kind: subscribed, From: id, Inbox: in})
		}
		return
	}
	if in.Seqs = new(message.Set); s.Start != StartNow {
		in.Seqs, in.FilterBelow = q.InState(""), q.nextSeq
		in.Seqs.Clip(q.SeqAtTime(s.Start), q.nextSeq)
		if in.End != 0 {
			in.Seqs.RemoveRange(q.SeqAtTime(in.End), q.nextSeq)
		}
	}
	if was != nil { // a rewind drops nothing that the subscription had yet to deliver
		in.Seqs = message.Union(in.Seqs, was.from(subscription.nextSeq), &subscription.live)
	}
	q.record(Record{Kind: subscribed, From: id, Inbox: in})
}

// from returns a new set of the inbox's messages at or above a sequence number.
func (in *inbox) from(seq message.Seq) *message.Set {
	seqs := in.Seqs.Clone()
	seqs.Clip(seq, seqs.Max())
	return seqs
}

// applySubscribe keeps the inbox's messages if the record has none.
func (q *Queue) applySubscribe(id message.QueueID, in inbox) {
	if in.Seqs == nil {
		in.Seqs, in.FilterBelow = q.topic.Inboxes[id].Seqs, q.topic.Inboxes[id].FilterBelow
	} else {
		in.Seqs = in.Seqs.Clone()
		revived := in.Seqs.Clone()
		revived.Intersect(&q.history)
		q.history.RemoveSet(revived)
		q.live.AddSet(in.Seqs)
		q.ready.AddSet(revived)
		q.liveSince = min(q.liveSince, q.historySince)
	}
	q.topic.Inboxes[id] = &in
}

// Unsubscribe drops a subscription's inbox. The next Reclaim frees what only that subscription needed.
func (q *Queue) Unsubscribe(id message.QueueID) { q.record(Record{Kind: unsubscribed, From: id}) }

// Subscribers lists the subscriptions that a topic has an inbox for.
func (q *Queue) Subscribers() []message.QueueID { return slices.Sorted(maps.Keys(q.topic.Inboxes)) }

// Progress is what a subscription needs of its topic at one moment.
type Progress struct {
	next                  message.Seq // it has pulled all below this
	rewoundAt             message.Time
	live, history, pinned *message.Set
}

// Progress describes a subscription as it stands. The result shares nothing with it.
func (q *Queue) Progress() *Progress {
	p := &Progress{next: q.nextSeq, rewoundAt: q.settings.Subscription.Forward.RewoundAt, live: q.live.Clone(), history: q.history.Clone()}
	if q.heads != nil {
		p.pinned = q.heads.Finished.Clone()
	}
	return p
}

// unfinished is the messages that some subscription has yet to pull or to finish. One without a Progress has pulled none.
func (q *Queue) unfinished(progress map[message.QueueID]*Progress) *message.Set {
	var sets []*message.Set
	for id, in := range q.topic.Inboxes {
		if p := progress[id]; p != nil && p.rewoundAt == in.RewoundAt {
			sets = append(sets, p.live, in.from(p.next))
		} else {
			sets = append(sets, in.Seqs)
		}
	}
	return message.Union(sets...)
}

// Retire moves the messages that every subscription has finished with into the topic's history, or stops listing them if it
// has none. It frees nothing. It makes no record, since the subscriptions' own records lead to the same result again.
func (q *Queue) Retire(progress map[message.QueueID]*Progress) {
	q.retireAllBut(q.unfinished(progress))
}

// listed is the messages that a topic lists at one moment.
type listed struct {
	_              struct{} `cbor:",toarray"`
	Ready, History *message.Set
}

// recordRetired records what Retire has done so far. Under a new length of history, recovery would reach another result:
// it would list messages again that had already gone.
func (q *Queue) recordRetired() {
	q.record(Record{Kind: retired, Listed: &listed{Ready: q.ready.Clone(), History: q.history.Clone()}})
}

func (q *Queue) applyRetire(l *listed) {
	q.retireAllBut(l.Ready)
	over := q.history.Clone()
	over.RemoveSet(l.History)
	q.history.RemoveSet(over)
	q.prunable.AddSet(over)
}

func (q *Queue) retireAllBut(unfinished *message.Set) {
	finished := q.ready.Clone()
	finished.RemoveSet(unfinished)
	q.retire(finished)
}

func (q *Queue) retire(finished *message.Set) {
	if q.ready.RemoveSet(finished); q.settings.History > 0 && !finished.Empty() {
		q.expectAcks(q.liveSince)
		q.history.AddSet(finished)
	}
}

// Reclaim is Retire that also stops keeping what no subscription needs. Each Progress must be that of a snapshot which
// becomes durable no later than the topic's next one.
func (q *Queue) Reclaim(progress map[message.QueueID]*Progress) {
	needed, pinned := []*message.Set{q.unfinished(progress)}, []*message.Set(nil)
	q.retireAllBut(needed[0])
	for id, in := range q.topic.Inboxes {
		if p := progress[id]; p != nil && p.rewoundAt == in.RewoundAt {
			in.Seqs.RemoveRange(0, p.next-1)
			if needed = append(needed, p.history); p.pinned != nil {
				pinned = append(pinned, p.pinned)
			}
		}
	}
	unneeded := q.live.Clone()
	unneeded.RemoveSet(message.Union(needed...))
	q.live.RemoveSet(unneeded)
	unneeded.RemoveSet(&q.history)
	q.prunable.AddSet(unneeded)
	q.topic.pinned = message.Union(pinned...)
}
