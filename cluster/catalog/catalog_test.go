package catalog

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/cluster/link"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/message"
)

var records = map[string][]byte{"queue/shop/orders": []byte("private words")}

func storeOf(t testing.TB, objects cold.Objects, secrets ...string) Store {
	keys, err := link.NewKeys(secrets...)
	require.NoError(t, err)
	return Store{objects, keys}
}

func TestALateSaveNeverHidesALaterState(t *testing.T) {
	folder, err := cold.OpenFolder(t.TempDir())
	require.NoError(t, err)
	s := storeOf(t, folder, "old", "new")
	_, err = s.Load(t.Context())
	require.ErrorIs(t, err, ErrAbsent)
	for _, snapshot := range []Snapshot{
		{Version: Version{Era: 1, Revision: 900}}, {Version{Era: 2, Revision: 16}, records},
		{Version: Version{Era: 2, Revision: 9}}, {Version: Version{Era: 1, Revision: 901}},
	} {
		require.NoError(t, s.Save(t.Context(), snapshot))
	}
	got, err := storeOf(t, folder, "new").Load(t.Context())
	require.NoError(t, err)
	require.Equal(t, records, got.Records)
	_, err = storeOf(t, folder, "other").Load(t.Context())
	require.ErrorIs(t, err, ErrOtherSecret)

	require.NoError(t, s.Save(t.Context(), Snapshot{Version: Version{Era: 2, Revision: 17}}))
	versions, err := s.list(t.Context())
	require.NoError(t, err)
	require.Len(t, versions, 1)
}

func TestACopyIsSealedUnderItsName(t *testing.T) {
	s := storeOf(t, nil, "secret")
	data := s.encode("name", records)
	require.NotContains(t, string(data), "private words")
	_, err := s.decode("another name", data)
	require.ErrorIs(t, err, ErrDamaged)
	for i := 1; i < len(data); i++ {
		spoiled := bytes.Clone(data)
		spoiled[i]++
		_, err := s.decode("name", spoiled)
		require.Error(t, err, i)
	}
	data[0]++
	_, err = s.decode("name", data)
	require.ErrorIs(t, err, message.ErrNewerFormat)
}

func FuzzDecode(f *testing.F) {
	s := storeOf(f, nil, "secret")
	f.Add(s.encode("name", records))
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, err := s.decode("name", data); err == nil {
			require.Equal(t, records, got)
		}
	})
}
