package filter

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/message"
)

// The naive matcher lists every way to choose one element from each array, and tries the policy on each.

type (
	jsonObject = map[string]any
	flatBody   = map[string]any // scalars by their dotted paths
)

func flatten(v any, path string) []flatBody {
	switch v := v.(type) {
	case jsonObject:
		all := []flatBody{{}}
		for name, member := range v {
			var next []flatBody
			for _, choice := range flatten(member, path+"."+name) {
				for _, others := range all {
					both := maps.Clone(others)
					maps.Copy(both, choice)
					next = append(next, both)
				}
			}
			all = next
		}
		return all
	case []any:
		var all []flatBody
		for _, element := range v {
			all = append(all, flatten(element, path)...)
		}
		if all == nil {
			return []flatBody{{}}
		}
		return all
	}
	return []flatBody{{path: v}}
}

func naivePolicy(policy jsonObject, path string, body flatBody) bool {
	for name, member := range policy {
		v, present := body[path+"."+name]
		var ok bool
		switch list, isList := member.([]any); {
		case !isList:
			ok = naivePolicy(member.(jsonObject), path+"."+name, body)
		case name == "$or":
			ok = slices.ContainsFunc(list, func(branch any) bool { return naivePolicy(branch.(jsonObject), path, body) })
		default:
			ok = slices.ContainsFunc(list, func(rule any) bool { return naiveRule(rule, v, present) })
		}
		if !ok {
			return false
		}
	}
	return true
}

func naiveRule(rule, v any, present bool) bool {
	operator, isOperator := rule.(jsonObject)
	if !isOperator {
		return present && rule == v
	}
	name := slices.Collect(maps.Keys(operator))[0]
	operand := operator[name]
	switch name {
	case "exists":
		return operand == (v != nil)
	case "anything-but":
		list, isList := operand.([]any)
		if !isList {
			list = []any{operand}
		}
		return present && !slices.ContainsFunc(list, func(rule any) bool { return naiveRule(rule, v, true) })
	case "numeric":
		n, ok := v.(float64)
		for pair := range slices.Chunk(operand.([]any), 2) {
			bound := pair[1].(float64)
			ok = ok && map[any]bool{"=": n == bound, "<": n < bound, "<=": n <= bound, ">": n > bound, ">=": n >= bound}[pair[0]]
		}
		return ok
	}
	s, isText := v.(string)
	return isText && naiveText(name, operand, s)
}

func naiveText(operator string, operand any, s string) bool {
	if folded, ok := operand.(jsonObject); ok {
		return naiveText(operator, strings.ToLower(folded["equals-ignore-case"].(string)), strings.ToLower(s))
	}
	if operator == "cidr" {
		_, network, _ := net.ParseCIDR(operand.(string))
		return network.Contains(net.ParseIP(s))
	}
	quoted := regexp.QuoteMeta(operand.(string))
	return regexp.MustCompile(map[string]string{
		"prefix": "^" + quoted, "suffix": quoted + "$", "exactly": "^" + quoted + "$", "equals-ignore-case": "(?i)^" + quoted + "$",
		"wildcard": "^" + strings.ReplaceAll(quoted, `\*`, ".*") + "$",
	}[operator]).MatchString(s)
}

// generator draws from few names and values, so that matches are common.
type generator struct{ *rand.Rand }

func (g generator) pick(choices ...any) any { return choices[g.IntN(len(choices))] }

func (g generator) text() any {
	return g.pick("", "a", "A", "ab", "aba", "bÉ", "bé", "10.0.0.1", "10.0.1.1")
}

func (g generator) number() any { return g.pick(-1.0, 0.0, 0.5, 2.0) }

func (g generator) scalar() any {
	return g.pick(g.text(), g.text(), g.number(), g.pick(nil, true, false))
}

func (g generator) list(least, most int, element func() any) []any {
	all := make([]any, least+g.IntN(most-least+1))
	for i := range all {
		all[i] = element()
	}
	return all
}

func (g generator) rule() any {
	pattern := g.pick(
		jsonObject{g.pick("prefix", "suffix").(string): g.pick(g.text(), jsonObject{"equals-ignore-case": g.text()})},
		jsonObject{"equals-ignore-case": g.text()},
		jsonObject{"wildcard": g.pick("*", "a*", "*a", "a*a", "*b*", "a*b*a", "*.*.1")},
	)
	return g.pick(
		g.scalar(), pattern, jsonObject{"exists": g.pick(true, false)},
		g.pick(jsonObject{"exactly": g.text()}, jsonObject{"cidr": "10.0.0.0/24"}),
		jsonObject{"anything-but": g.pick(g.text(), g.number(), g.list(1, 3, g.text), pattern)},
		jsonObject{"numeric": g.pick(
			[]any{g.pick("=", "<", "<=", ">", ">="), g.number()}, []any{g.pick(">", ">="), 0.0, g.pick("<", "<="), 2.0},
		)},
	)
}

func (g generator) policy(depth int, nests bool) jsonObject {
	policy := jsonObject{}
	for range 1 + g.IntN(2) {
		switch name, choice := g.pick("a", "a", "b", "b", "c", "a.b").(string), g.IntN(5); {
		case depth > 0 && choice == 0:
			policy["$or"] = g.list(2, 2, func() any { return g.policy(depth-1, nests) })
		case depth > 0 && choice <= 2 && nests:
			policy[name] = g.policy(depth-1, nests)
		default:
			policy[name] = g.list(1, 3, g.rule)
		}
	}
	return policy
}

// object never uses the name "c" alone, so no two of its values have one path.
func (g generator) object(depth int) jsonObject {
	o := jsonObject{}
	for range g.IntN(5) {
		o[g.pick("a", "b", "a.c").(string)] = g.value(depth - 1)
	}
	return o
}

func (g generator) value(depth int) any {
	switch choice := g.IntN(3); {
	case depth > 0 && choice == 0:
		return g.object(depth)
	case depth > 0 && choice == 1:
		return g.list(0, 3, func() any { return g.value(depth - 1) })
	}
	return g.scalar()
}

func encode(t *testing.T, v any) string {
	text, err := json.Marshal(v)
	require.NoError(t, err)
	return string(text)
}

// message returns a message, and the object that a policy of the scope should see in it.
func (g generator) message(t *testing.T, scope Scope) (message.Message, jsonObject) {
	if scope == Body {
		o := g.object(4)
		return withBody(encode(t, o)), o
	}
	o := jsonObject{"a": g.pick(g.text(), g.number()), "a.b": g.list(0, 3, g.scalar), "b": g.text()}
	m := message.Message{Attributes: []message.Attribute{
		{Name: "a", Type: "Number", Value: encode(t, o["a"])},
		{Name: "a.b", Type: "String.Array", Value: encode(t, o["a.b"])},
		{Name: "b", Value: o["b"].(string)},
		{Name: "c", Type: "Binary", Value: "a"},
	}}
	if s, ok := o["a"].(string); ok {
		m.Attributes[0] = message.Attribute{Name: "a", Type: "String", Value: s}
	}
	return m, o
}

func TestAgreesWithANaiveMatcher(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(1, 2))}
	var in Input
	seen := map[bool]int{}
	for i := range 1000 {
		scope := Scope(i % 2)
		policy := g.policy(2, scope == Body)
		text := encode(t, policy)
		p, err := Parse(text, scope)
		if err != nil {
			require.Regexp(t, "the limit is|at most 5 keys", err.Error(), text)
			continue
		}
		for range 8 {
			m, visible := g.message(t, scope)
			want := slices.ContainsFunc(flatten(visible, ""), func(body flatBody) bool { return naivePolicy(policy, "", body) })
			in.Reset(&m)
			require.Equal(t, want, p.Matches(&in), "%s against %s%v", text, m.Body, m.Attributes)
			seen[want]++
		}
	}
	require.Greater(t, min(seen[true], seen[false]), 1000, seen)
}
