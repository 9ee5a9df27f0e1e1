package native

import (
	"math"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
)

func TestScopesAndQueriesAreAsDescribed(t *testing.T) {
	doc, err := openapi3.NewLoader().LoadFromFile("../openapi.yaml")
	require.NoError(t, err)
	for _, r := range routes {
		operation := doc.Paths.Value(r.path).GetOperation(r.method)
		require.EqualValues(t, operation.Extensions["x-scope"], string(r.scope), "%s %s", r.method, r.path)
		var query []string
		for _, p := range operation.Parameters {
			if p.Value.In == openapi3.ParameterInQuery {
				query = append(query, p.Value.Name)
			}
		}
		require.Equal(t, r.query, query)
	}
}

func TestCostBoundsTheEncodedSize(t *testing.T) {
	const now, awkward = 1_800_000_000_123, "\x00\x01\x02"
	origin := &message.Origin{Queue: strings.Repeat("q", 80), SentAt: now, FirstReceivedAt: now, Receives: 1000, Error: awkward}
	attributes := []message.Attribute{{Name: awkward, Value: awkward}, {Name: "b", Type: "Binary", Value: "\xff"}}
	for _, m := range []message.Message{
		{},
		{Body: []byte{0xff}, Group: "\x00", DedupID: "\x00"},
		{Body: []byte(strings.Repeat(awkward, 1000))},
		{Origin: origin},
		{Attributes: attributes},
	} {
		m.SentAt, m.TTL = now, 1e9
		shown := showMessage(&m, message.ID{}.String(), wire.JSON{}.Body(m.Body, new(string)))
		shown.Receipt, shown.ReceiveCount, shown.FirstReceivedAt = strings.Repeat("r", 64), math.MaxInt32, now
		encoded, err := wire.JSON{}.Append(nil, shown)
		require.NoError(t, err)
		for _, share := range []int{0, wire.MaxBytes} {
			require.GreaterOrEqual(t, costWithin(wire.JSON{}, share)(&m), len(encoded))
		}
	}
}
