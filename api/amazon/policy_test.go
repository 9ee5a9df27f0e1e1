package amazon

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/queue"
)

// conditions says of each whether a Deny statement with it is accepted.
var conditions = map[string]bool{
	`{"Bool":{"aws:SecureTransport":"false"}}`:                                     true,
	`{"Bool":{"aws:SecureTransport":false}}`:                                       true,
	`{"Bool":{"AWS:securetransport":["False"]}}`:                                   true,
	`{"BoolIfExists":{"aws:SecureTransport":[false]}}`:                             true,
	`{"StringEquals":{"aws:SecureTransport":"false"}}`:                             true,
	`{"StringNotEquals":{"aws:SecureTransport":"true"}}`:                           true,
	`{"Bool":{"aws:PrincipalIsAWSService":"false","aws:SecureTransport":"false"}}`: true,

	`{"Bool":{"aws:SecureTransport":"true"}}`:             false,
	`{"Bool":{"aws:SecureTransport":["false","true"]}}`:   false,
	`{"Bool":{"aws:SecureTransport":[]}}`:                 false,
	`{"Bool":{"aws:ViaAWSService":"false"}}`:              false,
	`{"Null":{"aws:SecureTransport":"false"}}`:            false,
	`{"Null":{"aws:SecureTransport":""}}`:                 false,
	`{"StringNotEquals":{"aws:SecureTransport":"false"}}`: false,
	`null`: false,
}

func denyIf(condition string) string {
	return `{"Statement":{"Effect":"Deny","Condition":` + condition + `}}`
}

func TestOnlyTheDenialOfPlainHTTPIsAccepted(t *testing.T) {
	for condition, accepted := range conditions {
		e := Extras{Settings: new(queue.Settings)}
		err := e.SetPolicy(denyIf(condition))
		if require.Equal(t, accepted, e.Settings.RequireTLS, condition); accepted {
			require.NoError(t, err)
			require.Equal(t, denyIf(condition), e.Policy())
		} else {
			require.Equal(t, InvalidPolicy, KindOf(err), condition)
		}
	}
}

func FuzzAPolicyThatDeniesIsEnforced(f *testing.F) {
	for condition := range conditions {
		f.Add(denyIf(condition))
	}
	f.Fuzz(func(t *testing.T, policy string) {
		e := Extras{Settings: new(queue.Settings)}
		if e.SetPolicy(policy) != nil {
			return
		}
		for _, required := range []bool{e.Settings.RequireTLS, false} {
			e.Settings.RequireTLS = required
			_, statements, err := parsePolicy(e.Policy())
			require.NoError(t, err)
			require.Equal(t, required, requiresTLS(statements))
		}
	})
}
