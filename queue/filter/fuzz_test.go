package filter

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/message"
)

func FuzzParse(f *testing.F) {
	for _, c := range ruleCases {
		f.Add(`{"k":[` + c.rules + `]}`)
	}
	for policy := range invalidPolicies {
		f.Add(policy)
	}
	f.Fuzz(func(t *testing.T, policy string) {
		p, err := Parse(policy, Body)
		if _, flatErr := Parse(policy, Attributes); flatErr == nil {
			require.NoError(t, err, "a policy on attributes is also a policy on the body")
		}
		if p != nil {
			require.True(t, json.Valid([]byte(strings.TrimPrefix(policy, byteOrderMark))))
			require.NotZero(t, p.accept)
			require.Positive(t, p.Bytes())
		}
	})
}

func FuzzMatch(f *testing.F) {
	for _, c := range ruleCases {
		f.Add(`{"k":[`+c.rules+`]}`, `{"k":`+strings.Fields(c.yes)[0]+`}`)
	}
	for _, c := range bodyCases {
		f.Add(c.policy, strings.Fields(c.yes)[0])
	}
	anyObject := mustParse(f, `{"$or":[{"k":[{"exists":true}]},{"k":[{"exists":false}]}]}`, Body)
	f.Fuzz(func(t *testing.T, policy, body string) {
		body = strings.ReplaceAll(body, byteOrderMark, "")
		m := withBody(body)
		m.Attributes = []message.Attribute{{Name: "k", Type: "String.Array", Value: body}, {Name: "n", Type: "Number", Value: body}}
		isObject := json.Valid(m.Body) && strings.TrimSpace(body)[0] == '{'
		if strings.Count(body, "[")+strings.Count(body, "{") <= maxNesting {
			require.Equal(t, isObject, matches(anyObject, m))
		}
		if p, _ := Parse(policy, Attributes); p != nil {
			require.Equal(t, matches(p, message.Message{Attributes: m.Attributes}), matches(p, m), "the body is out of scope")
		}
		if p, _ := Parse(policy, Body); p != nil {
			require.Equal(t, isObject && matches(p, withBody("\r\n"+body+" ")), matches(p, m))
		}
	})
}
