// Package coldtest is the contract that every implementation of cold.Objects must keep.
package coldtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/cold"
)

const name = "archives/2027/01/a/object"

// TestObjects runs the contract. Each call of open gives an empty store.
func TestObjects(t *testing.T, open func(*testing.T) cold.Objects) {
	for title, test := range map[string]func(*testing.T, cold.Objects){
		"ranges":                   testRanges,
		"create only":              testCreateOnly,
		"one of many writers wins": testRacingWriters,
		"failed put":               testFailedPut,
		"list":                     testList,
		"remove":                   testRemove,
		"set aside":                testSetAside,
		"remove beside put":        testRemoveBesidePut,
		"cancelled":                testCancelled,
	} {
		t.Run(title, func(t *testing.T) { test(t, open(t)) })
	}
}

// Put stores text as the object called name.
func Put(ctx context.Context, o cold.Objects, name, text string) error {
	return o.Put(ctx, name, func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
}

func read(t *testing.T, o cold.Objects, name string, offset, length int64) string {
	t.Helper()
	r, err := o.Open(t.Context(), name, offset, length)
	require.NoError(t, err)
	data, err := io.ReadAll(r)
	require.NoError(t, errors.Join(err, r.Close()))
	return string(data)
}

func list(t *testing.T, o cold.Objects, folder string) []string {
	t.Helper()
	var names []string
	for name, err := range o.List(t.Context(), folder) {
		require.NoError(t, err)
		names = append(names, name)
	}
	return names
}

func requireMissing(t *testing.T, o cold.Objects) {
	t.Helper()
	_, err := o.Open(t.Context(), name, 0, 1)
	require.ErrorIs(t, err, fs.ErrNotExist)
	_, err = o.Size(t.Context(), name)
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.Empty(t, list(t, o, "archives"))
}

func testRanges(t *testing.T, o cold.Objects) {
	require.NoError(t, Put(t.Context(), o, name, "0123456789"))
	require.Equal(t, "0123456789", read(t, o, name, 0, math.MaxInt64))
	require.Equal(t, "234", read(t, o, name, 2, 3))
	require.Equal(t, "89", read(t, o, name, 8, 5))
	require.Empty(t, read(t, o, name, 10, 5))
	require.Empty(t, read(t, o, name, 99, 5))
	size, err := o.Size(t.Context(), name)
	require.NoError(t, err)
	require.EqualValues(t, 10, size)
}

func testCreateOnly(t *testing.T, o cold.Objects) {
	require.NoError(t, Put(t.Context(), o, name, "first"))
	require.ErrorIs(t, Put(t.Context(), o, name, "second"), fs.ErrExist)
	require.Equal(t, "first", read(t, o, name, 0, 99))
}

func testRacingWriters(t *testing.T, o cold.Objects) {
	var group errgroup.Group
	var winner atomic.Pointer[string]
	for i := range 8 {
		group.Go(func() error {
			text := fmt.Sprint("writer ", i)
			err := Put(t.Context(), o, name, text)
			if err == nil && winner.Swap(&text) != nil {
				return errors.New("two writers won")
			}
			if errors.Is(err, fs.ErrExist) {
				return nil
			}
			return err
		})
	}
	require.NoError(t, group.Wait())
	require.NotNil(t, winner.Load())
	require.Equal(t, *winner.Load(), read(t, o, name, 0, 99))
}

func testFailedPut(t *testing.T, o cold.Objects) {
	failure := errors.New("the source failed")
	var whileWriting error
	err := o.Put(t.Context(), name, func(w io.Writer) error {
		_, err := w.Write(make([]byte, 1<<20))
		_, whileWriting = o.Size(t.Context(), name)
		return errors.Join(err, failure)
	})
	require.ErrorIs(t, err, failure)
	require.ErrorIs(t, whileWriting, fs.ErrNotExist)
	requireMissing(t, o)
	require.NoError(t, Put(t.Context(), o, name, "again"))
}

func testList(t *testing.T, o cold.Objects) {
	for _, name := range []string{"archives/b/2", "archives/b/1", "archives/bb/1", "archives/a/%4F/1"} {
		require.NoError(t, Put(t.Context(), o, name, "x"))
	}
	require.Equal(t, []string{"archives/b/1", "archives/b/2"}, list(t, o, "archives/b"))
	require.ElementsMatch(t, []string{"archives/a/%4F/1", "archives/b/1", "archives/b/2", "archives/bb/1"}, list(t, o, "archives"))
	require.Empty(t, list(t, o, "archives/c"))
	for _, err := range o.List(t.Context(), "archives") {
		require.NoError(t, err)
		break // The runtime panics if List goes on.
	}
}

func testRemove(t *testing.T, o cold.Objects) {
	require.NoError(t, Put(t.Context(), o, name, "x"))
	for range 2 {
		require.NoError(t, o.Remove(t.Context(), name))
		requireMissing(t, o)
	}
}

func testSetAside(t *testing.T, o cold.Objects) {
	for _, text := range []string{"first", "second"} {
		require.NoError(t, Put(t.Context(), o, name, text))
		for range 2 {
			require.NoError(t, o.SetAside(t.Context(), name))
			requireMissing(t, o)
		}
	}
	var kept []string
	for _, name := range list(t, o, "set-aside") {
		kept = append(kept, read(t, o, name, 0, 99))
	}
	require.ElementsMatch(t, []string{"first", "second"}, kept)
}

func testRemoveBesidePut(t *testing.T, o cold.Objects) {
	var group errgroup.Group
	for worker := range 4 {
		group.Go(func() error {
			own := fmt.Sprint(name, worker)
			for range 25 {
				putErr := Put(t.Context(), o, own, "x")
				_, sizeErr := o.Size(t.Context(), own)
				if err := errors.Join(putErr, sizeErr, o.Remove(t.Context(), own)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
	requireMissing(t, o)
}

func testCancelled(t *testing.T, o cold.Objects) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, Put(ctx, o, name, "x"), context.Canceled)
	requireMissing(t, o)
}
