package terraform

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/native"
)

func TestTopicsWithFilteredSubscriptions(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, "topics")
	for _, name := range []string{"audit", "europe", "large", "failed", "ledger.fifo"} {
		require.NoError(t, w.native.Queue(name).Put(t.Context(), native.Fields{}))
	}
	w.apply()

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

	w.tofu("destroy", "-auto-approve")
	for _, name := range []string{"orders", "payments.fifo"} {
		require.Equal(t, "topic_not_found", native.Code(w.native.Call(t.Context(), http.MethodGet, "/v1/topics/"+name, nil, nil)), name)
	}
}
