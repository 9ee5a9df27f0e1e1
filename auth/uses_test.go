package auth_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

func TestUsesAreSavedOnlyWhenTheyHaveChanged(t *testing.T) {
	c, s := setUp(t)
	r := open(t, c)
	key, err := r.CreateKey(firstKey)
	require.NoError(t, err)
	id := key.Key.ID
	lastUses := func() auth.Uses {
		uses, err := open(t, c).LastUses(t.Context())
		require.NoError(t, err)
		return uses
	}
	r.ByID(id).NoteUse(time.UnixMilli(7500))
	r.ByID(id).NoteUse(time.UnixMilli(6000))
	require.Equal(t, auth.Uses{id: 0}, lastUses())
	require.NoError(t, r.SaveUses(t.Context()))
	require.Equal(t, auth.Uses{id: 7000}, lastUses())

	s.fault = errors.New("nothing should be written")
	require.NoError(t, r.SaveUses(t.Context()))
	require.NoError(t, open(t, c).SaveUses(t.Context()), "a restarted server has seen no use")
	s.fault = nil

	require.NoError(t, r.Revoke("", id))
	require.NoError(t, r.SaveUses(t.Context()))
	require.Empty(t, lastUses())
}

func TestTheFormatRisesOnlyForWhatAnOlderReleaseWouldMisread(t *testing.T) {
	for _, key := range []auth.Key{
		{Scopes: []auth.Scope{auth.Send}, ExpiresAt: message.Time(time.Now().Add(time.Hour).UnixMilli())},
		{Scopes: []auth.Scope{auth.Metrics}},
	} {
		c, s := setUp(t)
		c.RootToken = "root"
		requireFormatAfter := func(k auth.Key, format int) {
			k.Tenant, k.CreatedBy = "acme", auth.OperatorID
			_, err := open(t, c).CreateKey(k)
			require.NoError(t, err)
			records, err := s.Load()
			require.NoError(t, err)
			require.Equal(t, stored.Encode(format), records[auth.FormatRecord])
		}
		named := auth.Key{Name: "web", Scopes: []auth.Scope{auth.Read}}
		requireFormatAfter(named, 1)
		requireFormatAfter(key, 2)
		requireFormatAfter(named, 2)
	}
}
