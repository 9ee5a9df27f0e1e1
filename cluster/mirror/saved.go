package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/hot"
)

// The bucket gets each manifest once Redis has confirmed it, so that the mirror can be read if Redis is lost. The name has no
// nonce, so two owners that do not share a Redis cannot both commit one position.
const manifestFolder = "mirror/manifest"

func savedName(position uint64) string { return fmt.Sprintf("%s/%016x", manifestFolder, position) }

func parseSavedName(name string) (position uint64, ok bool) {
	_, err := fmt.Sscanf(strings.TrimPrefix(name, manifestFolder+"/"), "%016x", &position)
	return position, err == nil && name == savedName(position)
}

// save stores a manifest in the bucket. Repeating it succeeds.
func (c *Copy) save(ctx context.Context, position uint64, data []byte) error {
	err := c.upload(ctx, savedName(position), data)
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	var found bytes.Buffer
	if err = cold.CopyTo(ctx, &found, c.Objects, savedName(position)); err == nil && !bytes.Equal(found.Bytes(), data) {
		return fmt.Errorf("%w: the bucket has another manifest %d", hot.ErrFenced, position)
	}
	return err
}

func lastSaved(ctx context.Context, objects cold.Objects) (last uint64, _ error) {
	for name, err := range objects.List(ctx, manifestFolder) {
		if err != nil {
			return 0, err
		}
		if position, ok := parseSavedName(name); ok {
			last = max(last, position)
		}
	}
	return last, nil
}

// matchBucket keeps a copy from leading on a manifest that Redis is known to have replaced. It saves one that the former owner
// stored only in Redis, since this owner may delete whatever that manifest does not need.
func (c *Copy) matchBucket(ctx context.Context, m manifest) error {
	saved, err := lastSaved(ctx, c.Objects)
	switch {
	case err != nil || saved == m.Position:
		return err
	case saved > m.Position:
		return fmt.Errorf("%w: it has manifest %d, and the bucket has %d", hot.ErrBehind, m.Position, saved)
	}
	return c.save(ctx, m.Position, m.encode())
}

// SaveCurrent gives the bucket the manifest of a shard that has no owner, if there is one. The first release kept it only in Redis.
func SaveCurrent(ctx context.Context, store string, pointer Pointer, objects cold.Objects) error {
	c := Copy{Options: Options{Store: store, Objects: objects, Pointer: pointer}}
	m, err := c.readManifest(ctx)
	if err != nil {
		return err
	}
	return c.matchBucket(ctx, m)
}

// Saved is the last manifest that the bucket has. It is a Pointer that can only be read, and is zero if there is none.
type Saved struct {
	Number uint64
	Data   []byte
	head   commitID
}

// LoadSaved reads the last manifest in a shard's folder of the bucket.
func LoadSaved(ctx context.Context, objects cold.Objects) (Saved, error) {
	position, err := lastSaved(ctx, objects)
	if err != nil || position == 0 {
		return Saved{}, err
	}
	var data bytes.Buffer
	if err := cold.CopyTo(ctx, &data, objects, savedName(position)); err != nil {
		return Saved{}, err
	}
	m, err := decodeManifest(data.Bytes())
	if err != nil {
		return Saved{}, fmt.Errorf("read %s: %w", savedName(position), err)
	}
	return Saved{Number: m.Position, Data: data.Bytes(), head: m.head()}, nil
}

// LeadsTo reports whether a manifest from Redis is the saved one, or a later one of the same history.
func (s Saved) LeadsTo(data []byte) (bool, error) {
	if data == nil {
		return false, nil
	}
	m, err := decodeManifest(data)
	return err == nil && (m.has(s.head) || s.Number < m.first()), err
}

// Manifest implements Pointer.
func (s Saved) Manifest(context.Context) ([]byte, error) { return s.Data, nil }

// SwapManifest implements Pointer, and refuses.
func (Saved) SwapManifest(context.Context, uint64, []byte) error { return hot.ErrFenced }
