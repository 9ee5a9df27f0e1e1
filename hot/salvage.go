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
)

// logFolder is where Redis keeps its append-only file, which has several parts.
const logFolder = "appendonlydir"

// The names of the parts end in these. A rewrite makes one of the first two.
const snapshotPart, convertedPart, logPart = "base.rdb", "base.aof", "incr.aof"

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
	bases, logs := partsOf(from, snapshotPart, convertedPart), partsOf(from, logPart)
	newest := bases[max(0, len(bases)-1):]
	if len(newest) > 0 && strings.HasSuffix(newest[0], convertedPart) {
		return joinParts(to, nil, slices.Concat(newest, logs))
	}
	return joinParts(to, newest, logs)
}

// CopyLog is CopySnapshotAndLog without the snapshot that the last rewrite made.
func CopyLog(_ context.Context, from, to string) error {
	return joinParts(to, nil, partsOf(from, logPart))
}

// partsOf lists the parts of some kinds, oldest first. Their numbers are not padded.
func partsOf(dir string, kinds ...string) []string {
	var paths []string
	for _, path := range DataFiles(dir) {
		if slices.ContainsFunc(kinds, func(kind string) bool { return strings.HasSuffix(path, kind) }) {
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
