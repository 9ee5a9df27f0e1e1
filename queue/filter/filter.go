// Package filter is the language of Amazon SNS's filter policies, which choose the messages that a subscription gets.
//
// Invariant: a match reads each value of the message at most once, and never backtracks. A policy has at most five
// keys, so one pass can carry every combination of them that the message satisfies, in a single word.
package filter

import (
	"math/bits"
	"strings"
)

// Scope is the part of a message that a policy looks at.
type Scope uint8

// The scopes, which SNS calls MessageAttributes and MessageBody.
const (
	Attributes Scope = iota
	Body
)

// Policy is a parsed filter policy. It is immutable and safe for concurrent use. A nil Policy matches every message.
type Policy struct {
	scope  Scope
	keys   []key
	absent keySet   // the keys that have the rule {"exists": false}
	accept outcomes // the outcomes that satisfy the policy
}

// key is a leaf of a policy: a path, and the rules of which a value at that path must match one.
type key struct {
	path  string // the names of nested objects, joined by dots
	rules rules
}

// keySet has bit i set for Policy.keys[i].
type keySet uint8

// outcomes is a set of keySets, with bit s set for the keySet s. Choosing one element from each array of a message
// gives one outcome: the keys that a value matched. A key in Policy.absent holds until a value contradicts it, so its
// bit has the opposite meaning.
type outcomes uint32

// noKeys is the outcome of a value that says nothing about any key.
const noKeys outcomes = 1

// and returns the outcomes of two members of one object.
func (a outcomes) and(b outcomes) outcomes {
	var both outcomes
	for ; a != 0; a &= a - 1 {
		for rest := b; rest != 0; rest &= rest - 1 {
			both |= 1 << (bits.TrailingZeros32(uint32(a)) | bits.TrailingZeros32(uint32(rest)))
		}
	}
	return both
}

// Matches reports whether the policy lets the input's message through.
func (p *Policy) Matches(in *Input) bool {
	if p == nil {
		return true
	}
	root, ok := in.root(p.scope)
	return ok && p.matchObject(root, 1<<len(p.keys)-1, 0)&p.accept != 0
}

// Bytes estimates the memory that the policy occupies.
func (p *Policy) Bytes() int64 {
	if p == nil {
		return 0
	}
	const perPolicy, perKey = 48, 16
	n := perPolicy
	for i := range p.keys {
		n += perKey + len(p.keys[i].path) + p.keys[i].rules.bytes()
	}
	return int64(n)
}

// matchObject returns the outcomes of an object for the given keys, whose paths lead to it in their first offset bytes.
func (p *Policy) matchObject(v value, keys keySet, offset int) outcomes {
	result := noKeys
	for name, member := range v.members {
		if ending, continuing := p.follow(keys, offset, name); ending|continuing != 0 {
			result = result.and(p.matchValue(member, ending, continuing, offset+len(name)+1))
		}
	}
	return result
}

// follow returns the keys whose paths end with name at offset, and those whose paths continue after it.
func (p *Policy) follow(keys keySet, offset int, name string) (ending, continuing keySet) {
	for ; keys != 0; keys &= keys - 1 {
		i := bits.TrailingZeros8(uint8(keys))
		switch rest, ok := strings.CutPrefix(p.keys[i].path[offset:], name); {
		case ok && rest == "":
			ending |= 1 << i
		case ok && rest[0] == '.':
			continuing |= 1 << i
		}
	}
	return ending, continuing
}

func (p *Policy) matchValue(v value, ending, continuing keySet, offset int) outcomes {
	switch v.kind {
	case object:
		return p.matchObject(v, continuing, offset)
	case array:
		var result outcomes
		for _, element := range v.elements {
			result |= p.matchValue(element, ending, continuing, offset)
		}
		return max(result, noKeys) // an empty array says nothing
	}
	var outcome keySet
	for ; ending != 0; ending &= ending - 1 {
		i := bits.TrailingZeros8(uint8(ending))
		counts := p.keys[i].rules.match(v)
		if p.absent&(1<<i) != 0 {
			counts = !counts && v.kind != null
		}
		if counts {
			outcome |= 1 << i
		}
	}
	return 1 << outcome
}
