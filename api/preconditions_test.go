package api_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/api"
	"github.com/tierq/tierq/internal/wire"
)

func TestRepliesDoNotHideWhatOthersDid(t *testing.T) {
	d := describe(start(t, api.Config{}))

	for _, path := range []string{"/v1/queues/q2", "/v1/topics/t", "/v1/topics/t/subscriptions/s"} {
		d.call("PUT "+path, `{}`, 412, "If-Match: *")
		d.call("GET "+path, "", 404)
		d.call("PUT "+path, `{"tags":{"a":"1","b":"2","c":"3"}}`, 200, "If-None-Match: *")
		d.call("PUT "+path, `{}`, 412, "If-None-Match: *")
		read := d.do("GET "+path, "")
		tag := read.header.Get("ETag")
		require.Equal(t, tag, parse[map[string]any](t, read.body)["etag"])
		d.call("PUT "+path, `{}`, 200, `If-Match: "other", W/`+tag)
		d.call("PUT "+path, `{"history_seconds":5}`, 200, "If-Match: "+tag)
		require.Contains(t, d.call("PUT "+path, `{"history_seconds":6}`, 412, "If-Match: "+tag), "precondition_failed")
		require.Contains(t, d.call("GET "+path, "", 200), `"history_seconds":5`)
	}

	const batch = `{"messages":[{"body":"1","dedup_id":"a"},{"body":"2","dedup_id":"a"},{"body":"3"},{"body":"4","dedup_id":"b"}]}`
	for _, path := range []string{"/v1/queues/q2", "/v1/topics/t"} {
		tag := d.do("GET "+path, "").header.Get("ETag")
		require.Equal(t, []int{1}, parse[wire.SendReply](t, d.call("POST "+path+"/messages", batch, 200)).Duplicates)
		require.Equal(t, []int{0, 1, 3}, parse[wire.SendReply](t, d.call("POST "+path+"/messages", batch, 200)).Duplicates)
		require.Equal(t, tag, d.do("GET "+path, "").header.Get("ETag"), "stats are no part of the tag")
	}

	missing := func(want bool) {
		t.Helper()
		require.Equal(t, want, parse[wire.Stats](t, d.call("GET /v1/queues/s/stats", "", 200)).DeadLetterMissing)
		require.Equal(t, want, parse[wire.TopicStats](t, d.call("GET /v1/topics/t/stats", "", 200)).Subscriptions[0].DeadLetterMissing)
		sources := parse[wire.Overview](t, d.call("GET /v1/overview?sources_of=dead", "", 200)).Queues
		require.Len(t, sources, 1)
		require.Equal(t, want, sources[0].DeadLetterMissing)
	}
	d.call("PUT /v1/queues/dead", `{}`, 200)
	d.call("PUT /v1/queues/s", `{"dead_letter":{"queue":"dead","max_receives":1}}`, 200)
	missing(false)
	d.call("DELETE /v1/queues/dead", "", 204)
	missing(true)
	d.call("PUT /v1/queues/dead", `{"fifo":true}`, 200)
	missing(true)
	d.call("DELETE /v1/queues/dead", "", 204)
	d.call("PUT /v1/queues/dead", `{}`, 200)
	missing(false)
}
