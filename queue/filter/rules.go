package filter

import (
	"net/netip"
	"slices"
	"strings"
	"unicode/utf8"
)

// rules is a list of rules, of which a value must match one. Literals are sorted, since a list can have thousands.
type rules struct {
	kinds    uint8 // bit k is set if every value of kind k matches
	texts    []string
	numbers  []float64
	ranges   []numberRange
	patterns []pattern
	except   []rules // a value matches if it fails one of these
}

// numberRange includes both of its ends.
type numberRange struct{ low, high float64 }

// pattern is a rule for texts that is not a literal.
type pattern struct {
	match func(string) bool
	bytes int
}

func (r *rules) match(v value) bool {
	switch {
	case r.kinds&(1<<v.kind) != 0:
		return true
	case v.kind == text && r.matchText(v.data):
		return true
	case v.kind == number && r.matchNumber(v.number):
		return true
	}
	for i := range r.except {
		if !r.except[i].match(v) {
			return true
		}
	}
	return false
}

func (r *rules) matchText(s string) bool {
	_, found := slices.BinarySearch(r.texts, s)
	return found || slices.ContainsFunc(r.patterns, func(p pattern) bool { return p.match(s) })
}

func (r *rules) matchNumber(n float64) bool {
	_, found := slices.BinarySearch(r.numbers, n)
	return found || slices.ContainsFunc(r.ranges, func(r numberRange) bool { return r.low <= n && n <= r.high })
}

// addLiteral adds a scalar. The caller sorts the literals after the last one.
func (r *rules) addLiteral(v value) {
	switch v.kind {
	case text:
		r.texts = append(r.texts, strings.Clone(v.data))
	case number:
		r.numbers = append(r.numbers, v.number)
	default:
		r.kinds |= 1 << v.kind
	}
}

func (r *rules) sortLiterals() {
	slices.Sort(r.texts)
	slices.Sort(r.numbers)
}

func (r *rules) bytes() int {
	const perRules, perText, perNumber, perRange, perPattern = 128, 16, 8, 16, 96
	n := perRules + perText*cap(r.texts) + perNumber*cap(r.numbers) + perRange*cap(r.ranges)
	for _, s := range r.texts {
		n += len(s)
	}
	for _, p := range r.patterns {
		n += perPattern + p.bytes
	}
	for i := range r.except {
		n += r.except[i].bytes()
	}
	return n
}

func textPattern(match func(s, operand string) bool, operand string) pattern {
	operand = strings.Clone(operand)
	return pattern{func(s string) bool { return match(s, operand) }, len(operand)}
}

// hasPrefixFold counts runes, because the two cases of a letter can differ in length.
func hasPrefixFold(s, prefix string) bool {
	end := 0
	for range prefix {
		if end == len(s) {
			return false
		}
		_, size := utf8.DecodeRuneInString(s[end:])
		end += size
	}
	return strings.EqualFold(s[:end], prefix)
}

func hasSuffixFold(s, suffix string) bool {
	start := len(s)
	for range suffix {
		if start == 0 {
			return false
		}
		_, size := utf8.DecodeLastRuneInString(s[:start])
		start -= size
	}
	return strings.EqualFold(s[start:], suffix)
}

// wildcard is the texts around the stars of a pattern.
type wildcard []string

// match takes the first occurrence of each middle part. That leaves the most text for the rest, so it never backtracks.
func (w wildcard) match(s string) bool {
	s, ok := strings.CutPrefix(s, w[0])
	if !ok || len(w) == 1 {
		return ok && s == ""
	}
	for _, part := range w[1 : len(w)-1] {
		if _, s, ok = strings.Cut(s, part); !ok {
			return false
		}
	}
	return strings.HasSuffix(s, w[len(w)-1])
}

func cidrPattern(network netip.Prefix) pattern {
	return pattern{match: func(s string) bool {
		if !looksLikeAddress(s) {
			return false
		}
		address, err := netip.ParseAddr(s)
		return err == nil && network.Contains(address)
	}}
}

// looksLikeAddress keeps ordinary texts from ParseAddr, which allocates an error for each.
func looksLikeAddress(s string) bool {
	const longest = len("ffff:ffff:ffff:ffff:ffff:ffff:255.255.255.255")
	return len(s) <= longest && strings.Trim(s, "0123456789abcdefABCDEF.:") == "" &&
		(strings.Count(s, ".") == 3 || strings.Count(s, ":") >= 2)
}
