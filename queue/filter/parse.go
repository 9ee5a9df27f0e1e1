package filter

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The limits of a policy. All but maxPatterns are SNS's.
const (
	maxSize           = 256 << 10
	maxKeys           = 5 // outcomes has a bit for every set of them
	maxComplexity     = 150
	maxStars          = 3
	maxWildcardPoints = 100
	maxPatterns       = 150 // in the lists of anything-but, each of which is one rule however long it is
)

const jsonSpace = " \t\r\n"

// Parse checks a policy and prepares it for matching. An empty policy, "" or "{}", gives nil, which matches everything.
// An error names the place in the policy that caused it.
func Parse(policy string, scope Scope) (*Policy, error) {
	switch {
	case scope > Body:
		return nil, fmt.Errorf("unknown scope %d", scope)
	case len(policy) > maxSize:
		return nil, fmt.Errorf("the policy has %d bytes; the limit is %d", len(policy), maxSize)
	case strings.Trim(policy, jsonSpace+byteOrderMark) == "":
		return nil, nil
	}
	var d document
	if err := d.appendJSON(policy); err != nil {
		return nil, fmt.Errorf("the policy is not valid JSON: %.200w", err)
	}
	root := d.root()
	if root.kind != object {
		return nil, errors.New("the policy must be a JSON object")
	}
	if root.data == "" {
		return nil, nil
	}
	p := parser{policy: &Policy{scope: scope}}
	alternatives, err := p.parseObject(root, "", nil)
	if err != nil {
		return nil, err
	}
	for outcome := range keySet(1) << len(p.policy.keys) {
		satisfied := outcome ^ p.policy.absent
		if slices.ContainsFunc(alternatives, func(a alternative) bool { return a.keys&^satisfied == 0 }) {
			p.policy.accept |= 1 << outcome
		}
	}
	return p.policy, nil
}

type parser struct {
	policy         *Policy
	wildcardPoints int
	patterns       int
}

// alternative is one way to satisfy a policy: a choice of one branch from each $or.
type alternative struct {
	keys       keySet
	complexity int
}

// place says where in a policy a value is, such as "price[0].numeric".
type place string

// member shortens long names and places, so that an error stays readable.
func (at place) member(name string) place {
	const longest = 200
	switch {
	case len(at) > longest:
		return at
	case at != "":
		at += "."
	}
	return at + place(fmt.Sprintf("%.64s", name))
}

func (at place) index(i int) place { return place(fmt.Sprintf("%s[%d]", at, i)) }

func (at place) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s", at, fmt.Sprintf(format, args...))
}

// parseObject parses an object of keys, which is nested in the objects that path names.
func (p *parser) parseObject(v value, at place, path []string) ([]alternative, error) {
	if v.data == "" {
		return nil, at.errorf("an object must have a key")
	}
	all := []alternative{{complexity: 1}}
	for name, member := range v.members {
		here := at.member(name)
		own, err := p.parseMember(name, member, here, path)
		if err != nil {
			return nil, err
		}
		var complexity int
		if all, complexity = combine(all, own); complexity > maxComplexity {
			return nil, here.errorf("the policy's complexity reaches %d; the limit is %d", complexity, maxComplexity)
		}
	}
	return all, nil
}

// combine returns the ways to satisfy both a and b, and the sum of their complexities.
func combine(a, b []alternative) (both []alternative, complexity int) {
	for _, x := range a {
		for _, y := range b {
			both = append(both, alternative{x.keys | y.keys, x.complexity * y.complexity})
			complexity += x.complexity * y.complexity
		}
	}
	return both, complexity
}

func (p *parser) parseMember(name string, v value, at place, path []string) ([]alternative, error) {
	switch {
	case name == "$or":
		return p.parseOr(v, at, path)
	case v.kind == array:
		return p.parseKey(v, at, append(path, name))
	case v.kind != object:
		return nil, at.errorf(`must be a list of rules, such as ["a"]`)
	case p.policy.scope == Attributes:
		return nil, at.errorf("must be a list of rules: only a policy on the message body can nest keys")
	}
	return p.parseObject(v, at, append(path, name))
}

func (p *parser) parseOr(v value, at place, path []string) ([]alternative, error) {
	var all []alternative
	if v.kind != array || count(v) < 2 {
		return nil, at.errorf("must be a list of two or more objects")
	}
	for i, branch := range v.elements {
		if branch.kind != object {
			return nil, at.index(i).errorf("must be an object")
		}
		for name := range branch.members {
			if slices.Contains(operators, name) {
				return nil, at.index(i).member(name).errorf("a key in $or cannot have the name of an operator")
			}
		}
		own, err := p.parseObject(branch, at.index(i), path)
		if err != nil {
			return nil, err
		}
		all = append(all, own...)
	}
	return all, nil
}

func (p *parser) parseKey(list value, at place, path []string) ([]alternative, error) {
	if len(p.policy.keys) == maxKeys {
		return nil, at.errorf("a policy can have at most %d keys", maxKeys)
	}
	n := count(list)
	switch {
	case n == 0:
		return nil, at.errorf("the list of rules is empty")
	case n*len(path) > maxComplexity:
		return nil, at.errorf("the policy's complexity reaches %d; the limit is %d", n*len(path), maxComplexity)
	}
	var k keyParser
	for i, rule := range list.elements {
		if err := k.parseRule(rule, at.index(i)); err != nil {
			return nil, err
		}
	}
	if p.wildcardPoints += k.wildcardPoints * k.wildcards; p.wildcardPoints > maxWildcardPoints {
		return nil, at.errorf("the policy's wildcards cost %d points; the limit is %d", p.wildcardPoints, maxWildcardPoints)
	}
	if p.patterns += k.listedPatterns; p.patterns > maxPatterns {
		return nil, at.errorf("anything-but can have at most %d patterns in a policy", maxPatterns)
	}
	k.rules.sortLiterals()
	self := keySet(1) << len(p.policy.keys)
	if k.absent {
		p.policy.absent |= self
	}
	p.policy.keys = append(p.policy.keys, key{strings.Clone(strings.Join(path, ".")), k.rules})
	return []alternative{{self, n * len(path)}}, nil
}

// count returns the length of an array.
func count(list value) (n int) {
	for range list.elements {
		n++
	}
	return n
}
