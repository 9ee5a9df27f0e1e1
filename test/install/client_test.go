package install

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/servertest"
)

func TestAnotherModuleUsesTheClientWithoutCgo(t *testing.T) {
	const tierq = "github.com/tierq/tierq"
	module := t.TempDir()
	require.NoError(t, os.CopyFS(module, os.DirFS("testdata/outside")))
	write(t, filepath.Join(module, "go.sum"), read(t, inRepository(t, "go.sum")))
	t.Setenv("CGO_ENABLED", "0")
	// The caller's compiler flags stay, so that what is in the build cache is of use. Its go.mod does not.
	t.Setenv("GOFLAGS", os.Getenv("GOFLAGS")+" -modfile= -mod=mod -buildvcs=false")
	run(t, module, "go", "mod", "init", "example.com/outside")
	run(t, module, "go", "mod", "edit", "-require="+tierq+"@v0.0.0", "-replace="+tierq+"="+inRepository(t, "."))
	run(t, module, "go", "build")

	linked := run(t, module, "go", "version", "-m", "outside")
	require.Contains(t, linked, "CGO_ENABLED=0")
	require.NotRegexp(t, "grocksdb|go-redis|etcd|minio", linked, "the client brings the server's dependencies")
	require.Equal(t, "hello, 0 failed", run(t, module, "./outside", servertest.Start(t, server.Config{}).URL))
}
