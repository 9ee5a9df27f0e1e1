// Package setup tests scripts/setup on a machine that has almost nothing.
package setup

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// runSetup runs a copy of the script. The installers that it finds only print their arguments, and it cannot download Go.
func runSetup(t *testing.T, mode string, installers ...string) (output string, err error) {
	t.Helper()
	root := t.TempDir()
	bin := filepath.Join(root, "bin")
	require.NoError(t, os.CopyFS(filepath.Join(root, "scripts"), os.DirFS("../../scripts")))
	require.NoError(t, os.Mkdir(bin, 0o700))
	for _, name := range []string{"bash", "dirname", "env", "go", "sort"} {
		path, err := exec.LookPath(name)
		require.NoError(t, err)
		require.NoError(t, os.Symlink(path, filepath.Join(bin, name)))
	}
	for _, name := range installers {
		require.NoError(t, os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\necho "+name+` "$@"`), 0o700)) //nolint:gosec // a program
	}
	cmd := exec.CommandContext(t.Context(), filepath.Join(root, "scripts", "setup"), mode)
	cmd.Env = []string{"PATH=" + bin, "HOME=" + root}
	text, err := cmd.CombinedOutput()
	return string(text), err
}

func TestWithoutMicromambaItStopsBeforeInstallingAnything(t *testing.T) {
	output, err := runSetup(t, "test", "sudo", "apt-get")
	require.Error(t, err)
	require.Regexp(t, `^setup: install micromamba .*: seaweedfs=\S+ redis-server=\S+ duckdb-cli=\S+ opentofu=\S+ terraform-provider-aws=\S+ kubernetes-helm=\S+ docker-compose=\S+\n$`, output)
}

func TestBuildingNeedsOnlyDebiansPackages(t *testing.T) {
	output, err := runSetup(t, "build", "sudo", "apt-get")
	require.NoError(t, err, output)
	require.Contains(t, output, "setup: installing with apt-get: g++ librocksdb-dev redis-server\n")
}

func TestTheClustersToolsComeFromCondaForge(t *testing.T) {
	output, err := runSetup(t, "cluster", "sudo", "apt-get", "micromamba")
	require.NoError(t, err, output)
	for _, tool := range []string{"seaweedfs", "redis", "etcd"} {
		require.Regexp(t, `micromamba create .*/\.tools/`+tool+` --override-channels -c conda-forge `+tool, output)
	}
	require.NotContains(t, output, "duckdb")
	require.NotContains(t, output, "etcd-server")
}
