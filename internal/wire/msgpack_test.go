package wire_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tinylib/msgp/msgp"

	"github.com/tierq/tierq/internal/wire"
)

func packables() []wire.Packable {
	attributes := wire.Attributes{{Name: "z", Value: "é"}, {Name: "b", Type: "Binary", Value: "\xff"}, {Name: "n", Type: "Number", Value: "7"}}
	body, failed, receipts := wire.Body{Bytes: []byte{0, 0xff}}, []wire.Failure{{Receipt: "r", Code: "c"}}, []string{"a", ""}
	return []wire.Packable{
		&wire.SendRequest{Messages: []wire.Outgoing{
			{
				Body: body, Attributes: attributes, Group: "g", DedupID: "d", Delay: new(wire.Seconds), TTL: 1.5,
				DeliverAt: "2027-01-15T08:00:00Z", Priority: 9, Traceparent: "p", Tracestate: "s", AWSTrace: "t",
			},
			{Body: wire.Body{Bytes: []byte{}}},
		}},
		&wire.SendReply{IDs: receipts, Duplicates: []int{0, 999}},
		&wire.ReceiveRequest{Max: new(7), Wait: new(wire.Seconds(2)), Visibility: new(wire.Seconds), Ack: receipts},
		&wire.ReceiveReply{FIFO: true, Failed: failed, Messages: []wire.Message{{
			ID: "i", Receipt: "r", Body: body, Attributes: attributes, Group: "g", DedupID: "d", SentAt: 1001, ExpiresAt: 2, ReceiveCount: 3, FirstReceivedAt: 4,
			Priority: 9, Traceparent: "p", Tracestate: "s",
			Origin: &wire.Origin{ID: "o", Queue: "q", SentAt: 5, FirstReceivedAt: 6, ReceiveCount: 7, Error: "e"},
		}}},
		&wire.AckRequest{Receipts: receipts},
		&wire.NackRequest{Receipts: receipts, Delay: new(wire.Seconds(1)), Error: "e"},
		&wire.ExtendRequest{Receipts: receipts, Visibility: new(wire.Seconds(1))},
		&wire.ReceiptsReply{Failed: failed},
	}
}

func emptyLike(p wire.Packable) wire.Packable {
	return reflect.New(reflect.TypeOf(p).Elem()).Interface().(wire.Packable)
}

func packed(t testing.TB, p wire.Packable) []byte {
	data, err := wire.MessagePack{}.Append(nil, p)
	require.NoError(t, err)
	return data
}

func TestMessagePackKeepsEveryFieldAndRefusesEveryCut(t *testing.T) {
	for _, want := range packables() {
		data, got := packed(t, want), emptyLike(want)
		require.NoError(t, wire.MessagePack{}.DecodeRequest(data, got))
		require.Equal(t, want, got)
		for n := 1; n < len(data); n++ {
			require.Error(t, wire.MessagePack{}.DecodeRequest(data[:n], emptyLike(want)))
		}
	}
}

func TestMessagePackNamesWhatIsWrong(t *testing.T) {
	const one = "\x81\xa8messages\x91"
	for data, want := range map[string]string{
		"{}":                                             "the request must be a MessagePack map",
		"\x80\x80":                                       "the request has more data after its end",
		"\x81\xa8messages\xdd\xff\xff\xff\xff":           "messages has more than 1000 items",
		one + "\x81\xa3bdy\xa0":                          "messages[0].bdy is an unknown field",
		one + "\x82\xa4body\xa0\xa4body\xa0":             "messages[0].body is a duplicate field",
		one + "\x81\xa4body\x91\x90":                     "messages[0].body must be bytes or a string",
		one + "\x81\xa5group\xa1\xff":                    "messages[0].group is not valid UTF-8",
		one + "\x81\xaaattributes\x82\xa1k\xa0\xa1k\xa0": "messages[0].attributes.k is a duplicate field",
	} {
		require.EqualError(t, wire.MessagePack{}.DecodeRequest([]byte(data), &wire.SendRequest{}), want)
	}
}

func TestMessagePackReplySkipsNewerFields(t *testing.T) {
	var reply wire.SendReply
	require.NoError(t, wire.MessagePack{}.DecodeReply([]byte("\x82\xa3new\x91\x01\xa3ids\x91\xa1a"), &reply))
	require.Equal(t, []string{"a"}, reply.IDs)
}

func FuzzMessagePack(f *testing.F) {
	kinds := packables()
	for _, p := range kinds {
		f.Add(packed(f, p))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, kind := range kinds {
			got, again := emptyLike(kind), emptyLike(kind)
			lenient := wire.MessagePack{}.DecodeReply(data, emptyLike(kind))
			if len(data) > 0 && (wire.MessagePack{}).DecodeRequest(data, got) == nil {
				require.NoError(t, lenient)
				require.NoError(t, wire.MessagePack{}.DecodeRequest(packed(t, got), again))
			}
		}
	})
}

// The MessagePack code lists each type's fields by hand, so a field that is added to a struct alone would be lost in silence.
func TestMessagePackHasEveryFieldThatJSONHas(t *testing.T) {
	// MessagePack has bytes, and it never carries a look-up.
	jsonOnly := []string{"body_base64", "Message.queue", "Message.tier", "Message.state", "Message.due_at", "Message.last_error", "Message.story"}
	var check func(kind reflect.Type, value any)
	check = func(kind reflect.Type, value any) {
		switch value := value.(type) {
		case []any:
			check(kind.Elem(), value[0])
		case map[string]any:
			if kind.Kind() == reflect.Pointer {
				kind = kind.Elem()
			}
			if kind == reflect.TypeFor[wire.Attributes]() {
				return
			}
			for _, field := range reflect.VisibleFields(kind) {
				name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
				if !field.Anonymous && !slices.Contains(jsonOnly, name) && !slices.Contains(jsonOnly, kind.Name()+"."+name) {
					require.Contains(t, value, name, "give %s.%s a MessagePack form, and a value in packables", kind.Name(), field.Name)
					check(field.Type, value[name])
				}
			}
		}
	}
	for _, p := range packables() {
		value, _, err := msgp.ReadIntfBytes(packed(t, p))
		require.NoError(t, err)
		check(reflect.TypeOf(p), value)
	}
}
