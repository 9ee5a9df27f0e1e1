package queue

import (
	"math"
	"math/bits"

	"github.com/tierq/tierq/message"
)

// A standard queue shares delivery among groups by sorting messages into levels. A group's first waiting message is on level 0,
// and the longer its backlog, the higher its later ones lie. The lowest level is served first, so a light group waits for at most
// about thirty times its own backlog from any other group. Each level is served in the order of sending, so all its groups
// share one pass over the blocks. Giving each group a turn would instead decode a block for every few messages.
//
// Levels are bitmaps. Only a group's place on them costs memory, and a group that is forgotten merely starts low again.

// quanta says how many of one group's messages each level takes.
var quanta = [...]int32{1, 1, 2, 1 << 3, 1 << 8, 1 << 13, 1 << 18, math.MaxInt32}

const (
	// Each level costs a pass over the blocks, so among more than fewGroups, a group goes from level 0 straight to coarseLevel.
	fewGroups, coarseLevel = 16, 3
	// A level has several tracks, which take turns. Groups whose messages lie far apart share no blocks, and get a track each.
	tracksPerLevel = 6
	// One pick in oldestEvery is of the oldest message, so that a stream of light groups starves no heavy one.
	oldestEvery = 8
	// maxPlaces is how many groups' places are remembered, each in placeBytes.
	maxPlaces, placeBytes = 1 << 15, 64
	// maxResorted is the largest backlog that resortIfDrained sorts again.
	maxResorted = 16 * sortStep
)

// groupPlace is where a group's next message goes.
type groupPlace struct {
	first, last message.Seq // of the group's present quantum, which is its share of one level
	left        int32
	track       uint8 // level*tracksPerLevel, plus the track within the level
}

// levels orders the messages of a standard queue that have not been delivered before.
type levels struct {
	places   map[group]groupPlace
	tracks   [len(quanta) * tracksPerLevel]*message.Set
	newest   [len(quanta) * tracksPerLevel]message.Seq
	occupied uint64 // a bit for each track that has messages
	turn     int    // the track that is being served
	turnLeft int32
	picks    int64
}

// sortIntoLevels moves the oldest unsorted messages onto their levels.
func (sc *scheduler) sortIntoLevels(ln *line) {
	if ln.levels == nil {
		ln.levels = new(levels)
	}
	seqs := ln.fresh.Slice(0, sc.sub.log.NextSeq(), 4*sortStep)
	ln.fresh.RemoveRange(seqs[0], seqs[len(seqs)-1])
	for len(seqs) > 0 {
		run, n := sc.sub.log.groupRunOf(seqs[0]), 1
		for n < len(seqs) && seqs[n] <= run.Last && seqs[n] == seqs[n-1]+1 {
			n++
		}
		if (sc.sub.ready.Has(seqs[0]) || n > 1) && !sc.paused[run.Group] { // a message that has finished may have lost its page
			ln.levels.place(run.Group, span{First: seqs[0], Count: message.Seq(n)}, &sc.sub.ready)
		}
		seqs = seqs[n:]
	}
	if len(ln.levels.places) > maxPlaces {
		ln.levels.forget()
	}
}

func (ls *levels) place(g group, messages span, ready *message.Set) {
	at, known := ls.places[g]
	if known && !ready.Has(at.last) && (ls.tracks[at.track] == nil || ls.tracks[at.track].Min() > at.last) {
		known = false // its backlog has been served
	}
	for messages.Count > 0 {
		switch level := int(at.track) / tracksPerLevel; {
		case !known:
			at, known = groupPlace{first: messages.First, left: quanta[0], track: ls.trackFor(0, messages.First)}, true
		case at.left > 0:
		case level+1 < len(quanta) && ready.Has(at.first):
			if level++; len(ls.places) > fewGroups {
				level = max(level, coarseLevel)
			}
			at.first, at.left, at.track = messages.First, quanta[level], ls.trackFor(level, messages.First)
		default: // consumers have reached the quantum, so the backlog has not outgrown the level
			at.first, at.left = messages.First, quanta[level]
		}
		n := min(messages.Count, message.Seq(at.left))
		at.last, at.left = max(at.last, messages.First+n-1), at.left-int32(n)
		ls.add(int(at.track), messages.First, messages.First+n-1)
		messages.First, messages.Count = messages.First+n, messages.Count-n
	}
	if ls.places == nil {
		ls.places = map[group]groupPlace{}
	}
	ls.places[g] = at
}

// trackFor picks a track of the level for seq: one whose newest message is near it, or else an empty one, or else the first.
func (ls *levels) trackFor(level int, seq message.Seq) uint8 {
	first := level * tracksPerLevel
	chosen, gap := first, message.Seq(min(16*len(ls.places), nearby))
	for track := first + tracksPerLevel - 1; track >= first; track-- {
		if ls.occupied&(1<<track) == 0 {
			chosen = track
		}
	}
	for track := first; track < first+tracksPerLevel; track++ {
		if ls.occupied&(1<<track) != 0 && ls.newest[track]+gap >= seq {
			chosen = track
			break
		}
	}
	return uint8(chosen)
}

func (ls *levels) add(track int, first, last message.Seq) {
	if ls.tracks[track] == nil {
		ls.tracks[track] = new(message.Set)
	}
	if first == last {
		ls.tracks[track].Add(first)
	} else {
		ls.tracks[track].AddRange(first, last)
	}
	ls.newest[track], ls.occupied = last, ls.occupied|1<<track
}

// pop removes the next ready message, or returns zero. Both the oldest and the lowest track keep each group's order.
func (ls *levels) pop(ready *message.Set) message.Seq {
	for stale := 0; ls != nil && ls.occupied != 0; stale++ {
		var track int
		if ls.picks%oldestEvery == oldestEvery-1 {
			track = ls.oldestTrack()
		} else {
			track = ls.lowestTrack()
		}
		set := ls.tracks[track]
		seq := set.Min()
		if set.Remove(seq); stale >= staleOneByOne {
			set.Intersect(ready)
		}
		if set.Empty() {
			ls.tracks[track], ls.occupied = nil, ls.occupied&^(1<<track)
		}
		if ready.Has(seq) {
			ls.picks++
			return seq
		}
	}
	return 0
}

// lowestTrack returns the track whose turn it is on the lowest occupied level. Turns are longer on higher levels,
// where each change of track needs another block.
func (ls *levels) lowestTrack() int {
	const turnsPerQuantum, longestTurn = 256, 256
	lowest := bits.TrailingZeros64(ls.occupied)
	level := lowest / tracksPerLevel
	sameLevel := ls.turn/tracksPerLevel == level
	if ls.turnLeft--; sameLevel && ls.turnLeft > 0 && ls.occupied&(1<<ls.turn) != 0 {
		return ls.turn
	}
	next := ls.turn + 1 + bits.TrailingZeros64(ls.occupied>>(ls.turn+1))
	if !sameLevel || next/tracksPerLevel != level {
		next = lowest
	}
	ls.turn, ls.turnLeft = next, min(quanta[level]/turnsPerQuantum, longestTurn)
	return next
}

func (ls *levels) oldestTrack() (oldest int) {
	least := message.Seq(math.MaxUint64)
	for rest := ls.occupied; rest != 0; rest &= rest - 1 {
		track := bits.TrailingZeros64(rest)
		if seq := ls.tracks[track].Min(); seq < least {
			oldest, least = track, seq
		}
	}
	return oldest
}

// forget drops the places of at least half of the groups, starting with those on the lowest levels.
func (ls *levels) forget() {
	var counts [len(quanta)]int
	for _, at := range ls.places {
		counts[at.track/tracksPerLevel]++
	}
	lowest, kept := len(counts), 0
	for lowest > 0 && kept+counts[lowest-1] <= len(ls.places)/2 {
		lowest--
		kept += counts[lowest]
	}
	heavy := make(map[group]groupPlace, kept)
	for g, at := range ls.places {
		if int(at.track)/tracksPerLevel >= lowest {
			heavy[g] = at
		}
	}
	ls.places = heavy
}

// resortIfDrained starts the levels afresh once the backlog is a small part of what they have served.
// A group that never quite drains would otherwise stay on the highest level that it ever reached.
func (sc *scheduler) resortIfDrained(ln *line) {
	ls := ln.levels
	if ls == nil || ls.picks < sortStep {
		return
	}
	if left := sc.sub.ready.Len(); left <= maxResorted && ls.picks >= 4*left {
		for _, track := range ls.tracks {
			if track != nil {
				ln.fresh.AddSet(track)
			}
		}
		ln.levels = nil
	}
}
