package message

import (
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
)

func TestIDIsAVersion4UUID(t *testing.T) {
	require.Equal(t, "01020304-0506-4708-8000-000000000101", ID{Queue: 0x0102030405064708, Seq: 257}.String())
	for _, seq := range []Seq{1, 1 << 32, 1<<62 - 1} {
		id := ID{Queue: NewQueueID(), Seq: seq}
		u, err := uuid.Parse(id.String())
		require.NoError(t, err)
		require.Equal(t, uuid.Version(4), u.Version())
		require.Equal(t, uuid.RFC4122, u.Variant())
		parsed, err := ParseID(strings.ToUpper(id.String()))
		require.NoError(t, err)
		require.Equal(t, id, parsed)
	}
	require.NotEqual(t, NewQueueID(), NewQueueID())
}

func TestParseIDRefusesOtherText(t *testing.T) {
	for _, s := range []string{"", "42", "01020304-0506-4708-8000-00000000010", "0102030g-0506-4708-8000-000000000101"} {
		_, err := ParseID(s)
		require.ErrorContains(t, err, "a message id is a UUID", s)
	}
}

func FuzzParseID(f *testing.F) {
	f.Add("01020304-0506-4708-8000-000000000101")
	f.Add(uuid.Nil.String())
	f.Fuzz(func(t *testing.T, s string) {
		if id, err := ParseID(s); err == nil {
			require.Equal(t, uuid.MustParse(s).String(), id.String())
		}
	})
}
