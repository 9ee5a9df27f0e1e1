package cold

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/message"
)

func TestReadPriorityGivesThatPriorityOfAMember(t *testing.T) {
	r := newRig(t)
	sent := orderMessages(10, 300)
	for i := range sent { // these texts look like the field
		sent[i].Priority, sent[i].Group = message.Priority(i%3*4), `,"priority":4`
		sent[i].Attributes = []message.Attribute{{Name: "a", Value: "4"}, {Name: "priority", Value: "4"}}
	}
	s := r.write(sent)
	for _, m := range slices.Concat(sent[:3], sent[297:]) {
		whole, err := r.Read(t.Context(), s, m.Seq)
		require.NoError(t, err)
		part, err := r.ReadPriority(t.Context(), s, m.Seq)
		require.NoError(t, err)
		require.Equal(t, slices.DeleteFunc(whole.Messages, func(other message.Message) bool { return other.Priority != m.Priority }), part.Messages)
	}
	_, err := r.ReadPriority(t.Context(), s, 9)
	require.ErrorIs(t, err, ErrNotFound)
}
