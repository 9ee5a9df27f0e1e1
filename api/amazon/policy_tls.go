package amazon

import (
	"slices"
	"strings"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
)

// insecureValues has, for each operator, the value with which a test of aws:SecureTransport matches a request without TLS.
var insecureValues = map[string]string{
	"bool": "false", "stringequals": "false", "stringequalsignorecase": "false", "stringlike": "false",
	"stringnotequals": "true", "stringnotequalsignorecase": "true", "stringnotlike": "true",
}

// deniesInsecure reports whether the statement denies, and only ever denies requests without TLS. Its principals, actions, resources
// and other conditions can only narrow that, so refusing every such request enforces it.
func (s statement) deniesInsecure() bool {
	var condition map[string]map[string]jsontext.Value
	if s.Effect != "Deny" || json.Unmarshal(s.Condition, &condition) != nil {
		return false
	}
	for operator, tests := range condition {
		want, known := insecureValues[strings.TrimSuffix(strings.ToLower(operator), "ifexists")]
		for key, given := range tests {
			if known && strings.EqualFold(key, "aws:SecureTransport") && isOnly(given, want) {
				return true
			}
		}
	}
	return false
}

// isOnly reports whether a condition's value is the word want. It may be a boolean or a string, alone or in a list.
func isOnly(given jsontext.Value, want string) bool {
	values := []jsontext.Value{given}
	if given.Kind() == '[' && json.Unmarshal(given, &values) != nil {
		return false
	}
	differs := func(v jsontext.Value) bool { return !strings.EqualFold(strings.Trim(string(v), `"`), want) }
	return len(values) > 0 && !slices.ContainsFunc(values, differs)
}

func requiresTLS(statements []statement) bool {
	return slices.ContainsFunc(statements, statement.deniesInsecure)
}
