package queue

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

const (
	pageRuns     = 128
	pageMessages = 8192
	// prunedAtOnce bounds the pages that one call of Maintain looks at.
	prunedAtOnce = 64
	// cachedPages is enough for each source of deliveries to keep the page that it is in.
	cachedPages = 4
)

// page gives the send time, deadline, group and priority of a span of messages, so that no delivery rule needs a body.
// Its key is its last sequence number. It is stored once full, and deleted once none of its messages is kept.
type page struct {
	_      struct{} `cbor:",toarray"`
	First  message.Seq
	Sends  []pageSend
	Groups []pageGroup

	priorities []prioritySpan // a snapshot stores those of the open page apart, since the array above is fixed
}

// A run ends at Last and starts after the one before it.
type (
	pageSend struct {
		_            struct{} `cbor:",toarray"`
		Last         message.Seq
		At, Deadline message.Time
	}
	pageGroup struct {
		_     struct{} `cbor:",toarray"`
		Last  message.Seq
		Group group
	}
)

func (p *page) last() message.Seq { return p.Sends[len(p.Sends)-1].Last }

func (p *page) has(seq message.Seq) bool {
	return len(p.Sends) > 0 && p.First <= seq && seq <= p.last()
}

func (p *page) bytes() int64 {
	const fixed, sendBytes, groupBytes, priorityBytes = 88, 24, 16, 24
	return int64(fixed + sendBytes*cap(p.Sends) + groupBytes*cap(p.Groups) + priorityBytes*cap(p.priorities))
}

func (p *page) addSend(s span, at, deadline message.Time) {
	if len(p.Sends) == 0 {
		p.First = s.First
	} else if run := &p.Sends[len(p.Sends)-1]; run.At == at && run.Deadline == 0 && deadline == 0 {
		run.Last = s.last() // a run with a deadline stays apart: its first message is its timer's key
		return
	}
	p.Sends = append(p.Sends, pageSend{Last: s.last(), At: at, Deadline: deadline})
}

func (p *page) addGroup(last message.Seq, g group) {
	if n := len(p.Groups); n > 0 && p.Groups[n-1].Group == g {
		p.Groups[n-1].Last = last
		return
	}
	p.Groups = append(p.Groups, pageGroup{Last: last, Group: g})
}

func (p *page) full() bool {
	return len(p.Sends)+len(p.Groups)+len(p.priorities)/4 >= pageRuns || p.last()-p.First >= pageMessages
}

// A page's row is varints, except for the group hashes. A step is the difference from the run before, or from the page's
// first sequence number. In format 1 the row was a CBOR array.
//
//	the byte 2, first number, count of sends, count of groups
//	for each send:  step of the last number, step of the time, deadline
//	for each group: step of the last number, the hash in 8 bytes, little-endian
//	for each span of a priority, to the end of the row: step of the first number, count, priority
const pageFormat = 2

func (p *page) encode() []byte {
	const headerSize, sendSize, groupSize = 16, 8, 10
	row := append(make([]byte, 0, headerSize+sendSize*len(p.Sends)+groupSize*len(p.Groups)), pageFormat)
	row = appendVarints(row, uint64(p.First), uint64(len(p.Sends)), uint64(len(p.Groups)))
	before := pageSend{Last: p.First}
	for _, run := range p.Sends {
		row, before = appendVarints(row, uint64(run.Last-before.Last), uint64(run.At-before.At), uint64(run.Deadline)), run
	}
	last := p.First
	for _, run := range p.Groups {
		row, last = binary.LittleEndian.AppendUint64(appendVarints(row, uint64(run.Last-last)), uint64(run.Group)), run.Last
	}
	last = p.First
	for _, run := range p.priorities {
		row, last = appendVarints(row, uint64(run.Span.First-last), uint64(run.Span.Count), uint64(run.Priority)), run.Span.First
	}
	return row
}

// decode trusts the row, whose checksum the tables have checked.
func (p *page) decode(row []byte) {
	if row[0] != pageFormat {
		_ = stored.DecodeInto(row, p)
		return
	}
	r := varints(row[1:])
	p.First = message.Seq(r.next())
	p.Sends, p.Groups = make([]pageSend, r.next()), make([]pageGroup, r.next())
	run := pageSend{Last: p.First}
	for i := range p.Sends {
		run = pageSend{Last: run.Last + message.Seq(r.next()), At: run.At + message.Time(r.next()), Deadline: message.Time(r.next())}
		p.Sends[i] = run
	}
	last := p.First
	for i := range p.Groups {
		last += message.Seq(r.next())
		p.Groups[i], r = pageGroup{Last: last, Group: group(binary.LittleEndian.Uint64(r))}, r[8:]
	}
	p.priorities = slices.Grow(p.priorities, len(r)/3)
	for first := p.First; len(r) > 0; {
		first += message.Seq(r.next())
		p.priorities = append(p.priorities, prioritySpan{Span: span{First: first, Count: message.Seq(r.next())}, Priority: message.Priority(r.next())})
	}
}

func (l *log) closePage() {
	if p := &l.openPage; len(p.Sends) > 0 {
		l.tables.Put(pagesTable, Key{uint64(p.last())}, p.encode())
		l.openPage = page{}
	}
}

// pageOf returns the page that has seq, or nil. It is valid until the next call.
func (l *log) pageOf(seq message.Seq) *page {
	if l.openPage.has(seq) {
		return &l.openPage
	}
	i := slices.IndexFunc(l.pages, func(p *page) bool { return p.has(seq) })
	if i < 0 {
		read := l.readPage(seq)
		if !read.has(seq) {
			return nil
		}
		i = min(len(l.pages), cachedPages-1)
		l.pages = append(l.pages[:i], read)
	}
	p := l.pages[i]
	copy(l.pages[1:], l.pages[:i])
	l.pages[0] = p
	return p
}

// readPage returns the stored page that has seq, if any. A subscription gets a copy of its topic's.
func (l *log) readPage(seq message.Seq) *page {
	read := new(page)
	if l.withTopic != nil {
		l.withTopic(func(topic *Queue) {
			if p := topic.pageOf(seq); p != nil {
				*read = page{First: p.First, Sends: slices.Clone(p.Sends), Groups: slices.Clone(p.Groups), priorities: slices.Clone(p.priorities)}
			}
		})
		return read
	}
	l.tables.Scan(pagesTable, Key{uint64(seq)}, endOfTable, func(_ Key, row []byte) bool {
		read.decode(row)
		return false
	})
	return read
}

// sendOf returns the run that has seq. A kept message lacks one only if the tables have failed.
// The message is then taken to be the newest, so that nothing expires by mistake.
func (l *log) sendOf(seq message.Seq) pageSend {
	_, run := l.sendRunOf(seq)
	return run
}

// sendRunOf is sendOf that also returns where the run starts.
func (l *log) sendRunOf(seq message.Seq) (first message.Seq, run pageSend) {
	p := l.pageOf(seq)
	if p == nil {
		return seq, pageSend{Last: seq, At: l.lastSentAt}
	}
	i, _ := slices.BinarySearchFunc(p.Sends, seq, func(run pageSend, s message.Seq) int { return cmp.Compare(run.Last, s) })
	if i == 0 {
		return p.First, p.Sends[0]
	}
	return p.Sends[i-1].Last + 1, p.Sends[i]
}

// SentAt is when a kept message was sent.
func (l *log) SentAt(seq message.Seq) message.Time { return l.sendOf(seq).At }

// PeekSentAt is SentAt that reads the given tables and changes nothing, not even the cache of pages.
// It reports false if neither memory nor those tables have the message's page.
func (l *log) PeekSentAt(seq message.Seq, tables Tables) (at message.Time, found bool) {
	reader := log{tables: &tableSet{Tables: tables}, openPage: l.openPage, pages: slices.Clone(l.pages)}
	if reader.pageOf(seq) == nil {
		return 0, false
	}
	return reader.SentAt(seq), true
}

func (l *log) groupRunOf(seq message.Seq) pageGroup {
	p := l.pageOf(seq)
	if p == nil {
		return pageGroup{Last: seq}
	}
	i, _ := slices.BinarySearchFunc(p.Groups, seq, func(run pageGroup, s message.Seq) int { return cmp.Compare(run.Last, s) })
	return p.Groups[i]
}

// prunePages deletes pages in which nothing is kept. No rule reads them again, so it needs no record.
// It stops at a page with a message in pinned, which is no longer kept but whose group is yet to be looked up.
// It reports whether another call would get further.
func (l *log) prunePages(live, pinned *message.Set) (more bool) {
	if l.topicID != 0 && l.deadlines.due() == 0 { // all that a subscription stores for a page is the timers of its deadlines
		l.prunable = message.Set{}
	}
	for range prunedAtOnce {
		seq := l.prunable.Min()
		if seq == 0 {
			return false
		}
		p := l.pageOf(seq)
		if p == nil {
			if l.prunable.Remove(seq); l.topicID != 0 { // the topic was quicker, and any timers will fire to no effect
				l.prunable.RemoveRange(seq, seq+pageMessages)
			}
			continue
		}
		if pinned != nil && pinned.Count(p.First, p.last()) > 0 {
			return false
		}
		l.prunable.RemoveRange(p.First, p.last())
		l.pruneChunk(live, p.First)
		l.pruneChunk(live, p.last())
		if live.Count(p.First, p.last()) == 0 && l.history.Count(p.First, p.last()) == 0 {
			l.deletePage(p)
		}
	}
	return !l.prunable.Empty()
}

func (l *log) deletePage(p *page) {
	first := p.First
	for _, run := range p.Sends {
		if run.Deadline != 0 {
			l.deadlines.cancel(l.tables, run.Deadline, first)
		}
		first = run.Last + 1
	}
	l.deleteAliases(p.First)
	l.deleteDelays(p)
	if p != &l.openPage && l.topicID == 0 {
		l.tables.Delete(pagesTable, Key{uint64(p.last())})
	}
	*p = page{}
}
