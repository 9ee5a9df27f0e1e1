package filter

import (
	"math"
	"net/netip"
	"strings"
)

const ignoreCase = "equals-ignore-case"

var operators = []string{"anything-but", "cidr", ignoreCase, "exactly", "exists", "numeric", "prefix", "suffix", "wildcard"}

// keyParser gathers the rules of one key, and what they count against the policy's limits.
type keyParser struct {
	rules          rules
	absent         bool
	wildcards      int
	wildcardPoints int
	listedPatterns int
}

func (k *keyParser) parseRule(v value, at place) error {
	switch {
	case v.kind == array:
		return at.errorf("a rule must be a string, a number, true, false, null or an object")
	case math.IsInf(v.number, 0):
		return at.errorf("the number is out of range")
	case v.kind != object:
		k.rules.addLiteral(v)
		return nil
	}
	operator, operand, ok := onlyMember(v)
	if !ok {
		return at.errorf("a rule must have exactly one operator")
	}
	at = at.member(operator)
	switch operator {
	case "anything-but":
		return k.parseAnythingBut(operand, at)
	case "exists":
		return k.parseExists(operand, at)
	case "numeric":
		return k.parseNumeric(operand, at)
	case "exactly":
		if operand.kind != text {
			return at.errorf("must be a string")
		}
		k.rules.addLiteral(operand)
		return nil
	case "cidr":
		return k.parseCIDR(operand, at)
	case "prefix", "suffix", "wildcard", ignoreCase:
		p, err := k.parsePattern(operator, operand, at)
		k.rules.patterns = append(k.rules.patterns, p)
		return err
	}
	return at.errorf("unknown operator; the operators are %s", strings.Join(operators, ", "))
}

func onlyMember(v value) (name string, member value, ok bool) {
	n := 0
	if v.kind == object {
		for name, member = range v.members {
			n++
		}
	}
	return name, member, n == 1
}

func (k *keyParser) parseExists(v value, at place) error {
	switch v.kind {
	case boolTrue:
		k.rules.kinds |= 1<<boolFalse | 1<<boolTrue | 1<<number | 1<<text
	case boolFalse:
		k.absent = true
	default:
		return at.errorf("must be true or false")
	}
	return nil
}

func (k *keyParser) parseCIDR(v value, at place) error {
	network, err := netip.ParsePrefix(v.data)
	if v.kind != text || err != nil || network.IsSingleIP() {
		return at.errorf(`must be a network such as "10.0.0.0/24", below /32 for IPv4 and /128 for IPv6`)
	}
	k.rules.patterns = append(k.rules.patterns, cidrPattern(network))
	return nil
}

func (k *keyParser) parseNumeric(v value, at place) error {
	if v.kind != array || count(v) != 2 && count(v) != 4 {
		return at.errorf(`must be a comparison such as [">", 0], or a range such as [">", 0, "<=", 9]`)
	}
	var terms []value
	for _, term := range v.elements {
		terms = append(terms, term)
	}
	r := numberRange{math.Inf(-1), math.Inf(1)}
	for i := 0; i < len(terms); i += 2 {
		comparison, n := terms[i], terms[i+1]
		if n.kind != number || math.IsInf(n.number, 0) {
			return at.index(i + 1).errorf("must be a number")
		}
		if comparison.kind != text || !r.narrow(comparison.data, n.number) {
			return at.index(i).errorf("must be one of = < <= > >=")
		}
	}
	if len(terms) == 4 && (terms[0].data[0] != '>' || terms[2].data[0] != '<' || terms[1].number >= terms[3].number) {
		return at.errorf("a range must be a lower bound, then a greater upper bound")
	}
	k.rules.ranges = append(k.rules.ranges, r)
	return nil
}

// narrow applies a comparison with n to the range, and reports whether the comparison is known.
func (r *numberRange) narrow(comparison string, n float64) bool {
	switch comparison {
	case "=":
		r.low, r.high = n, n
	case ">=":
		r.low = n
	case ">":
		r.low = math.Nextafter(n, math.Inf(1))
	case "<=":
		r.high = n
	case "<":
		r.high = math.Nextafter(n, math.Inf(-1))
	default:
		return false
	}
	return true
}

// parsePattern parses the operand of prefix, suffix, wildcard or equals-ignore-case.
func (k *keyParser) parsePattern(operator string, v value, at place) (pattern, error) {
	exact, folded := strings.HasPrefix, hasPrefixFold
	switch {
	case operator == "suffix":
		exact, folded = strings.HasSuffix, hasSuffixFold
	case operator == "prefix":
	case v.kind != text:
		return pattern{}, at.errorf("must be a string")
	case operator == "wildcard":
		return k.parseWildcard(v.data, at)
	default:
		return textPattern(strings.EqualFold, v.data), nil
	}
	if v.kind == text {
		return textPattern(exact, v.data), nil
	}
	if name, operand, ok := onlyMember(v); ok && name == ignoreCase && operand.kind == text {
		return textPattern(folded, operand.data), nil
	}
	return pattern{}, at.errorf(`must be a string, or {%q: a string}`, ignoreCase)
}

func (k *keyParser) parseWildcard(s string, at place) (pattern, error) {
	var w wildcard
	var part []byte
	for i := 0; i < len(s); i++ {
		switch {
		case s[i] == '\\':
			if i++; i == len(s) || s[i] != '*' && s[i] != '\\' {
				return pattern{}, at.errorf("a backslash must be followed by a star or a backslash")
			}
			part = append(part, s[i])
		case s[i] != '*':
			part = append(part, s[i])
		case len(w) > 0 && len(part) == 0:
			return pattern{}, at.errorf("a star cannot follow a star")
		case len(w) == maxStars:
			return pattern{}, at.errorf("a pattern can have at most %d stars", maxStars)
		default:
			w, part = append(w, string(part)), part[:0]
		}
	}
	points := len(w)
	if points > 1 {
		points *= 3
	}
	k.wildcards++
	k.wildcardPoints += points
	return pattern{append(w, string(part)).match, len(s)}, nil
}

func (k *keyParser) parseAnythingBut(v value, at place) error {
	var except rules
	add := func(v value, at place) error {
		if v.kind != text && v.kind != number || math.IsInf(v.number, 0) {
			return at.errorf("must be a string or a number")
		}
		except.addLiteral(v)
		return nil
	}
	points, wildcards := k.wildcardPoints, k.wildcards
	if v.kind == object {
		operator, operand, ok := onlyMember(v)
		if !ok || operator != "prefix" && operator != "suffix" && operator != "wildcard" && operator != ignoreCase {
			return at.errorf("must have exactly one of prefix, suffix, wildcard and %s", ignoreCase)
		}
		v, at = operand, at.member(operator)
		add = func(v value, at place) error {
			p, err := k.parsePattern(operator, v, at)
			except.patterns = append(except.patterns, p)
			return err
		}
	}
	if err := oneOrEach(v, at, add); err != nil {
		return err
	}
	k.wildcardPoints = points + k.wildcards - wildcards // here a wildcard costs one point, whatever its stars
	k.listedPatterns += len(except.patterns)
	except.sortLiterals()
	k.rules.except = append(k.rules.except, except)
	return nil
}

// oneOrEach calls f for a value, or for each element if the value is a list.
func oneOrEach(v value, at place, f func(value, place) error) error {
	if v.kind != array {
		return f(v, at)
	}
	if v.data == "" {
		return at.errorf("the list is empty")
	}
	for i, element := range v.elements {
		if err := f(element, at.index(i)); err != nil {
			return err
		}
	}
	return nil
}
