package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

const (
	folderMode = 0o700
	fileMode   = 0o600
	copyBuffer = 256 << 10
)

// ErrDamaged means that a file of a backup is missing, or differs from its manifest.
var ErrDamaged = errors.New("the backup is damaged")

// Progress starts a stage of about so many bytes, which are then written to the result.
type Progress func(stage string, bytes int64) io.Writer

// Start is safe to call on nil.
func (p Progress) Start(stage string, bytes int64) io.Writer {
	if p == nil || bytes <= 0 {
		return io.Discard
	}
	return p(stage, bytes)
}

// Folder is a finished backup, which no new backup can replace until it is closed.
type Folder struct {
	Manifest
	dir  string
	lock *flock.Flock
}

// Open reads the manifest in dir, which may be read-only.
func Open(dir string) (*Folder, error) {
	f := &Folder{dir: dir, lock: flock.New(filepath.Join(dir, lockName), flock.SetFlag(os.O_RDONLY))}
	// Without a lock file, or on a medium without locks, the hashes still notice any change.
	locked, err := f.lock.TryRLock()
	if err == nil && !locked {
		return nil, fmt.Errorf("a backup is being written to %s: wait for it", dir)
	}
	if f.Manifest, err = readManifest(dir); errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s holds no finished backup: it has no %s", dir, manifestName)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Close releases the folder.
func (f *Folder) Close() error { return f.lock.Close() }

// CopyTo writes a file to w. If the error is ErrDamaged, what it wrote must not be used.
func (f *Folder) CopyTo(ctx context.Context, w io.Writer, file File) error {
	return copyVerified(ctx, w, f.dir, file)
}

func copyVerified(ctx context.Context, w io.Writer, dir string, f File) error {
	name := filepath.Join(dir, f.Key)
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %s is missing", ErrDamaged, name)
	} else if err != nil {
		return err
	}
	defer file.Close()
	read := newMeter()
	if _, err := io.Copy(io.MultiWriter(w, read), cancellable{ctx, file}); err != nil {
		return err
	}
	if !read.matches(f) {
		return fmt.Errorf("%w: %s does not have the size and hash that the manifest gives", ErrDamaged, name)
	}
	return nil
}

type cancellable struct {
	ctx    context.Context
	reader io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.reader.Read(p)
}
