package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/cluster"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/disk"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/recovery/backup"
	"github.com/tierq/tierq/recovery/check"
)

// unfinishedName is the name of the folder's marker until the restore is complete. So a server refuses the folder meanwhile, since
// it has files and no marker, and a second restore cannot create the file.
const unfinishedName = "RESTORE-UNFINISHED"

// RestoreConfig describes a restore.
type RestoreConfig struct {
	From       string // a folder or an s3:// URL
	DataDir    string
	ColdURL    string // empty: the archive goes into the data folder
	MasterKeys string // see seal.Open
	// RedisProgram is needed only for a cluster's backup.
	RedisProgram string
	Paused       bool
	Now          time.Time
	Progress     backup.Progress
	Checking     check.Progress
}

// Restored is a finished restore.
type Restored struct {
	backup.Manifest
	Queues  int
	Rewound []broker.Rewound
	Splits  []cluster.Split
	// Report is the check of the restored folder. Damage that was already in the backup does not undo the restore, because the
	// rest of that backup may be all that the operator has left.
	Report        check.Report
	SuspendedKeys int
	TokenFile     string // the operator's new token, if the backup has keys
}

// Restore makes a data folder from a backup. If it fails, it removes what it wrote.
func Restore(ctx context.Context, c RestoreConfig) (Restored, error) {
	from, err := backup.Open(ctx, c.From)
	if err != nil {
		return Restored{}, err
	}
	defer from.Close()
	r := newRestoration(c, from)
	if _, isCluster := from.Catalog(); isCluster {
		return r.run(ctx, r.copyKeys, r.readCatalog, r.copyFiles, r.merge, r.rewind, r.verify, r.finish)
	}
	return r.run(ctx, r.copyKeys, r.copyFiles, r.rewind, r.verify, r.finish)
}

func newRestoration(c RestoreConfig, from *backup.Reader) *restoration {
	r := &restoration{RestoreConfig: c, from: from, done: Restored{Manifest: from.Manifest}}
	r.owner, r.top = nearestOwner(c.DataDir)
	return r
}

func (r *restoration) run(ctx context.Context, steps ...func(context.Context) error) (Restored, error) {
	if err := claimForRestore(r.DataDir); err != nil {
		return Restored{}, err
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return Restored{}, errors.Join(fmt.Errorf("nothing was restored: %w", err), r.undo(context.WithoutCancel(ctx)))
		}
	}
	return r.done, nil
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
	_ = os.Chmod(dir, 0o700) // as in initFolder
	err := createFile(filepath.Join(dir, unfinishedName), func(w io.Writer) error {
		_, err := fmt.Fprintf(w, markerText, FolderFormat)
		return err
	})
	return errors.Join(err, disk.SyncFolders(dir))
}

type restoration struct {
	RestoreConfig
	from     *backup.Reader
	owner    owner  // of the data folder, or of its nearest ancestor that existed
	top      string // the data folder, or the highest folder that was made for it
	keys     *seal.Keyring
	catalog  *cluster.Catalog // of a cluster's backup
	objects  cold.Objects
	archived []string // the objects that may have been written
	done     Restored
}

// rewind prepares the restored queues to be served. It also suspends every key and makes a new operator's token, since the backup
// knows nothing of later revocations.
func (r *restoration) rewind(context.Context) error {
	db, err := rocks.Open(filepath.Join(r.DataDir, warmDir), rocks.Options{Keyring: r.keys})
	if err != nil {
		return err
	}
	r.done.Rewound, err = broker.Rewind(db, broker.RewindOptions{Now: r.Now, Pause: r.Paused})
	if r.done.Queues = len(r.done.Rewound); err == nil {
		r.done.SuspendedKeys, err = auth.Suspend(index.NewAccess(db))
	}
	if err = errors.Join(err, db.Close(), recordServed(r.DataDir, nil, check.Served{})); err != nil || r.done.SuspendedKeys == 0 {
		return err
	}
	r.done.TokenFile = filepath.Join(r.DataDir, OperatorTokenName)
	_, err = operatorToken(r.done.TokenFile)
	return err
}

// verify reads every message, since a file can match the manifest and yet have been damaged before the backup.
func (r *restoration) verify(ctx context.Context) (err error) {
	c := Config{DataDir: r.DataDir}.withDefaults()
	archive := cold.New(r.objects, splitMemory(c.Memory).sidecars, r.keys)
	r.done.Report, err = check.RunRestored(ctx, check.Folder{
		HotDir: filepath.Join(r.DataDir, hotDir), WarmDir: filepath.Join(r.DataDir, warmDir),
		Archive: archive, ColdPrefix: coldPrefix(c, r.objects),
		Rocks: rocks.Options{Keyring: r.keys},
	}, r.Checking)
	// A backup leaves a bad sidecar out. An import needs them all, and accepts no damage. In any other folder the server makes them again.
	found := r.done.Report.Findings
	r.done.Report.Findings = slices.DeleteFunc(slices.Clone(found), func(f check.Finding) bool { return f.Kind == check.BadSidecar })
	if err != nil || r.done.Report.Err() != nil || r.ColdURL != "" {
		return err
	}
	for _, f := range found {
		for _, segment := range f.Ranges {
			err = errors.Join(err, check.RebuildSidecar(ctx, archive, segment))
		}
	}
	return err
}

func (r *restoration) finish(context.Context) error {
	if os.Geteuid() == rootID && r.owner.uid != rootID { // root is restoring into a service's folder
		if err := chownTree(r.top, r.owner); err != nil {
			return err
		}
	}
	if err := disk.SyncParent(r.DataDir); err != nil {
		return err
	}
	if err := os.Rename(filepath.Join(r.DataDir, unfinishedName), filepath.Join(r.DataDir, markerName)); err != nil {
		return err
	}
	return disk.SyncFolders(r.DataDir)
}

// copyKeys comes first, so that a missing master key is found before the long part.
func (r *restoration) copyKeys(ctx context.Context) (err error) {
	for _, file := range r.from.Files {
		if !file.IsKey() {
			continue
		}
		if err := createFile(filepath.Join(r.DataDir, file.Path), func(w io.Writer) error { return r.from.CopyTo(ctx, w, file) }); err != nil {
			return err
		}
	}
	r.keys, err = Config{DataDir: r.DataDir, MasterKeys: r.MasterKeys}.openKeyring(ctx)
	return err
}

func (r *restoration) copyFiles(ctx context.Context) (err error) {
	for _, name := range []string{warmDir, coldDir} {
		if err := os.Mkdir(filepath.Join(r.DataDir, name), 0o700); err != nil {
			return err
		}
	}
	location := newColdLocation(r.ColdURL)
	if r.objects, err = location.open(r.DataDir, true); err != nil {
		return err
	}
	if location.URL != "" {
		if err := errors.Join(probeBucket(ctx, r.objects), location.write(r.DataDir)); err != nil {
			return err
		}
	}
	bar := r.Progress.Start("restoring", r.from.Bytes())
	for _, file := range r.from.Files {
		write := func(w io.Writer) error { return r.from.CopyTo(ctx, io.MultiWriter(w, bar), file) }
		switch name, isCold := file.ColdName(); {
		case isCold:
			r.archived = append(r.archived, name)
			err = putVerified(ctx, r.objects, name, write)
		case file.Shard != "":
			if err = os.MkdirAll(filepath.Join(r.shardDir(file.Shard), warmDir), 0o700); err == nil {
				err = createFile(filepath.Join(r.shardDir(file.Shard), file.Path), write)
			}
		case file.InTier():
			err = createFile(filepath.Join(r.DataDir, file.Path), write)
		default:
			err = write(io.Discard)
		}
		if err != nil {
			return err
		}
	}
	return disk.SyncFolders(filepath.Join(r.DataDir, warmDir))
}

// undo removes what the restore wrote. The marker goes last, so that a server refuses the folder if anything remains.
func (r *restoration) undo(ctx context.Context) (err error) {
	var remote error
	for i := 0; i < len(r.archived) && r.ColdURL != "" && remote == nil; i++ {
		if remote = r.objects.Remove(ctx, r.archived[i]); remote != nil {
			remote = fmt.Errorf("objects may remain in the bucket: %w", remote)
		}
	}
	for _, name := range []string{markerName, restoreScratch, warmDir, coldDir, locationName, servedName, OperatorTokenName, seal.KeyringName, seal.MasterKeyName, unfinishedName} {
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
