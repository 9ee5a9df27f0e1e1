package api_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/api"
	"github.com/tierq/tierq/internal/wire"
)

func TestContentNegotiation(t *testing.T) {
	const plain, packed = "application/json", "application/msgpack"
	s := start(t, api.Config{})
	message := wire.Outgoing{Body: wire.Body{Bytes: []byte("tea")}}
	packedSend := string(message.Pack(wire.BeginSend(nil, 1)))
	bodies := map[string]string{"": batchOf(1, "tea"), plain: batchOf(1, "tea"), packed: packedSend, "Application/X-MsgPack; v=1": packedSend}
	replyTypes := map[string]string{
		"": plain, "*/*": plain, plain: plain, packed + ";q=0": plain, "text/msgpack": plain,
		packed: packed, "text/html, Application/Vnd.MsgPack;q=0.5": packed,
	}
	for contentType, body := range bodies {
		for accept, want := range replyTypes {
			r := s.do(send, body, "Content-Type: "+contentType, "Accept: "+accept)
			require.Equal(t, http.StatusOK, r.status, r.body)
			require.Equal(t, want, r.header.Get("Content-Type"), "Accept: %s", accept)
			var sent wire.SendReply
			if want == packed {
				require.NoError(t, wire.MessagePack{}.DecodeReply([]byte(r.body), &sent))
			} else {
				sent = parse[wire.SendReply](t, r.body)
			}
			require.Len(t, sent.IDs, 1)
			require.Contains(t, s.ok("GET /v1/queues/q/messages/"+sent.IDs[0], "", "Accept: "+packed), `"body":"tea"`)
		}
	}

	both := []string{"Content-Type: " + packed, "Accept: " + packed}
	requireProblem(t, s.do(send, batchOf(1, "tea"), both...), http.StatusBadRequest, "invalid_request", "MessagePack map")
	requireProblem(t, s.do(send, packedSend[:len(packedSend)-1], both...), http.StatusBadRequest, "invalid_request", "ends too soon")
	requireProblem(t, s.do(put, "\x80", both...), http.StatusBadRequest, "invalid_request", "must be JSON")
	require.EqualValues(t, len(bodies)*len(replyTypes), s.stats().Ready)
}
