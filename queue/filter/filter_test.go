package filter

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/message"
)

func mustParse(t testing.TB, policy string, scope Scope) *Policy {
	t.Helper()
	p, err := Parse(policy, scope)
	require.NoError(t, err, "%.200s", policy)
	return p
}

func matches(p *Policy, m message.Message) bool {
	var in Input
	in.Reset(&m)
	return p.Matches(&in)
}

func withBody(body string) message.Message { return message.Message{Body: []byte(body)} }

// ruleCases gives, for each list of rules, JSON values that it matches and values that it does not.
var ruleCases = []struct{ rules, yes, no string }{
	{`"red","blue"`, `"red" "blue" "r\u0065d" ["x","red"] [["x"],[["red"]]]`, `"Red" "" null [] {"red":1} ["x"]`},
	{`100`, `100 1.0e2 100.0`, `"100" 101 true 1e999`},
	{`0`, `0 -0 0.0`, `false null ""`},
	{`"100"`, `"100"`, `100`},
	{`true`, `true`, `"true" false 1`},
	{`null`, `null [1,null]`, `"null" 0 [] {}`},
	{`{"exactly":"a*"}`, `"a*"`, `"ab"`},
	{`{"prefix":"bas"}`, `"bas" "baseball"`, `"Bas" "ba" 1`},
	{`{"prefix":""}`, `"" "a"`, `1 null`},
	{`{"suffix":"ball"}`, `"ball" "baseball"`, `"balls" "BALL"`},
	{`{"prefix":{"equals-ignore-case":"ék"}}`, `"ÉKa" "é\u212aa"`, `"é" "ek" ""`},
	{`{"suffix":{"equals-ignore-case":".pngk"}}`, `"a.PNGK" ".png\u212a"`, `"pngk" "a.pngk2"`},
	{`{"equals-ignore-case":"Tennis"}`, `"tennis" "TENNIS"`, `"tennis2" 1`},
	{`{"wildcard":"*"}`, `"" "a"`, `1 null`},
	{`{"wildcard":"a*b*a"}`, `"aba" "abba" "a-b-a-a"`, `"ab" "aa" "abab"`},
	{`{"wildcard":"ab*ba"}`, `"abba"`, `"aba"`},
	{`{"wildcard":"a\\*\\\\*"}`, `"a*\\" "a*\\b"`, `"ab\\" "a*"`},
	{`{"wildcard":"a"}`, `"a"`, `"ab" ""`},
	{`{"anything-but":"a"}`, `"b" 1 true null ["a","b"]`, `"a" ["a"] [] {} {"b":1}`},
	{`{"anything-but":[500,100,"z","a"]}`, `200 "100"`, `100 5e2 "a" "z" [100,500]`},
	{`{"anything-but":"a"},{"anything-but":"b"}`, `"a" "b"`, `[]`},
	{`{"anything-but":{"prefix":["a","b"]}}`, `"c" 1`, `"ax" "bx"`},
	{`{"anything-but":{"suffix":"x"}}`, `"xa"`, `"ax"`},
	{`{"anything-but":{"wildcard":"*/lib/*"}}`, `"/bin/"`, `"/usr/lib/a"`},
	{`{"anything-but":{"equals-ignore-case":["a","b"]}}`, `"c"`, `"A" "b"`},
	{`{"numeric":["=",301.5]}`, `301.5 3.015e2`, `301 "301.5"`},
	{`{"numeric":[">",0,"<=",9]}`, `0.00001 9 [-1,5]`, `0 9.00001 "5" [-1,10] true`},
	{`{"numeric":[">=",0,"<",9]}`, `0 8.99999`, `9 -0.00001`},
	{`{"numeric":[">",1e9]}`, `2e9 1e999`, `1e9`},
	{`{"numeric":["<",0]}`, `-1`, `0 -0`},
	{`{"exists":true}`, `"" 0 false [0]`, `null [] {} {"a":1} [null]`},
	{`{"exists":false}`, `null [] {} {"a":1}`, `"" 0 false [0]`},
	{`{"exists":false},"a"`, `"a" null ["b","a"]`, `"b"`},
	{`{"cidr":"10.0.0.7/24"}`, `"10.0.0.0" "10.0.0.255"`, `"10.0.1.0" "10.0.0" "ten" "::1" 10`},
	{`{"cidr":"2001:db8::/32"}`, `"2001:DB8::1"`, `"2001:db9::1" "10.0.0.1"`},
}

func TestRules(t *testing.T) {
	for _, c := range ruleCases {
		p := mustParse(t, `{"k":[`+c.rules+`]}`, Body)
		for want, values := range map[bool]string{true: c.yes, false: c.no} {
			for v := range strings.FieldsSeq(values) {
				assert.Equal(t, want, matches(p, withBody(`{"k":`+v+`}`)), "%s against %s", c.rules, v)
			}
		}
		assert.Equal(t, strings.Contains(c.rules, `"exists":false`), matches(p, withBody(`{}`)), "%s without the key", c.rules)
	}
}

var bodyCases = []struct{ policy, yes, no string }{
	{`{"a":[1],"b":[2]}`, `{"b":2,"c":3,"a":1}`, `{"a":1} {"a":1,"b":1} {"c":{"a":1,"b":2}}`},
	{`{"a":{"b":[1]}}`, `{"a":{"b":1}} {"a.b":1} {"a":[[{"b":[1]}]]}`, `{"b":1} {"a":1} {"ab":1} {"a":{"b":{"c":1}}}`},
	{`{"a.b":[1],"a":{"c":[2]}}`, `{"a":{"b":1,"c":2}} {"a.c":2,"a":{"b":1}}`, `{"a":[{"b":1},{"c":2}]}`},
	{`{"a":{"x":[1],"y":[2]}}`, `{"a":[{"x":1},{"x":1,"y":2}]}`, `{"a":[{"x":1,"y":1},{"x":2,"y":2}]}`},
	{`{"a":{"x":[1],"y":[{"exists":false}]}}`, `{"a":[{"x":2,"y":2},{"x":1}]}`, `{"a":[{"x":1,"y":2},{"x":2}]}`},
	{`{"a":[1],"$or":[{"b":[2]},{"c":[3]}]}`, `{"a":1,"b":2} {"a":1,"c":3}`, `{"a":1} {"b":2,"c":3}`},
	{`{"$or":[{"a":[1]},{"b":[2],"$or":[{"c":[3]},{"d":[4]}]}]}`, `{"a":1} {"b":2,"d":4}`, `{"b":2} {"c":3,"d":4}`},
	{`{"a":{"$or":[{"b":[1]},{"c":[2]}]}}`, `{"a":{"c":2}}`, `{"c":2}`},
	{`{"a":{"x":[1]},"$or":[{"a":{"y":[2]}},{"b":[3]}]}`, `{"a":[{"x":1,"y":2}]}`, `{"a":[{"x":1},{"y":2}]}`},
	{`{"a":[{"exists":false}]}`, "{} \uFEFF{}", `[] [{}] 1 "a" null text { {}{} {}x {"b":} {"b":1,}`},
	{`{"a":[1]}`, "{\"b\":\"\xff\",\"a\":1} {\"a\":0,\"a\":1} {\"\\u0061\":1}", `{"a":1`},
	{"\uFEFF{\r\n\"\": {\"\": [1]}\r\n}\r\n", `{"":{"":1}} {".":1}`, `{"":1}`},
}

func TestBodies(t *testing.T) {
	for _, c := range bodyCases {
		p := mustParse(t, c.policy, Body)
		for want, bodies := range map[bool]string{true: c.yes, false: c.no} {
			for body := range strings.FieldsSeq(bodies) {
				assert.Equal(t, want, matches(p, withBody(body)), "%s against %s", c.policy, body)
			}
		}
	}
}

func TestAttributes(t *testing.T) {
	for _, c := range []struct {
		rule, dataType, value string
		want                  bool
	}{
		{`"a"`, "", "a", true},
		{`"a"`, "String.label", "a", true},
		{`100`, "String", "100", false},
		{`100`, "Number", "1.0e2", true},
		{`100`, "Number.java.lang.Long", "100", true},
		{`"100"`, "Number", "100", false},
		{`{"exists":true}`, "Number", "NaN", false},
		{`"a"`, "String", `["a"]`, false},
		{`"a"`, "String.Array", `["b", "a"]`, true},
		{`{"numeric":[">",1]}`, "String.Array", `["b", 2]`, true},
		{`true`, "String.Array", `[null, true]`, true},
		{`{"anything-but":"a"}`, "String.Array", `["a", "b"]`, true},
		{`{"exists":true}`, "String.Array", `["a"`, false},
		{`{"exists":true}`, "String.Array", `["a", {}]`, false},
		{`"a"`, "Binary", "a", false},
		{`{"exists":false}`, "Binary.png", "a", true},
	} {
		m := message.Message{Attributes: []message.Attribute{{Name: "a.b", Type: c.dataType, Value: c.value}}}
		assert.Equal(t, c.want, matches(mustParse(t, `{"a.b":[`+c.rule+`]}`, Attributes), m), "%+v", c)
		m.Attributes = append(m.Attributes, message.Attribute{Name: "z", Value: "z"})
		assert.Equal(t, c.want, matches(mustParse(t, `{"a.b":[`+c.rule+`],"z":["z"]}`, Attributes), m), "%+v", c)
	}
}

func TestReservedAttributesAreInvisible(t *testing.T) {
	absent := mustParse(t, `{"AWS.SNS.Subject":[{"exists":false}]}`, Attributes)
	m := withBody(`{}`)
	assert.False(t, matches(absent, m), "no attributes")
	m.Attributes = []message.Attribute{{Name: "AWS.SNS.Subject", Value: "a"}}
	assert.False(t, matches(absent, m), "no visible attributes")
	m.Attributes = append(m.Attributes, message.Attribute{Name: "b", Value: "b"})
	assert.True(t, matches(absent, m))
}

func TestAnEmptyPolicyMatchesEverything(t *testing.T) {
	for _, policy := range []string{"", "{}", " {\r\n} ", "\n"} {
		p := mustParse(t, policy, Body)
		assert.Nil(t, p)
		assert.True(t, p.Matches(&Input{}))
		assert.Zero(t, p.Bytes())
	}
	assert.False(t, mustParse(t, `{"a":[1]}`, Body).Matches(&Input{}))
}

// list repeats an element, in which # stands for its index.
func list(element string, n int) string {
	all := make([]string, n)
	for i := range all {
		all[i] = strings.ReplaceAll(element, "#", fmt.Sprint(i))
	}
	return strings.Join(all, ",")
}

func nested(depth int, leaf string) string {
	return strings.Repeat(`{"a":`, depth) + leaf + strings.Repeat("}", depth)
}

var invalidPolicies = map[string]string{
	`{"a":[1]`:                                 "not valid JSON",
	`{"a":[1]}{}`:                              "more text follows",
	`{"a":[1],"a":[2]}`:                        "duplicate",
	`[]`:                                       "must be a JSON object",
	`{"a":"b"}`:                                "a: must be a list of rules",
	`{"a":{}}`:                                 "a: an object must have a key",
	`{"a":{"b":[]}}`:                           "a.b: the list of rules is empty",
	`{"a":[1,[2]]}`:                            "a[1]: a rule must be",
	`{"a":[1e999]}`:                            "a[0]: the number is out of range",
	`{"a":[{}]}`:                               "a[0]: a rule must have exactly one operator",
	`{"a":[{"prefix":"a","suffix":"b"}]}`:      "a[0]: a rule must have exactly one operator",
	`{"a":[{"regex":"a"}]}`:                    "a[0].regex: unknown operator",
	`{"a":[{"prefix":1}]}`:                     "a[0].prefix: must be a string",
	`{"a":[{"suffix":{"prefix":"a"}}]}`:        "a[0].suffix: must be a string",
	`{"a":[{"exactly":1}]}`:                    "a[0].exactly: must be a string",
	`{"a":[{"equals-ignore-case":["a"]}]}`:     "a[0].equals-ignore-case: must be a string",
	`{"a":[{"exists":"true"}]}`:                "a[0].exists: must be true or false",
	`{"a":[{"wildcard":"a**"}]}`:               "a[0].wildcard: a star cannot follow a star",
	`{"a":[{"wildcard":"a\\"}]}`:               "a[0].wildcard: a backslash",
	`{"a":[{"wildcard":"*a*b*c*"}]}`:           "a[0].wildcard: a pattern can have at most 3 stars",
	`{"a":[{"cidr":"10.0.0.1/32"}]}`:           "a[0].cidr: must be a network",
	`{"a":[{"cidr":"::1/128"}]}`:               "a[0].cidr: must be a network",
	`{"a":[{"cidr":"10.0.0.1"}]}`:              "a[0].cidr: must be a network",
	`{"a":[{"anything-but":[]}]}`:              "a[0].anything-but: the list is empty",
	`{"a":[{"anything-but":["a",true]}]}`:      "a[0].anything-but[1]: must be a string or a number",
	`{"a":[{"anything-but":{"cidr":"::/0"}}]}`: "a[0].anything-but: must have exactly one of",
	`{"a":[{"anything-but":{"prefix":[1]}}]}`:  "a[0].anything-but.prefix[0]: must be a string",
	`{"price":[{"numeric":[">"]}]}`:            "price[0].numeric: must be a comparison",
	`{"a":[{"numeric":["!=",1]}]}`:             "a[0].numeric[0]: must be one of",
	`{"a":[{"numeric":[">","1"]}]}`:            "a[0].numeric[1]: must be a number",
	`{"a":[{"numeric":["<",9,">",0]}]}`:        "a[0].numeric: a range must be",
	`{"a":[{"numeric":[">=",1,"<=",1]}]}`:      "a[0].numeric: a range must be",
	`{"$or":[{"a":[1]}]}`:                      "$or: must be a list of two or more",
	`{"$or":[{"a":[1]},2]}`:                    "$or[1]: must be an object",
	`{"$or":[{"a":[1]},{}]}`:                   "$or[1]: an object must have a key",
	`{"$or":[{"a":[1]},{"prefix":["a"]}]}`:     "$or[1].prefix: a key in $or cannot",
}

func TestInvalidPolicies(t *testing.T) {
	for policy, want := range invalidPolicies {
		_, err := Parse(policy, Body)
		assert.ErrorContains(t, err, want, policy)
	}
	_, err := Parse(`{"a":{"b":[1]}}`, Attributes)
	assert.ErrorContains(t, err, "a: must be a list of rules: only a policy on the message body can nest")
}

func TestLimits(t *testing.T) {
	for _, c := range []struct {
		policy func(n int) string
		most   int
		want   string
	}{
		{func(n int) string { return `{"a":["` + strings.Repeat("x", n) + `"]}` }, 262144 - 10, "the limit is 262144"},
		{func(n int) string { return `{` + list(`"k#":[1]`, n) + `}` }, 5, "k5: a policy can have at most 5 keys"},
		{func(n int) string { return `{"$or":[` + list(`{"a":[#]}`, n) + `]}` }, 5, "at most 5 keys"},
		{func(n int) string { return `{"a":[` + list("#", n) + `]}` }, 150, "complexity reaches 151"},
		{func(n int) string { return nested(n, "[1]") }, 150, "complexity reaches 151"},
		{func(n int) string { return `{"a":{"b":[1,2,3]},"c":[` + list("#", n) + `]}` }, 25, "complexity reaches 156"},
		{func(n int) string { return `{"a":[1,2],"$or":[{"b":[1]},{"c":[` + list("#", n) + `]}]}` }, 74, "reaches 152"},
		{func(n int) string { return `{"a":[` + list(`{"wildcard":"#*"}`, n) + `]}` }, 10, "cost 121 points"},
		{func(n int) string { return `{"a":[` + list(`{"wildcard":"*#*"}`, n) + `]}` }, 4, "cost 150 points"},
		{func(n int) string { return `{"a":[{"anything-but":{"wildcard":[` + list(`"*#*"`, n) + `]}}]}` }, 10, "cost 121 points"},
		{func(n int) string { return `{"a":[{"anything-but":{"prefix":[` + list(`"#"`, n) + `]}}]}` }, 150, "at most 150 patterns"},
	} {
		mustParse(t, c.policy(c.most), Body)
		_, err := Parse(c.policy(c.most+1), Body)
		assert.ErrorContains(t, err, c.want)
	}
	_, err := Parse(nested(40000, "[1]"), Body)
	assert.ErrorContains(t, err, "nested more than 1000 deep")
	long := `"` + strings.Repeat("k", 100000) + `":`
	_, err = Parse(`{`+long+`[1],`+long+`[1]}`, Body)
	assert.Less(t, len(err.Error()), 400)
	_, err = Parse(`{`+long+nested(900, "1")+`}`, Body)
	assert.Less(t, len(err.Error()), 400)

	p := mustParse(t, `{"b":[1]}`, Body)
	assert.True(t, matches(p, withBody(`{"b":1,"a":`+nested(999, "1")+`}`)))
	assert.False(t, matches(p, withBody(`{"b":1,"a":`+nested(1000, "1")+`}`)))
}

func TestBytesFollowsThePolicysSize(t *testing.T) {
	assert.InDelta(t, 200, mustParse(t, `{"a":["b"]}`, Body).Bytes(), 100)
	long := `"` + strings.Repeat("x", 10000) + `"`
	policy := `{` + long + `:[` + long + `,{"prefix":` + long + `},{"anything-but":{"wildcard":` + long + `}}]}`
	assert.InDelta(t, 40000, mustParse(t, policy, Body).Bytes(), 1000)
}

func TestAMessageIsParsedOnceAndMatchedWithoutAllocating(t *testing.T) {
	const policy = `{"ip":[{"cidr":"10.0.0.0/8"}],"n":[{"numeric":[">",1]}],` +
		`"s":[{"cidr":"::/0"},{"wildcard":"x*y"},{"suffix":{"equals-ignore-case":"x"}},{"anything-but":["b"]}]}`
	m := withBody(`{"ip":"10.1.2.3","n":2,"s":["a"]}`)
	m.Attributes = []message.Attribute{
		{Name: "ip", Value: "10.1.2.3"}, {Name: "n", Type: "Number", Value: "2"}, {Name: "s", Value: "a"},
	}
	onAttributes, onBody := mustParse(t, policy, Attributes), mustParse(t, policy, Body)
	var in Input
	in.Reset(&m)
	require.True(t, onBody.Matches(&in))
	clear(m.Body) // a second parse would fail
	matched := true
	assert.Zero(t, testing.AllocsPerRun(10, func() { matched = matched && onBody.Matches(&in) }))
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		in.Reset(&m)
		matched = matched && onAttributes.Matches(&in)
	}))
	assert.True(t, matched)
	assert.False(t, onBody.Matches(&in), "Reset forgets the body")
}

// A matcher that backtracked, or tried each combination of elements, would not finish with these bodies.
func TestHostileBodiesTakeLittleMemory(t *testing.T) {
	const size = 1 << 20
	p := mustParse(t, `{"a":[{"wildcard":"*a*a*b"}],"b":[2],"c":[2]}`, Body)
	fill := func(element string) string {
		third := "[" + strings.Repeat(element+",", size/3/(len(element)+1)) + "0]"
		return `{"a":` + third + `,"b":` + third + `,"c":` + third + `}`
	}
	for _, body := range []string{
		fill("1"), fill("0.1"), fill("[[[]]]"), `{` + list(`"#":0`, size/10) + `}`,
		`{"a":"` + strings.Repeat("a", size) + `"}`, `{"a":` + strings.Repeat("[", size),
	} {
		m := withBody(body)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		assert.False(t, matches(p, m))
		runtime.ReadMemStats(&after)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(8*size), "%.20s", body)
	}
}

func TestTheManualsPolicies(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference/filters.md")
	require.NoError(t, err)
	blocks := regexp.MustCompile("(?s)```json\n(.*?)```").FindAllSubmatch(page, -1)
	bodies := []struct{ yes, no string }{
		{`{"event":"placed","price":100}`, `{"event":"placed","price":99}`},
		{`{"source":"shop","price":501}`, `{"tier":"gold","price":501}`},
		{`{"order":{"items":[{"kind":"book","count":2}]}}`, `{"order":{"items":[{"kind":"book","count":1},{"kind":"pen","count":2}]}}`},
	}
	require.Len(t, blocks, len(bodies))
	for i, block := range blocks {
		p := mustParse(t, string(block[1]), Body)
		assert.True(t, matches(p, withBody(bodies[i].yes)), bodies[i].yes)
		assert.False(t, matches(p, withBody(bodies[i].no)), bodies[i].no)
	}
}
