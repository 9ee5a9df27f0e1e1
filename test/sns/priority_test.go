package sns

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sns"
	"github.com/stretchr/testify/require"
)

func prioritiesAndTraces(t *testing.T, u user) {
	const traceparent = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01"
	p := u.topic("orders", nil)
	wrapped, bare := p.subscribe("wrapped", nil), p.subscribe("bare", raw)
	p.say("plain")
	p.publish(sns.PublishInput{Message: new("urgent"), MessageAttributes: messageAttributes{
		"tierq.priority": typed("Number", "7"), "traceparent": typed("String", traceparent),
	}}).ok(t)
	bare.expect("urgent", "plain")
	first := wrapped.take(2)[0]
	require.Equal(t, "urgent", envelopeOf(t, first)["Message"])
	require.Equal(t, traceparent, *first.MessageAttributes["traceparent"].StringValue)
}
