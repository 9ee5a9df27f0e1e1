// Package bucket keeps objects in an S3-compatible bucket: the cold tier's in a Bucket, and plain files in a Prefix.
//
// Invariant: a Bucket touches nothing outside its own folder, and reports an object as missing only after it has seen that folder's
// marker object. So an outage, a refusal, a missing bucket or the wrong server never looks like damage.
package bucket

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math"
	"net/http"
	"path"
	"strings"
	"sync/atomic"

	"github.com/minio/minio-go/v7"
)

const (
	markerName  = "STORE"
	asideFolder = "set-aside"
)

// Options say which part of a Location belongs to one store, such as one data folder.
type Options struct {
	// Folder lies below the location's prefix. No two stores may share one.
	Folder string
	// Fresh means that the store has nothing there yet, so the marker may be made.
	Fresh bool
	// Scratch is a local folder that holds each object while it is uploaded.
	Scratch string
}

// Bucket implements cold.Objects in one folder of a bucket. It is safe for concurrent use.
type Bucket struct {
	connection
	scratch string
	fresh   atomic.Bool
}

// Open returns the Bucket in a folder of l. It makes no request, so it succeeds while the bucket is down.
func Open(l Location, o Options) (*Bucket, error) {
	if !isName(o.Folder) {
		return nil, fmt.Errorf("open %s: %q is not a folder's name: %w", l, o.Folder, fs.ErrInvalid)
	}
	c, err := connect(l, path.Join(l.Prefix, o.Folder)+"/")
	if err != nil {
		return nil, err
	}
	b := &Bucket{connection: c, scratch: o.Scratch}
	b.fresh.Store(o.Fresh)
	return b, nil
}

// Open reads part of an object with one request.
func (b *Bucket) Open(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	if err := checkName(ctx, name); err != nil {
		return nil, err
	}
	var options minio.GetObjectOptions
	if length > math.MaxInt32 { // not every server takes so large a number
		options.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	} else {
		options.Set("Range", fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
	}
	body, _, header, err := b.client.GetObject(ctx, b.bucket, b.root+name, options)
	switch {
	case status(err) == http.StatusRequestedRangeNotSatisfiable:
		return http.NoBody, nil
	case err != nil:
		return nil, b.readError(ctx, name, err)
	case offset > 0 && !strings.HasPrefix(header.Get("Content-Range"), fmt.Sprintf("bytes %d-", offset)):
		return nil, b.wrap("read", name, errors.Join(errors.New("the server ignored the range"), body.Close()))
	}
	return struct {
		io.Reader
		io.Closer
	}{io.LimitReader(body, length), body}, nil
}

// Size is an object's length.
func (b *Bucket) Size(ctx context.Context, name string) (int64, error) {
	if err := checkName(ctx, name); err != nil {
		return 0, err
	}
	info, err := b.client.StatObject(ctx, b.bucket, b.root+name, minio.StatObjectOptions{})
	if err != nil {
		return 0, b.readError(ctx, name, err)
	}
	return info.Size, nil
}

// List yields the names below folder, which it fetches a page at a time.
func (b *Bucket) List(ctx context.Context, folder string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		err := b.checkMarker(ctx)
		if err == nil {
			err = b.list(ctx, folder, func(name string, _ int64) bool { return yield(name, nil) })
		}
		if err != nil {
			yield("", err)
		}
	}
}

// Remove deletes an object. It checks the marker first, because the wrong server would also report success.
func (b *Bucket) Remove(ctx context.Context, name string) error {
	if err := checkName(ctx, name); err != nil {
		return err
	}
	if err := b.checkMarker(ctx); err != nil {
		return err
	}
	return b.remove(ctx, name)
}

// SetAside copies an object within the bucket, under a name never used before, and deletes the original.
func (b *Bucket) SetAside(ctx context.Context, name string) error {
	if _, err := b.Size(ctx, name); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	target := path.Join(asideFolder, rand.Text(), name)
	_, err := b.client.Client.CopyObject(ctx,
		minio.CopyDestOptions{Bucket: b.bucket, Object: b.root + target}, minio.CopySrcOptions{Bucket: b.bucket, Object: b.root + name})
	if err == nil {
		_, err = b.Size(ctx, target) // S3 can report a failed copy with status 200
	}
	if err != nil {
		return b.wrap("set aside", name, err)
	}
	return b.Remove(ctx, name)
}

// Ping checks, with one read, that the bucket answers and is the right one. It writes nothing, not even a new store's marker.
func (b *Bucket) Ping(ctx context.Context) error { return b.visitMarker(ctx, false) }

// checkMarker proves that the bucket is there and is the one that has the store's objects.
func (b *Bucket) checkMarker(ctx context.Context) error { return b.visitMarker(ctx, true) }

func (b *Bucket) visitMarker(ctx context.Context, mayCreate bool) error {
	fresh := b.fresh.Load()
	// Unlike HEAD, GET says whether it is the object or the bucket that is missing.
	body, _, _, err := b.client.GetObject(ctx, b.bucket, b.root+markerName, minio.GetObjectOptions{})
	switch {
	case err == nil:
		_, _ = io.CopyN(io.Discard, body, 1<<10) // so that the connection is used again
		err = body.Close()
	case isNoSuchKey(err) && fresh && !mayCreate:
		return nil
	case isNoSuchKey(err) && fresh:
		const text = "This folder belongs to one tierq data folder. Do not change it.\n"
		_, err = b.client.Client.PutObject(ctx, b.bucket, b.root+markerName, strings.NewReader(text), int64(len(text)),
			minio.PutObjectOptions{ContentType: "text/plain", SendContentMd5: true})
	case isNoSuchKey(err):
		return fmt.Errorf("%s%s is missing, so this is not the bucket that has the archive: check cold-url. "+
			"If the archive really is lost, upload any file under that name", b, markerName)
	}
	if err != nil {
		return fmt.Errorf("reach %s: %w", b, err)
	}
	b.fresh.Store(false)
	return nil
}

func (b *Bucket) readError(ctx context.Context, name string, err error) error {
	if isNoSuchKey(err) {
		if err := b.checkMarker(ctx); err != nil {
			return err
		}
		err = fs.ErrNotExist
	}
	return b.wrap("read", name, err)
}

func checkName(ctx context.Context, name string) error {
	if !isName(name) {
		return fmt.Errorf("%q is not a name inside the cold tier: %w", name, fs.ErrInvalid)
	}
	return ctx.Err()
}

func status(err error) int { return minio.ToErrorResponse(err).StatusCode }

func isNoSuchKey(err error) bool { return minio.ToErrorResponse(err).Code == minio.NoSuchKey }
