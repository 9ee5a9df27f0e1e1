package auth_test

import (
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

// store is RocksDB, with writes that can be made to fail.
type store struct {
	index.Access
	fault error
}

func (s *store) Write(changes auth.Records) error {
	if s.fault != nil {
		return s.fault
	}
	return s.Access.Write(changes)
}

func setUp(t *testing.T) (auth.Config, *store) {
	db, err := rocks.Open(t.TempDir(), rocks.Options{Memory: 16 << 20})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	s := &store{Access: index.NewAccess(db)}
	return auth.Config{Store: s, OperatorToken: func() (string, string, error) { return "from-a-file", "a file", nil }}, s
}

func open(t *testing.T, c auth.Config) *auth.Registry {
	r, err := auth.Open(c)
	require.NoError(t, err)
	return r
}

var firstKey = auth.Key{Tenant: "acme", Scopes: []auth.Scope{auth.Send}, CreatedBy: auth.LocalID}

func TestAFailedWriteChangesNothing(t *testing.T) {
	c, s := setUp(t)
	r := open(t, c)
	s.fault = errors.New("disk full")
	_, err := r.CreateKey(firstKey)
	require.ErrorIs(t, err, s.fault)
	require.NoError(t, r.Anonymous().Context().Err())
	require.Empty(t, r.Keys(""))
	require.Len(t, r.Tenants(), 1)

	s.fault = nil
	key, err := r.CreateKey(firstKey)
	require.NoError(t, err)
	require.NotContains(t, fmt.Sprint(key), key.Secret)
	s.fault = errors.New("disk full")
	require.ErrorIs(t, r.Revoke("", key.Key.ID), s.fault)
	require.NotNil(t, r.ByToken(key.Token()))
}

func TestNoKeyIsMadeWithoutAnOperatorToken(t *testing.T) {
	c, _ := setUp(t)
	c.OperatorToken = func() (string, string, error) { return "", "", errors.New("read-only") }
	_, err := open(t, c).CreateKey(firstKey)
	require.ErrorContains(t, err, "read-only")
	require.NotNil(t, open(t, c).Anonymous())
}

func TestARevokedCallerMakesNoKey(t *testing.T) {
	c, _ := setUp(t)
	r := open(t, c)
	key, err := r.CreateKey(firstKey)
	require.NoError(t, err)
	require.NoError(t, r.Revoke("acme", key.Key.ID))
	for _, creator := range []string{auth.LocalID, key.Key.ID} {
		_, err = r.CreateKey(auth.Key{Tenant: "acme", Scopes: firstKey.Scopes, CreatedBy: creator})
		require.ErrorIs(t, err, auth.ErrConflict)
	}
}

func TestARevokedSeedStaysSoUntilItsSecretChanges(t *testing.T) {
	c, _ := setUp(t)
	seeded := func(text string) *auth.Registry {
		var err error
		c.Seeds, err = auth.ParseSeeds(text)
		require.NoError(t, err)
		return open(t, c)
	}
	const two = "acme:web:one.1:READ,send:orders-\r\nacme:job:two:admin;"
	r := seeded(two)
	require.Nil(t, r.Anonymous())
	want := auth.Key{ID: "web", Tenant: "acme", Scopes: []auth.Scope{auth.Send, auth.Read}, Prefix: "orders-", CreatedBy: auth.SettingsID}
	require.Equal(t, want, r.ByToken("web.one.1").Key)
	for _, wrong := range []string{"", "web", "web.", "web.two", "one.1", "operator.from-a-file"} {
		require.Nil(t, r.ByToken(wrong), wrong)
	}
	require.NoError(t, r.Revoke("", "web"))
	require.Nil(t, seeded(two).ByToken("web.one.1"))
	r = seeded("acme:web:three:send")
	require.NotNil(t, r.ByToken("web.three"))
	require.Nil(t, r.ByToken("job.two"))
}

func TestTheRequestRate(t *testing.T) {
	c, _ := setUp(t)
	for _, bad := range []float64{-1, math.NaN(), math.Inf(1), 1e-300} {
		_, err := open(t, c).PutTenant("acme", func(q *auth.Quota) { q.Rate = bad })
		require.ErrorIs(t, err, auth.ErrInvalid)
	}
	_, err := open(t, c).PutTenant("acme", func(q *auth.Quota) { q.Rate = 2 })
	require.NoError(t, err)
	r, now := open(t, c), time.Now()
	for _, want := range []time.Duration{0, 0, time.Second / 2, time.Second / 2} {
		require.Equal(t, want, r.Admit("acme", now))
		require.Zero(t, r.Admit(auth.DefaultTenant, now))
	}
	require.Zero(t, r.Admit("acme", now.Add(time.Second/2)))
}

func TestANewerFormatIsRefused(t *testing.T) {
	c, s := setUp(t)
	require.NoError(t, s.Write(auth.Records{"format": stored.Encode(auth.Format + 1)}))
	_, err := auth.Open(c)
	require.ErrorIs(t, err, message.ErrNewerFormat)
}

func FuzzParseSeeds(f *testing.F) {
	for _, text := range []string{"a:b:hunter2:send,read:p c:d:e:admin", "a:b:send:hunter2", "hunter2", "a:b::send", "a:local:hunter2:send"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		seeds, err := auth.ParseSeeds(text)
		require.NotContains(t, fmt.Sprint(err), "hunter2")
		for _, k := range seeds {
			require.NoError(t, auth.CheckSecret(k.Secret))
			require.NotEmpty(t, k.Key.Scopes)
			require.NotContains(t, k.Key.ID, ".")
		}
	})
}
