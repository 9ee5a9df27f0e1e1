package cluster

import (
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/cold"
)

// overwriting is a bucket whose server ignores If-None-Match.
type overwriting struct{ cold.Objects }

func (o overwriting) Put(ctx context.Context, name string, write func(io.Writer) error) error {
	if err := o.Remove(ctx, name); err != nil {
		return err
	}
	return o.Objects.Put(ctx, name, write)
}

func TestABucketThatOverwritesIsRefused(t *testing.T) {
	folder, err := cold.OpenFolder(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, checkCreateOnly(t.Context(), folder))
	require.ErrorContains(t, checkCreateOnly(t.Context(), overwriting{folder}), "create-only")
}
