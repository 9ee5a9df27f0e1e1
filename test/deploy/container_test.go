package deploy

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/server/config"
)

const (
	repository = "../.."
	rootToken  = "a-root-token-that-is-long-enough"
	// longestStop is how many seconds a node may take to hand over its shards and stop.
	longestStop = 25
)

// tool runs a program from .tools at the top of the repository, with no variables but the given ones.
func tool(t *testing.T, program string, variables []string, args ...string) ([]byte, error) {
	t.Helper()
	path, err := filepath.Abs(filepath.Join(repository, ".tools", program))
	require.NoError(t, err)
	require.FileExists(t, path, `run "scripts/setup test"`)
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Dir, cmd.Stderr, cmd.Env = repository, &stderr, append([]string{"HOME=" + t.TempDir()}, variables...)
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s%s", err, output, &stderr)
	}
	return output, err
}

// container is what tierq finds when it starts in one.
type container struct {
	variables map[string]string
	files     map[string]string // the contents of those under /etc, by path
}

// load returns the settings of a server that starts in c, on top of those in the Dockerfile.
func (c container) load(t *testing.T) (loaded config.Config) {
	t.Helper()
	root := t.TempDir()
	for path, text := range c.files {
		require.NoError(t, os.MkdirAll(filepath.Dir(root+path), 0o700))
		require.NoError(t, os.WriteFile(root+path, []byte(text), 0o600))
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "TIERQ_") {
			t.Setenv(name, "")
		}
	}
	_, imageVariables, _ := strings.Cut(read(t, repository+"/Dockerfile"), "\nENV ")
	imageVariables, _, _ = strings.Cut(imageVariables, "\n")
	for variable := range strings.FieldsSeq(imageVariables) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	command := &cli.Command{Flags: config.Flags(), Action: func(_ context.Context, command *cli.Command) (err error) {
		loaded, err = config.Load(command)
		return err
	}}
	settings := []string{"TIERQ_TOKEN_FILE"} // the other commands read that one
	for _, flag := range command.Flags {
		settings = append(settings, "TIERQ_"+strings.ToUpper(strings.ReplaceAll(flag.Names()[0], "-", "_")))
	}
	for name, value := range c.variables {
		if strings.HasPrefix(name, "TIERQ_") { // the loader ignores a misspelt variable
			require.Contains(t, settings, name)
		}
		if strings.HasPrefix(value, "/etc/") {
			value = root + value
			require.FileExists(t, value, name)
		}
		t.Setenv(name, value)
	}
	require.NoError(t, command.Run(t.Context(), []string{"serve"}))
	require.Equal(t, rootToken, loaded.RootToken)
	require.Equal(t, "0.0.0.0:9324", loaded.Listen)
	return loaded
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}
