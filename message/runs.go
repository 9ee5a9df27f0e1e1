package message

// Runs is a set of sequence numbers in a form that a caller can hold and give back. Unlike a Set's bytes, any value is safe to use.
// Its numbers come in pairs: how many sequence numbers to pass over, and how many then follow in the set.
type Runs []Seq

// Runs converts the set. It returns false if that takes more than limit runs.
func (s *Set) Runs(limit int) (runs Runs, fits bool) {
	var next Seq
	for seq := range s.From(0) {
		if len(runs) == 0 || seq != next {
			if len(runs) == 2*limit {
				return nil, false
			}
			runs = append(runs, seq-next, 0)
		}
		runs[len(runs)-1]++
		next = seq + 1
	}
	return runs, true
}

// RemoveRuns takes the sequence numbers of runs out of the set.
func (s *Set) RemoveRuns(runs Runs) {
	lowest, highest := s.Min(), s.Max()
	for next := Seq(0); len(runs) >= 2 && next <= highest; runs = runs[2:] {
		first := next + runs[0]
		if next = first + runs[1]; max(first, lowest) < min(next, highest+1) {
			s.RemoveRange(max(first, lowest), min(next-1, highest))
		}
	}
}
