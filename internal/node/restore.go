package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/check"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/internal/backup"
	"github.com/tierq/tierq/internal/disk"
	"github.com/tierq/tierq/internal/rocks"
)

// unfinishedName is the folder's marker until a restore is complete. A server refuses
// a folder that has files but no marker, and only one restore can create this file.
const unfinishedName = "RESTORE-UNFINISHED"

// RestoreConfig describes a restore.
type RestoreConfig struct {
	From, DataDir string
	ColdURL       string // empty: the archive goes into the data folder
	Paused        bool
	Now           time.Time
	Progress      backup.Progress
}

// Restored is a finished restore.
type Restored struct {
	backup.Manifest
	Queues []broker.Rewound
}

// Restore makes a data folder of a backup. If it fails, it takes back what it wrote.
func Restore(ctx context.Context, c RestoreConfig) (Restored, error) {
	from, err := backup.Open(c.From)
	if err != nil {
		return Restored{}, err
	}
	defer from.Close()
	heir := nearestOwner(c.DataDir)
	if err := claimForRestore(c.DataDir); err != nil {
		return Restored{}, err
	}
	r := &restoration{RestoreConfig: c, from: from}
	queues, err := r.run(ctx)
	if err == nil && os.Geteuid() == rootID && heir.uid != rootID { // a restore under sudo, for a service
		err = giveFolder(c.DataDir, heir)
	}
	if err != nil {
		return Restored{}, errors.Join(fmt.Errorf("nothing was restored: %w", err), r.undo(context.WithoutCancel(ctx)))
	}
	return Restored{Manifest: from.Manifest, Queues: queues}, nil
}

func claimForRestore(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("make the data folder %q: %w", dir, err)
	}
	if _, err := os.Stat(filepath.Join(dir, unfinishedName)); err == nil {
		return fmt.Errorf("%s holds a restore that is running or was interrupted: once none is running, empty the folder", dir)
	}
	if err := checkEmpty(dir); err != nil {
		if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
			return err
		}
		return fmt.Errorf("%s is not empty: a restore goes only into a new or empty folder", dir)
	}
	_ = os.Chmod(dir, 0o700) // as in furnishFolder
	err := createFile(filepath.Join(dir, unfinishedName), func(w io.Writer) error {
		_, err := fmt.Fprintf(w, markerText, folderFormat)
		return err
	})
	return errors.Join(err, disk.SyncFolders(dir))
}

type restoration struct {
	RestoreConfig
	from     *backup.Folder
	objects  cold.Objects
	archived []string // the objects that may have been written
}

func (r *restoration) run(ctx context.Context) ([]broker.Rewound, error) {
	if err := r.copyFiles(ctx); err != nil {
		return nil, err
	}
	db, err := rocks.Open(filepath.Join(r.DataDir, warmDir), rocks.Options{})
	if err != nil {
		return nil, err
	}
	queues, err := broker.Rewind(db, broker.RewindOptions{Now: r.Now, Pause: r.Paused})
	if err = errors.Join(err, db.Close(), recordServed(r.DataDir, nil, check.Served{})); err != nil {
		return nil, err
	}
	if err := disk.SyncParent(r.DataDir); err != nil {
		return nil, err
	}
	if err := os.Rename(filepath.Join(r.DataDir, unfinishedName), filepath.Join(r.DataDir, markerName)); err != nil {
		return nil, err
	}
	return queues, disk.SyncFolders(r.DataDir)
}

func (r *restoration) copyFiles(ctx context.Context) (err error) {
	for _, name := range []string{warmDir, coldDir} {
		if err := os.Mkdir(filepath.Join(r.DataDir, name), 0o700); err != nil {
			return err
		}
	}
	place := newPlace(r.ColdURL)
	if r.objects, err = place.open(r.DataDir, true); err != nil {
		return err
	}
	if place.URL != "" {
		if err := place.write(r.DataDir); err != nil {
			return err
		}
	}
	bar := r.Progress.Start("restoring", r.from.Bytes())
	for _, file := range r.from.Files {
		write := func(w io.Writer) error { return r.from.CopyTo(ctx, io.MultiWriter(w, bar), file) }
		if name, isCold := file.ColdName(); isCold {
			r.archived = append(r.archived, name)
			err = putVerified(ctx, r.objects, name, write)
		} else {
			err = createFile(filepath.Join(r.DataDir, file.Path), write)
		}
		if err != nil {
			return err
		}
	}
	return disk.SyncFolders(filepath.Join(r.DataDir, warmDir))
}

// undo removes the unfinished marker last, so that whatever remains is still refused.
func (r *restoration) undo(ctx context.Context) (err error) {
	var remote error
	for i := 0; i < len(r.archived) && r.ColdURL != "" && remote == nil; i++ {
		if remote = r.objects.Remove(ctx, r.archived[i]); remote != nil {
			remote = fmt.Errorf("objects may remain in the bucket: %w", remote)
		}
	}
	for _, name := range []string{markerName, warmDir, coldDir, placeName, servedName, OperatorTokenName, unfinishedName} {
		if err == nil {
			err = os.RemoveAll(filepath.Join(r.DataDir, name))
		}
	}
	return errors.Join(remote, err)
}

func createFile(name string, write func(io.Writer) error) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Sync(), file.Close())
}
