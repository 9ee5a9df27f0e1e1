package message

import (
	"iter"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

// Set is a compressed set of sequence numbers: a few bytes for a run, and about
// a bit for each number at worst. The zero value is empty. Ranges are inclusive.
// A Set that nobody changes may be read by many goroutines.
type Set struct {
	bits *roaring64.Bitmap // nil while empty, since a server has many empty sets for each queue
}

var noBits = roaring64.New()

func (s *Set) read() *roaring64.Bitmap {
	if s.bits == nil {
		return noBits
	}
	return s.bits
}

func (s *Set) write() *roaring64.Bitmap {
	if s.bits == nil {
		s.bits = roaring64.New()
	}
	return s.bits
}

// Add puts seq in the set.
func (s *Set) Add(seq Seq) { s.write().Add(uint64(seq)) }

// AddRange puts first through last in the set.
func (s *Set) AddRange(first, last Seq) { s.write().AddRange(uint64(first), uint64(last)+1) }

// AddSet puts every number of other in the set.
func (s *Set) AddSet(other *Set) {
	const few = 32
	switch n := other.Len(); {
	case n == 0:
	case n <= few || n <= s.Bytes()/8:
		s.write().Or(other.bits)
	default: // in place, Roaring adds a run one number at a time, which takes longer than copying the set
		s.bits = roaring64.Or(s.read(), other.bits)
	}
}

// Union returns a new set of the numbers in any of the sets. It copies each set only a few times, however many there are.
func Union(sets ...*Set) *Set {
	switch len(sets) {
	case 0:
		return new(Set)
	case 1:
		return sets[0].Clone()
	case 2:
		if sets[1].Empty() {
			return sets[0].Clone()
		}
		return &Set{bits: roaring64.Or(sets[0].read(), sets[1].read())}
	}
	return Union(Union(sets[:len(sets)/2]...), Union(sets[len(sets)/2:]...))
}

// Remove takes seq out and reports whether it was there.
func (s *Set) Remove(seq Seq) bool { return s.bits != nil && s.bits.CheckedRemove(uint64(seq)) }

// RemoveRange takes first through last out.
func (s *Set) RemoveRange(first, last Seq) { s.write().RemoveRange(uint64(first), uint64(last)+1) }

// RemoveSet takes every number of other out.
func (s *Set) RemoveSet(other *Set) { s.write().AndNot(other.read()) }

// Intersect keeps only the numbers that other has too.
func (s *Set) Intersect(other *Set) { s.write().And(other.read()) }

// Intersects reports whether the two sets have a number in common.
func (s *Set) Intersects(other *Set) bool { return s.read().Intersects(other.read()) }

// Bytes estimates the memory that the set's numbers take.
func (s *Set) Bytes() int64 { return int64(s.read().GetSizeInBytes()) }

// Clip keeps only first through last.
func (s *Set) Clip(first, last Seq) {
	if low := s.Min(); low < first {
		s.RemoveRange(low, min(first-1, s.Max()))
	}
	if high := s.Max(); high > last {
		s.RemoveRange(last+1, high)
	}
}

// Between returns a new set of the numbers from first through last. It is quick for a short range of a large set.
func (s *Set) Between(first, last Seq) *Set {
	const short = 1 << 16
	between := new(Set)
	if last-first < short {
		between.AddRange(first, last)
		between.Intersect(s)
	} else {
		between = s.Clone()
		between.Clip(first, last)
	}
	return between
}

// Has reports whether seq is in the set.
func (s *Set) Has(seq Seq) bool { return s.read().Contains(uint64(seq)) }

// Empty reports whether the set has no numbers.
func (s *Set) Empty() bool { return s.read().IsEmpty() }

// Len is how many numbers the set has.
func (s *Set) Len() int64 { return int64(s.read().GetCardinality()) }

// Count is how many of first through last the set has.
func (s *Set) Count(first, last Seq) int64 {
	if first > last {
		return 0
	}
	n := s.read().Rank(uint64(last))
	if first > 0 {
		n -= s.read().Rank(uint64(first) - 1)
	}
	return int64(n)
}

// Min is the lowest number, or zero if the set is empty.
func (s *Set) Min() Seq {
	if s.Empty() {
		return 0
	}
	return Seq(s.read().Minimum())
}

// Max is the highest number, or zero if the set is empty.
func (s *Set) Max() Seq {
	if s.Empty() {
		return 0
	}
	return Seq(s.read().Maximum())
}

// Top lists at most limit of the highest numbers, in falling order. A negative limit is none.
func (s *Set) Top(limit int) (seqs []Seq) {
	for it := s.read().ReverseIterator(); it.HasNext() && len(seqs) != limit; {
		seqs = append(seqs, Seq(it.Next()))
	}
	return seqs
}

// Next is the lowest number at or above from, or zero if there is none.
func (s *Set) Next(from Seq) Seq {
	for seq := range s.From(from) {
		return seq
	}
	return 0
}

// Previous is the highest number at or below from, or zero if there is none.
func (s *Set) Previous(from Seq) Seq {
	seq, _ := s.read().Select(s.read().Rank(uint64(from)) - 1) // with none, the rank wraps and Select gives zero
	return Seq(seq)
}

// From yields the numbers at or above from, rising. The set must not change meanwhile.
func (s *Set) From(from Seq) iter.Seq[Seq] {
	return func(yield func(Seq) bool) {
		it := s.read().Iterator()
		it.AdvanceIfNeeded(uint64(from))
		for it.HasNext() {
			if !yield(Seq(it.Next())) {
				return
			}
		}
	}
}

// Slice lists at most limit of the numbers from first through last. A negative limit is none.
func (s *Set) Slice(first, last Seq, limit int) []Seq {
	var seqs []Seq
	for seq := range s.From(first) {
		if seq > last || len(seqs) == limit {
			break
		}
		seqs = append(seqs, seq)
	}
	return seqs
}

// Clone returns an independent copy.
func (s *Set) Clone() *Set {
	if s.Empty() {
		return new(Set)
	}
	return &Set{bits: s.bits.Clone()}
}

// MarshalBinary compacts the set and returns it in Roaring's portable 64-bit format.
func (s *Set) MarshalBinary() ([]byte, error) {
	if s.Empty() {
		s.bits = nil
	} else {
		s.bits.RunOptimize()
	}
	return s.read().MarshalBinary()
}

// UnmarshalBinary reads what MarshalBinary wrote.
func (s *Set) UnmarshalBinary(data []byte) error {
	err := s.write().UnmarshalBinary(data)
	if s.Empty() {
		s.bits = nil
	}
	return err
}
