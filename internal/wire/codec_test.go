package wire_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/internal/wire"
)

var codec wire.Codec = wire.JSON{}

var badSends = map[string]string{
	`null`:                                  "the request must be a JSON object",
	`a=b`:                                   "the request must be a JSON object",
	`{} {}`:                                 "after top-level value",
	`{"messages":[`:                         "ends too soon",
	`{"Messages":[]}`:                       "Messages is an unknown field",
	`{"messages":{}}`:                       "messages must be an array",
	`{"messages":["a"]}`:                    "messages[0] must be an object",
	`{"messages":[{},{"bdy":"a"}]}`:         "messages[1].bdy is an unknown field",
	`{"messages":[{"body":"a","body":""}]}`: "messages[0].body is a duplicate field",
	`{"messages":[{"body":{"a":1}}]}`:       "messages[0].body must be a string",
	`{"messages":[{"body":"\ud800"}]}`:      "messages[0].body is not valid JSON: invalid surrogate",
	"{\"messages\":[{\"body\":\"\xff\"}]}":  "messages[0].body is not valid JSON: invalid UTF-8",
	`{"messages":[{"body_base64":"*"}]}`:    "messages[0].body_base64 must be a string of standard",
	`{"messages":[{"ttl_seconds":"1"}]}`:    "messages[0].ttl_seconds must be a number",
	`{"messages":[{"ttl_seconds":NaN}]}`:    "messages[0].ttl_seconds is not valid JSON",
	`{"messages":[{"ttl_seconds":1e999}]}`:  "messages[0].ttl_seconds is out of range",

	`{"messages":[{"attributes":[]}]}`:                              "messages[0].attributes must be an object",
	`{"messages":[{"attributes":{"a":1}}]}`:                         "messages[0].attributes.a must be a string",
	`{"messages":[{"attributes":{"a":"\udc00"}}]}`:                  "messages[0].attributes.a is not valid JSON",
	`{"messages":[{"attributes":{"a":"","a":""}}]}`:                 "messages[0].attributes.a is a duplicate field",
	`{"messages":[{"attributes":{"a":{"type":"Number"}}}]}`:         "messages[0].attributes.a needs a type",
	`{"messages":[{"attributes":{"a":{"type":"Number","val":1}}}]}`: "messages[0].attributes.a.val is an unknown field",
}

func TestBadRequestsNameTheField(t *testing.T) {
	for request, want := range badSends {
		t.Run(request, func(t *testing.T) {
			require.ErrorContains(t, codec.DecodeRequest([]byte(request), new(wire.SendRequest)), want)
		})
	}
}

func TestBlankAndMarkedRequests(t *testing.T) {
	for _, request := range []string{"", " \r\n", "\ufeff", "\ufeff{}\r\n"} {
		require.NoError(t, codec.DecodeRequest([]byte(request), new(wire.Empty)), "%q", request)
	}
}

func TestFloodsAreRefusedBeforeTheyAreAllocated(t *testing.T) {
	crowded := `{"attributes":{` + strings.Repeat(`"a":"",`, 900) + `"a":""}},`
	for want, request := range map[string]string{
		"messages has more than 1000 items":    `{"messages":[` + strings.Repeat(`{},`, 1<<20) + `{}]}`,
		"attributes has more than 1000 items":  `{"messages":[{"attributes":{` + strings.Repeat(`"a":"",`, 1<<19),
		"more than 250000 names and values in": `{"messages":[` + strings.Repeat(crowded, 900),
		"is nested too deeply":                 `{"messages":` + strings.Repeat(`[1,`, 1<<20),
	} {
		data := []byte(request)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := codec.DecodeRequest(data, new(wire.SendRequest))
		runtime.ReadMemStats(&after)
		require.ErrorContains(t, err, want)
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20), want)
	}
	err := codec.DecodeRequest([]byte(`{"messages":`+strings.Repeat(`[`, 1<<20)), new(wire.SendRequest))
	require.ErrorContains(t, err, "messages[0]")
	require.Less(t, len(err.Error()), 300)
}

func TestAFullBatchIsNotAFlood(t *testing.T) {
	var got wire.SendRequest
	require.NoError(t, codec.DecodeRequest(encode(t, batch(wire.MaxItems)), &got))
	require.Equal(t, batch(wire.MaxItems), got)
}

func TestNullRemovesASettingAndAbsenceKeepsIt(t *testing.T) {
	var s wire.Settings
	require.NoError(t, codec.DecodeRequest([]byte(`{"dead_letter":null}`), &s))
	require.Equal(t, wire.Settings{DeadLetter: wire.Removable[wire.DeadLetter]{Given: true}}, s)
	require.JSONEq(t, `{"dead_letter":null}`, string(encode(t, s)))
	require.EqualError(t, codec.DecodeRequest([]byte(`{"backoff":{"first":1}}`), &s), "backoff.first is an unknown field")
}

func TestRepliesSurviveInvalidText(t *testing.T) {
	want := `{"id":"","queue":"","sent_at":"2027-01-15T08:00:00.123Z","receive_count":0,"error":"a\ufffd"}`
	data := encode(t, wire.Origin{SentAt: 1_800_000_000_123, Error: "a\xff"})
	require.JSONEq(t, want, string(data))
	var back wire.Origin
	require.NoError(t, json.Unmarshal(data, &back))
	require.Equal(t, wire.Time(1_800_000_000_123), back.SentAt)
}

func TestSeconds(t *testing.T) {
	for s, want := range map[wire.Seconds]time.Duration{0: 0, 1e-9: time.Millisecond, 1.001: 1001 * time.Millisecond, 9e9: 9e9 * time.Second} {
		got, err := s.Duration()
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	for _, s := range []float64{-1e-9, 1e10, math.NaN(), math.Inf(1)} {
		_, err := wire.Seconds(s).Duration()
		require.Error(t, err, s)
	}
}

// FuzzDecodeRequest holds the fast decoder to the standard library's reading of the same text.
func FuzzDecodeRequest(f *testing.F) {
	for request := range badSends {
		f.Add([]byte(request))
	}
	f.Add([]byte(`{"messages":[{"body":"\ud83d\ude00\"","delay_seconds":0.5,"attributes":{"a":"b","c":{"type":"Binary","value_base64":"AA=="}}}]}`))
	f.Add([]byte(`{"dead_letter":{"queue":"q"},"backoff":null,"tiers":{"hot_bytes":1},"tags":{"a":"b"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		text := []byte(strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff")))
		for _, into := range []any{new(wire.Settings), new(wire.ReceiveRequest), new(wire.NackRequest)} {
			if err := codec.DecodeRequest(data, into); err == nil {
				require.True(t, len(text) == 0 || json.Valid(text))
			} else {
				require.IsType(t, new(wire.DecodeError), err)
			}
		}
		var got wire.SendRequest
		if codec.DecodeRequest(data, &got) != nil || len(text) == 0 {
			return
		}
		var want struct{ Messages []wire.Body }
		require.NoError(t, json.Unmarshal(text, &want))
		require.Len(t, got.Messages, len(want.Messages))
		for i, body := range want.Messages {
			require.Equal(t, body, got.Messages[i].Body)
		}
	})
}

func FuzzBodiesSurviveWithinTheirSize(f *testing.F) {
	for _, body := range []string{"", "plain", "\x00\b\x1f\x7f\"\\\n<&>\u2028\ufffd", "\xff", "\xed\xa0\x80"} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		body := codec.Body(data, new(string))
		require.LessOrEqual(t, len(encode(t, body)), codec.BodySize(data)+len(`{"body_base64":""} `))

		attributes := wire.Attributes{{Name: "z", Type: "Binary", Value: string(data)}, {Name: "n", Type: "Number", Value: "1"}, {Name: "t", Value: "x"}}
		var got wire.Outgoing
		require.NoError(t, codec.DecodeRequest(encode(t, wire.Outgoing{Body: body, Attributes: attributes}), &got))
		back, err := got.Data()
		require.NoError(t, err)
		require.Equal(t, string(data), string(back))
		require.Equal(t, attributes, got.Attributes)
	})
}

func encode(t testing.TB, value any) []byte {
	t.Helper()
	data, err := codec.Append(nil, value)
	require.NoError(t, err)
	return data
}

// batch has bodies of 1 KiB of JSON text, so about one byte in seven needs an escape.
func batch(count int) wire.SendRequest {
	random := rand.New(rand.NewPCG(1, 2))
	var request wire.SendRequest
	for range count {
		body := []byte("{")
		for len(body) < 1024 {
			body = fmt.Appendf(body, `"%s":"%x",`, "customer_name"[:3+random.IntN(10)], random.Int64()>>random.IntN(50))
		}
		request.Messages = append(request.Messages, wire.Outgoing{Body: wire.Body{Text: new(string(body))}})
	}
	return request
}

func BenchmarkDecodeSend(b *testing.B) {
	for _, count := range []int{100, 1000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			data := encode(b, batch(count))
			b.SetBytes(int64(len(data)))
			b.ReportAllocs()
			for b.Loop() {
				require.NoError(b, codec.DecodeRequest(data, new(wire.SendRequest)))
			}
		})
	}
}

func BenchmarkEncodeReceive(b *testing.B) {
	var reply wire.ReceiveReply
	now := wire.Time(1_800_000_000_123)
	for _, m := range batch(100).Messages {
		id := strings.Repeat("a", 36)
		reply.Messages = append(reply.Messages, wire.Message{ID: id, Receipt: id, Body: m.Body, SentAt: now, FirstReceivedAt: now, ReceiveCount: 1})
	}
	buf := encode(b, &reply)
	b.SetBytes(int64(len(buf)))
	b.ReportAllocs()
	for b.Loop() {
		_, err := codec.Append(buf[:0], &reply)
		require.NoError(b, err)
	}
}
