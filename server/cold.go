package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/cold/bucket"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
)

func newColdLocation(url string) coldLocation {
	return coldLocation{URL: url, Folder: strings.ToLower(rand.Text())}
}

// open returns the objects at the location, without making a request. fresh says that the store has no segment in the bucket.
func (l coldLocation) open(dataDir string, fresh bool) (cold.Objects, error) {
	local := filepath.Join(dataDir, coldDir)
	if l.URL == "" {
		return cold.OpenFolder(local)
	}
	address, err := bucket.Parse(l.URL)
	if err != nil {
		return nil, fmt.Errorf("cold-url: %w", err)
	}
	return bucket.Open(address, bucket.Options{Folder: l.Folder, Fresh: fresh, Scratch: local})
}

// openCold opens the cold tier that the settings name. If that is a bucket, it first moves any local segments there. It refuses
// settings that would leave segments behind in another bucket.
func openCold(ctx context.Context, c Config, db *rocks.DB) (cold.Objects, error) {
	was, err := readColdLocation(c.DataDir)
	if err != nil {
		return nil, err
	}
	if was.Folder == "" && c.ColdURL == "" {
		return was.open(c.DataDir, false)
	}
	ranges := index.NewRanges(db)
	archived, err := hasSegments(ranges)
	if err != nil {
		return nil, err
	}
	if archived && was.URL != "" && !sameBucket(was.URL, c.ColdURL) {
		return nil, fmt.Errorf("this data folder's archive is in %s: set cold-url to that. "+
			"To move it elsewhere, take a backup and restore it", was.URL)
	}
	if was.Folder == "" { // recorded first, so that an interrupted move resumes in the same folder
		was = newColdLocation("")
		if err := was.write(c.DataDir); err != nil {
			return nil, err
		}
	}
	location := was
	location.URL = c.ColdURL
	objects, err := location.open(c.DataDir, !archived || was.URL == "")
	if err != nil {
		return nil, err
	}
	if err := requireCreateOnly(ctx, c, objects, archived && was.URL != ""); err != nil {
		return nil, err
	}
	move := relocation{dataDir: c.DataDir, ranges: ranges, to: objects, log: c.Log}
	if archived && was.URL == "" && location.URL != "" {
		if err := move.upload(ctx); err != nil {
			return nil, fmt.Errorf("move the archive to the bucket (without cold-url, it still serves from the data folder): %w", err)
		}
		location.Moved = true
	}
	if location != was {
		err = location.write(c.DataDir)
	}
	if err == nil && location.Moved {
		err = move.finish(ctx, location)
	}
	return objects, err
}

// sameBucket reports whether two URLs name the same bucket and prefix. It ignores the endpoint, which may get a new address.
func sameBucket(a, b string) bool {
	first, firstErr := bucket.Parse(a)
	second, secondErr := bucket.Parse(b)
	return firstErr == nil && secondErr == nil && first.String() == second.String()
}

func hasSegments(ranges *index.Ranges) (bool, error) {
	found := errors.New("found")
	if err := ranges.Segments(func(index.Range) error { return found }); !errors.Is(err, found) {
		return false, err
	}
	return true, nil
}

func (n *Node) newArchive(objects cold.Objects, readers cold.ReaderLimit) *cold.Archive {
	limited := readers.Apply(objects)
	if remote, ok := objects.(*bucket.Bucket); ok {
		n.config.Log.Info("the cold tier is in a bucket", "folder", remote.String())
		return cold.NewRemote(limited, n.memory.sidecars, n.memory.heap/32, n.Keyring)
	}
	return cold.New(limited, n.memory.sidecars, n.Keyring)
}

// openRecordedCold opens the cold tier that the data folder was last served with, at the address in the settings.
func openRecordedCold(c Config) (cold.Objects, error) {
	location, err := readColdLocation(c.DataDir)
	if err != nil {
		return nil, err
	}
	if sameBucket(location.URL, c.ColdURL) {
		location.URL = c.ColdURL
	}
	return location.open(c.DataDir, false)
}

// coldPrefix returns the text that turns an archive file's name into a path or a URL.
func coldPrefix(c Config, objects cold.Objects) string {
	if remote, ok := objects.(fmt.Stringer); ok {
		return strings.TrimSuffix(remote.String(), "/") + "/"
	}
	return c.path(coldDir) + "/"
}

// probeBucket tries the kind of write that archiving makes. It does nothing for an archive in a local folder.
func probeBucket(ctx context.Context, objects cold.Objects) error {
	if remote, ok := objects.(*bucket.Bucket); ok {
		return remote.CheckCreateOnly(ctx)
	}
	return nil
}

// requireCreateOnly reports an unsuitable bucket at startup, rather than at the first archive run a day later. It fails the start
// only if the bucket holds no segments yet, because consumers must still be able to read any that it has.
func requireCreateOnly(ctx context.Context, c Config, objects cold.Objects, holdsSegments bool) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second) // so that a bucket that is down does not hold up the start
	defer cancel()
	switch err := probeBucket(ctx, objects); {
	case errors.Is(err, bucket.ErrNoCreateOnly) && !holdsSegments:
		return fmt.Errorf("cold-url: %w", err)
	case errors.Is(err, bucket.ErrNoCreateOnly):
		c.Log.Error("the bucket is unfit for the archive: take a backup, and restore it with another cold-url", "error", err)
	case err != nil:
		c.Log.Error("the bucket takes no writes, so messages stay in warm until it does", "error", err)
	}
	return nil
}
