package server

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math"
	"path/filepath"

	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/index"
)

// A relocation moves a stopped store's segments from its data folder to a bucket. It deletes no local file until all are in the
// bucket and the coldLocation record says so.
type relocation struct {
	dataDir string
	ranges  *index.Ranges
	to      cold.Objects
	log     *slog.Logger
}

func (r relocation) upload(ctx context.Context) error {
	r.log.Info("moving the archive to the bucket before serving")
	local, err := cold.OpenFolder(filepath.Join(r.dataDir, coldDir))
	if err != nil {
		return err
	}
	found := 0
	err = r.ranges.Segments(func(segment index.Range) error {
		for _, name := range cold.Files(segment.File) {
			if _, err := local.Size(ctx, name); errors.Is(err, fs.ErrNotExist) {
				r.log.Warn("an archive file is missing", "file", name)
				continue
			}
			found++
			if err := putVerified(ctx, r.to, name, func(w io.Writer) error { return cold.CopyTo(ctx, w, local, name) }); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil && found == 0 {
		return fmt.Errorf("none of its files is in the data folder; if they are in a bucket already, put the file %s back", locationName)
	}
	return err
}

// finish deletes the local copies, and the files of interrupted moves. Files that are set aside or unknown stay.
func (r relocation) finish(ctx context.Context, location coldLocation) error {
	local, err := cold.OpenFolder(filepath.Join(r.dataDir, coldDir))
	if err != nil {
		return err
	}
	archive := cold.New(local, 0, nil)
	garbage, err := r.ranges.Intents(math.MaxInt)
	for _, name := range garbage {
		err = errors.Join(err, archive.Remove(ctx, name))
	}
	err = errors.Join(err, r.ranges.Segments(func(segment index.Range) error { return archive.Remove(ctx, segment.File) }))
	if err != nil {
		return fmt.Errorf("delete the local copies of what is now in the bucket: %w", err)
	}
	location.Moved = false
	return location.write(r.dataDir)
}

// asideDirs lists the folders that may hold old copies of messages which an erasure cannot remove. With a bucket, they include
// what a relocation leaves behind.
func asideDirs(c Config) []string {
	dirs := []string{c.path(asideDir)}
	if local := c.path(coldDir); c.ColdURL != "" {
		dirs = append(dirs, filepath.Join(local, asideDir), filepath.Join(local, "archives"))
	}
	return dirs
}

// putVerified stores an object and reads it back. If an earlier attempt left a wrong copy, it replaces that.
func putVerified(ctx context.Context, to cold.Objects, name string, write func(io.Writer) error) error {
	for range 2 {
		written, stored := sha256.New(), sha256.New()
		_, err := to.Size(ctx, name)
		if errors.Is(err, fs.ErrNotExist) {
			err = to.Put(ctx, name, func(w io.Writer) error { return write(io.MultiWriter(w, written)) })
		} else if err == nil {
			err = write(written)
		}
		if err == nil {
			err = cold.CopyTo(ctx, stored, to, name)
		}
		if err != nil || bytes.Equal(written.Sum(nil), stored.Sum(nil)) {
			return err
		}
		if err := to.Remove(ctx, name); err != nil {
			return err
		}
	}
	return fmt.Errorf("%s does not read back as it was written", name)
}
