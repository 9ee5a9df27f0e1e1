package hot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// logFolder is where Redis keeps its append-only file, which has several parts.
const logFolder = "appendonlydir"

// DataFiles lists the files in which the private Redis of dir keeps its data.
func DataFiles(dir string) (paths []string) {
	entries, _ := os.ReadDir(filepath.Join(dir, logFolder)) // whoever reads them meets any error
	for _, entry := range entries {
		paths = append(paths, filepath.Join(dir, logFolder, entry.Name()))
	}
	return paths
}

// CopyData copies the data of a stopped private Redis to another folder. Redis cuts
// off whatever it takes for a torn tail, so one that must change nothing runs on a copy.
func CopyData(ctx context.Context, from, to string) error {
	source := filepath.Join(from, logFolder)
	if _, err := os.Stat(source); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	lock, err := lockFolder(ctx, from)
	if err != nil {
		return err
	}
	defer lock.Close()
	return os.CopyFS(filepath.Join(to, logFolder), os.DirFS(source))
}

// CopySnapshotAndLog is CopyData for files that Redis refuses or cuts short. It
// leaves out the commands that are malformed, so the result may be of no one instant.
func CopySnapshotAndLog(_ context.Context, from, to string) error {
	snapshots := partsOf(from, "base.rdb")
	return joinParts(to, snapshots[max(0, len(snapshots)-1):], partsOf(from, "incr.aof"))
}

// CopyLog is CopySnapshotAndLog without the snapshot that the last rewrite made.
func CopyLog(_ context.Context, from, to string) error {
	return joinParts(to, nil, partsOf(from, "incr.aof"))
}

// partsOf lists one kind of part, oldest first. Their numbers are not padded.
func partsOf(dir, kind string) []string {
	var paths []string
	for _, path := range DataFiles(dir) {
		if strings.HasSuffix(path, kind) {
			paths = append(paths, path)
		}
	}
	slices.SortStableFunc(paths, func(a, b string) int { return len(a) - len(b) })
	return paths
}

// joinParts writes an append-only file in one piece, which needs no manifest.
func joinParts(dir string, snapshots, logs []string) error {
	out, err := os.OpenFile(filepath.Join(dir, "appendonly.aof"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	appendAll := func(paths []string, transfer func(io.Writer, *io.SectionReader) error) error {
		for _, path := range paths {
			in, err := os.Open(path)
			if err != nil {
				return err
			}
			size, err := in.Seek(0, io.SeekEnd)
			if err == nil {
				err = transfer(out, io.NewSectionReader(in, 0, size))
			}
			if err = errors.Join(err, in.Close()); err != nil {
				return fmt.Errorf("copy %s: %w", path, err)
			}
		}
		return nil
	}
	whole := func(w io.Writer, r *io.SectionReader) error { _, err := io.Copy(w, r); return err }
	return errors.Join(appendAll(snapshots, whole), appendAll(logs, copyCommands), out.Close())
}

// OpenDamaged is Open for a namespace whose head may be unreadable.
func OpenDamaged(ctx context.Context, o Options) (*Store, error) {
	s, err := Open(ctx, o)
	if !errors.Is(err, ErrDamaged) {
		return s, err
	}
	options, err := clientOptions(o.URL)
	if err != nil {
		return nil, err
	}
	return &Store{link: single{redis.NewClient(options)}, keys: keysOf(o.Namespace)}, nil
}

// SetAside empties the namespace by renaming its keys to start with the prefix that it returns.
func (s *Store) SetAside(ctx context.Context, label string) (string, error) {
	client, err := s.link.primary()
	if err != nil {
		return "", err
	}
	prefix := "tierq-set-aside:" + label + ":"
	// The head goes first, so that an interruption cannot leave what looks like a sound store.
	keys := s.keys.list()
	large := client.Scan(ctx, 0, s.keys.prefix+"large:*", 1000).Iterator()
	for large.Next(ctx) {
		keys = append(keys, large.Val())
	}
	if err := large.Err(); err != nil {
		return "", fmt.Errorf("list the keys in Redis: %w", err)
	}
	for _, key := range keys {
		if err := client.Rename(ctx, key, prefix+key).Err(); err != nil && !redis.HasErrorPrefix(err, "no such key") {
			return "", fmt.Errorf("set aside %q: %w", key, err)
		}
	}
	return prefix, nil
}
