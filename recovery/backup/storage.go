package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const copyBuffer = 256 << 10

// ErrDamaged means that a file of a backup is missing, or differs from its manifest.
var ErrDamaged = errors.New("the backup is damaged")

// A storage holds one backup: it is a folder, or a prefix of a bucket. Its files are named by their keys.
type storage interface {
	// locate returns the path or URL of a key, for use in messages.
	locate(key string) string
	// open reads a file. A missing one is fs.ErrNotExist.
	open(ctx context.Context, key string) (io.ReadCloser, error)
	// readManifest returns the text of the manifest, or fs.ErrNotExist.
	readManifest(ctx context.Context) ([]byte, error)
	// lockForRestore keeps backups from changing the storage, where it can.
	lockForRestore() error

	// claim prepares for a backup. It refuses a storage that holds anything else, since a backup deletes what it does not need.
	claim(ctx context.Context) error
	// arrivals returns a line of JSON for each file that an unfinished backup has accepted, so that the next one can resume.
	arrivals(ctx context.Context) ([]byte, error)
	// begin is called after the server has agreed to the backup, and before the first file.
	begin(ctx context.Context) error
	// incoming returns an empty file to receive the next file into. The storage closes it.
	incoming() (*os.File, error)
	// accept stores the incoming file under its key, and adds it to the arrivals.
	accept(ctx context.Context, f File) error
	// publish replaces the manifest in one step, once all of its files are durable.
	publish(ctx context.Context, files []File, manifest []byte) error
	// prune deletes the list of arrivals, and every backup file that is not among files.
	prune(ctx context.Context, files []File) error

	io.Closer
}

// IsBucket reports whether the location of a backup is a bucket's URL, rather than a path.
func IsBucket(location string) bool {
	return strings.HasPrefix(strings.ToLower(strings.TrimSpace(location)), "s3:")
}

func openStorage(location string) (storage, error) {
	if IsBucket(location) {
		return openBucket(location)
	}
	return &folder{dir: filepath.Clean(location)}, nil
}

// Progress starts a stage of about the given size. The caller writes the bytes that it processes to the result.
type Progress func(stage string, bytes int64) io.Writer

// Start calls p, unless p is nil or the stage is empty.
func (p Progress) Start(stage string, bytes int64) io.Writer {
	if p == nil || bytes <= 0 {
		return io.Discard
	}
	return p(stage, bytes)
}

// Reader reads a finished backup.
type Reader struct {
	Manifest
	storage storage
}

// Open reads the manifest in a folder or a bucket, which may be read-only.
func Open(ctx context.Context, location string) (*Reader, error) {
	p, err := openStorage(location)
	if err != nil {
		return nil, err
	}
	r := &Reader{storage: p}
	if err = p.lockForRestore(); err == nil {
		r.Manifest, err = readManifest(ctx, p)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s holds no finished backup: it has no %s", p.locate(""), manifestName)
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return r, nil
}

// Shard returns the part of a cluster's backup that has the keys and one shard, as if that were a single node. Do not close it.
func (r *Reader) Shard(name string) *Reader {
	part := &Reader{Manifest: Manifest{Store: r.Store, At: r.At}, storage: r.storage}
	for _, f := range r.Files {
		if f.Shard == name || f.IsKey() {
			f.Shard = ""
			part.Files = append(part.Files, f)
		}
	}
	return part
}

// Close releases the backup.
func (r *Reader) Close() error { return r.storage.Close() }

// CopyTo writes a file to w. If the error is ErrDamaged, what it wrote must not be used.
func (r *Reader) CopyTo(ctx context.Context, w io.Writer, file File) error {
	return copyVerified(ctx, w, r.storage, file)
}

func copyVerified(ctx context.Context, w io.Writer, p storage, f File) error {
	file, err := p.open(ctx, f.Key)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %s is missing", ErrDamaged, p.locate(f.Key))
	} else if err != nil {
		return err
	}
	defer file.Close()
	read := newChecksummer()
	if _, err := io.Copy(io.MultiWriter(w, read), cancellable{ctx, file}); err != nil {
		return fmt.Errorf("copy %s: %w", p.locate(f.Key), err)
	}
	if !read.matches(f) {
		return fmt.Errorf("%w: %s does not have the size and hash that the manifest gives", ErrDamaged, p.locate(f.Key))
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
