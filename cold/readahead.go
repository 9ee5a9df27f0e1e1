package cold

import (
	"bytes"
	"context"
	"io"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/tierq/tierq/internal/seal"
)

// maxWindow is the most that is fetched ahead in one segment: some twenty members of typical text.
const maxWindow = 512 << 10

// NewRemote is New for storage where each request is slow or costs money. While a
// segment is read in order, Read fetches ahead, keeping at most aheadBytes over all segments.
func NewRemote(o Objects, cacheBytes, aheadBytes int64, keys *seal.Keyring) *Archive {
	a := New(o, cacheBytes, keys)
	// New fails only for a size below one.
	a.windows, _ = lru.New[string, *window](int(max(1, aheadBytes/maxWindow)))
	return a
}

// withReadAhead returns the archive as Read sees it. Other methods read storage itself, so Verify never passes on a cached copy.
func (a *Archive) withReadAhead() *Archive {
	if a.windows == nil {
		return a
	}
	return &Archive{objects: readAhead{a.objects, a.windows}, sidecars: a.sidecars}
}

func (a *Archive) forgetWindow(name string) {
	if a.windows != nil {
		a.windows.Remove(name)
	}
}

// A window is the part of a segment that was fetched last.
type window struct {
	lock   *semaphore.Weighted // guards the rest; held across a fetch, so that concurrent readers share it
	offset int64
	data   []byte // replaced, never overwritten
}

type readAhead struct {
	Objects
	windows *lru.Cache[string, *window]
}

// Open fetches more than was asked for only when a read continues where the window ends. So a single look-up transfers nothing
// extra, and nor do reads of more segments at once than there are windows.
func (r readAhead) Open(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	if length > maxWindow {
		return r.Objects.Open(ctx, name, offset, length)
	}
	w, ok := r.windows.Get(name)
	if !ok {
		w = &window{lock: semaphore.NewWeighted(1)}
		if earlier, raced, _ := r.windows.PeekOrAdd(name, w); raced {
			w = earlier
		}
	}
	if err := w.lock.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer w.lock.Release(1)
	if held := int64(len(w.data)); offset < w.offset || offset+length > w.offset+held {
		const growth = 4
		size := length
		if offset >= w.offset && offset <= w.offset+held {
			size = max(length, min(growth*held, maxWindow))
		}
		if err := w.fill(ctx, r.Objects, name, offset, size); err != nil {
			return nil, err
		}
	}
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(w.data), offset-w.offset, length)), nil
}

func (w *window) fill(ctx context.Context, o Objects, name string, offset, size int64) error {
	source, err := o.Open(ctx, name, offset, size)
	if err != nil {
		return err
	}
	defer source.Close()
	data := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	if _, err := data.ReadFrom(source); err != nil {
		return err
	}
	w.offset, w.data = offset, data.Bytes()
	return nil
}
