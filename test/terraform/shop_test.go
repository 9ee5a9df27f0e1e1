package terraform

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/native"
)

// One configuration has everything, since each command costs seconds and each queue a minute of waiting.
func TestQueuesAndTopicsOnADefaultServer(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, "shop")
	for _, name := range []string{"audit", "europe", "large", "failed", "ledger.fifo"} {
		require.NoError(t, w.native.Queue(name).Put(t.Context(), native.Fields{}))
	}
	w.apply()

	type protection struct {
		FIFO       bool `json:"fifo"`
		Encrypted  bool `json:"encrypted"`
		RequireTLS bool `json:"require_tls"`
	}
	expect := func(path string, want protection) {
		var got protection
		require.NoError(t, w.native.Call(t.Context(), http.MethodGet, "/v1/"+path, nil, &got))
		require.Equal(t, want, got, path)
	}
	expect("queues/jobs", protection{Encrypted: true, RequireTLS: true})
	expect("queues/jobs.fifo", protection{FIFO: true, Encrypted: true, RequireTLS: true})
	expect("queues/audit", protection{RequireTLS: true})
	expect("topics/orders", protection{RequireTLS: true})

	const small, large = `{"order": {"total": 5}}`, `{"order": {"total": 500}}`
	messages := []native.Fields{
		{"body": small, "attributes": native.Fields{"region": "eu-west-1"}},
		{"body": large, "attributes": native.Fields{"region": "us-east-1"}},
	}
	require.NoError(t, w.native.Call(t.Context(), http.MethodPost, "/v1/topics/orders/messages", native.Fields{"messages": messages}, nil))
	for name, want := range map[string]string{"europe": small, "large": large} {
		got, err := w.native.Queue(name).Receive(t.Context(), native.Fields{"max": 10, "wait_seconds": 20})
		require.NoError(t, err)
		require.Len(t, got.Messages, 1, name)
		require.Equal(t, want, got.Messages[0].Body, name)
	}

	w.destroy()
	expect("queues/audit", protection{})
	for path, code := range map[string]string{
		"topics/orders": "topic_not_found", "topics/payments.fifo": "topic_not_found", "queues/jobs": "queue_not_found", "queues/jobs.fifo": "queue_not_found",
	} {
		require.Equal(t, code, native.Code(w.native.Call(t.Context(), http.MethodGet, "/v1/"+path, nil, nil)), path)
	}
}
