package sns

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/queue"
)

func FuzzMessageStructure(f *testing.F) {
	for _, seed := range []string{`{"default":"d"}`, `{"default":1,"default":"d","sqs":"\u00e9","sqs":[]}`, `{"default":"d","sqs":"s"}`, `null`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := textForQueues("json", text)
		if err != nil {
			require.Equal(t, invalid, amazon.KindOf(err))
			return
		}
		var members map[string]json.RawMessage
		require.NoError(t, json.Unmarshal([]byte(text), &members))
		chosen, want := members["default"], ""
		if own := members["sqs"]; len(own) > 0 && own[0] == '"' {
			chosen = own
		}
		require.NoError(t, json.Unmarshal(chosen, &want))
		require.Equal(t, want, got)
	})
}

// FuzzTopicAttributes checks that whatever is accepted is valid, and reads back as a value that changes nothing when it is written.
func FuzzTopicAttributes(f *testing.F) {
	for name, value := range map[string]string{
		archivePolicy: `{"MessageRetentionPeriod": "7"}`, deliveryPolicy: `{"http":{"defaultThrottlePolicy":null}}`,
		amazon.Policy: `{"Statement":{"Effect":"Allow"}}`, maxMessageSize: "+262144", throughputScope: "messagegroup",
	} {
		f.Add(name, value)
	}
	f.Fuzz(func(t *testing.T, name, value string) {
		v := view{&call{Call: amazon.Call{Config: new(amazon.Config)}}, "orders.fifo", new(queue.DefaultSettings())}
		v.FIFO = true
		if err := topicAttributes.apply(v, map[string]string{name: value}); err != nil {
			require.NotZero(t, amazon.KindOf(err))
			return
		}
		require.NoError(t, v.Validate())
		require.NoError(t, topicAttributes.checkUnchanged("Topic", v, map[string]string{name: topicAttributes.show(v, name)}))
	})
}

func FuzzPublish(f *testing.F) {
	f.Add("Message=m&Subject=s&MessageAttributes.entry.1.Name=a&MessageAttributes.entry.1.Value.DataType=Binary")
	f.Add("PublishBatchRequestEntries.member.2.Id=a&PublishBatchRequestEntries.member.Id=b")
	f.Fuzz(func(t *testing.T, text string) {
		form, err := amazon.ParseForm(text)
		if err != nil {
			return
		}
		settings := queue.DefaultSettings()
		entries, batchErr := (&call{Call: amazon.Call{Form: form}}).readBatch(&settings)
		for _, o := range append(entries, readOutgoing(form)) {
			for _, err := range []error{batchErr, o.check(&settings), o.checkSubject()} {
				require.Equal(t, err == nil, amazon.KindOf(err) == amazon.Kind{}, err)
			}
		}
	})
}
