package sqs

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/api/amazon"
)

func FuzzForm(f *testing.F) {
	for _, seed := range []string{
		"Action=SendMessage&MessageBody=a+b%0D&DelaySeconds=0",
		"SendMessageBatchRequestEntry.10.MessageAttribute.2.Value.BinaryValue=AA%3D%3D&SendMessageBatchRequestEntry.9.Id=a",
		"Attribute.Name=a&Attribute.1.Value=b&Tag.01.Key=&AttributeName.4294967297=All&..=&%",
		strings.Repeat("a.", 50), strings.Repeat("&", 5000),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := amazon.ParseForm(text)
		if err != nil {
			require.NotZero(t, amazon.KindOf(err))
			return
		}
		if values, err := url.ParseQuery(text); err == nil {
			require.Equal(t, values.Get("MessageBody"), parsed.Text("MessageBody"))
		}
		var batch sendBatchRequest
		for _, r := range []interface{ read(amazon.Form) }{
			&batch, new(sendRequest), new(receiveRequest), new(receiptBatchRequest), new(createRequest), new(permissionRequest), new(listRequest),
		} {
			r.read(parsed)
		}
		require.LessOrEqual(t, len(batch.Entries), strings.Count(text, "&")+1)
		if parsed.Err() != nil {
			require.NotZero(t, amazon.KindOf(parsed.Err()))
		}
	})
}
