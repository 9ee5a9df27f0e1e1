package message

// A Sieve asks which of some messages match a pattern. One step answers for those at one end, as far as it gets.
type Sieve struct {
	Pattern
	Wanted   *Set  // not empty
	Backward bool  // start from the newest
	Bytes    int64 // about how much a step may decompress; it always covers one message
}

// Sifted is the answer of one step.
type Sifted struct {
	Through Seq   // the step covered the wanted messages as far as this number; zero: none
	Hits    []Seq // in the sieve's order
}

// Start is the first wanted message.
func (s Sieve) Start() Seq {
	if s.Backward {
		return s.Wanted.Max()
	}
	return s.Wanted.Min()
}

// After is the next wanted message beyond the run from first through last, or zero if there is none.
func (s Sieve) After(first, last Seq) Seq {
	if s.Backward {
		return s.Wanted.Previous(first - 1)
	}
	return s.Wanted.Next(last + 1)
}
