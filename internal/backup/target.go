package backup

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/tierq/tierq/internal/disk"
)

// A target is a folder that a backup is being written to.
type target struct {
	dir      string
	lock     *flock.Flock
	previous Manifest
	have     map[string]File // by key; each has been verified or received in this run
}

func openTarget(dir string) (*target, error) {
	if err := claimTarget(dir); err != nil {
		return nil, err
	}
	t := &target{dir: dir, lock: flock.New(filepath.Join(dir, lockName), flock.SetPermissions(fileMode)), have: map[string]File{}}
	locked, err := t.lock.TryLock()
	if err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("%s is in use by another backup or a restore", dir)
	}
	if t.previous, err = readManifest(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, errors.Join(fmt.Errorf("%w; back up to a new folder", err), t.lock.Close())
	}
	return t, nil
}

// claimTarget refuses a folder that holds anything but a backup, since a backup deletes what it does not need.
func claimTarget(dir string) error {
	if err := os.MkdirAll(dir, folderMode); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil || slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == lockName }) {
		return err
	}
	for _, entry := range entries {
		if hidden := strings.HasPrefix(entry.Name(), ".") && !entry.IsDir(); !hidden && entry.Name() != "lost+found" {
			return fmt.Errorf("%s holds %q and is not a backup: choose a new or empty folder", dir, entry.Name())
		}
	}
	_ = os.Chmod(dir, folderMode) // a mounted volume may belong to root; what goes in is private either way
	return disk.SyncParent(dir)
}

// takeStock reads back what the last backup and any interrupted ones left, and counts the files that are damaged.
func (t *target) takeStock(ctx context.Context, progress Progress) (damaged int, err error) {
	arrivals, err := os.ReadFile(filepath.Join(t.dir, arrivalsName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	stock := Manifest{Files: slices.Clone(t.previous.Files)}
	for line := range bytes.Lines(arrivals) {
		if f := (File{}); json.Unmarshal(line, &f) == nil && f.check() == nil { // a crash may have torn it
			stock.Files = append(stock.Files, f)
		}
	}
	bar := progress.Start("checking", stock.Bytes())
	for i, f := range stock.Files {
		if err := copyVerified(ctx, bar, t.dir, f); err == nil {
			t.have[f.Key] = f
		} else if i < len(t.previous.Files) {
			damaged++
		}
	}
	return damaged, ctx.Err()
}

func (t *target) incoming() string { return filepath.Join(t.dir, incomingName) }

// accept gives the incoming file its key, and notes it so that an interrupted backup can resume.
func (t *target) accept(f File) error {
	name := filepath.Join(t.dir, f.Key)
	if err := os.MkdirAll(filepath.Dir(name), folderMode); err != nil {
		return err
	}
	if err := os.Rename(t.incoming(), name); err != nil {
		return err
	}
	t.have[f.Key] = f
	arrivals, err := os.OpenFile(filepath.Join(t.dir, arrivalsName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, fileMode)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(arrivals).Encode(f), arrivals.Close())
}

// newlyMissing names a lost segment whose messages the folder's backup may still hold, from before they were archived.
func (t *target) newlyMissing(m Manifest) string {
	for _, path := range m.Missing {
		if t.previous.Store != "" && !slices.Contains(t.previous.Missing, path) {
			return path
		}
	}
	return ""
}

// commit makes m the folder's backup, and then deletes what only earlier ones needed.
func (t *target) commit(m Manifest) error {
	needed, folders := map[string]bool{}, map[string]bool{}
	for _, f := range m.Files {
		for name := filepath.Join(t.dir, f.Key); name != t.dir && !needed[name]; name = filepath.Dir(name) {
			needed[name], folders[filepath.Dir(name)] = true, true
		}
	}
	for folder := range folders {
		if err := disk.SyncFolders(folder); err != nil {
			return err
		}
	}
	text, err := encodeManifest(m)
	if err != nil {
		return err
	}
	if err := disk.WriteFile(filepath.Join(t.dir, manifestName), text); err != nil {
		return err
	}
	for _, name := range []string{arrivalsName, incomingName, warmFolder, coldFolder, otherFolder} {
		if err := prune(filepath.Join(t.dir, name), needed); err != nil {
			return fmt.Errorf("the backup is whole, but older files remain: %w", err)
		}
	}
	return nil
}

func prune(root string, needed map[string]bool) error {
	return filepath.WalkDir(root, func(name string, _ fs.DirEntry, err error) error {
		if err == nil && !needed[name] {
			return os.RemoveAll(name)
		} else if errors.Is(err, fs.ErrNotExist) { // a folder just removed, or one that never was
			return nil
		}
		return err
	})
}
