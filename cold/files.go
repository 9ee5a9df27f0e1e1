package cold

import (
	"context"
	"io"
	"math"
)

// Files names the objects of the segment called name: itself, then its sidecar.
func Files(name string) [2]string { return [2]string{name, SidecarOf(name)} }

// CopyTo writes a whole object to w.
func CopyTo(ctx context.Context, w io.Writer, o Objects, name string) error {
	r, err := o.Open(ctx, name, 0, math.MaxInt64)
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = io.Copy(w, r)
	return err
}
