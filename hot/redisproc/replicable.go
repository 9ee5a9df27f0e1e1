package redisproc

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tierq/tierq/hot/redisconn"
)

// bundledName is the Redis that comes with tierq, in the same folder, for systems whose own is too old for a cluster.
const bundledName = "tierq-redis"

var versionField = regexp.MustCompile(`\bv=(\S+)`)

// FindReplicable returns a Redis that a cluster can use: the named one, or else the first fit one on PATH or beside this program.
func FindReplicable(ctx context.Context, program string) (string, error) {
	candidates := []string{program}
	if self, _ := os.Executable(); program == "" {
		candidates = []string{"redis-server", "valkey-server", filepath.Join(filepath.Dir(self), bundledName)}
	}
	var unfit []string
	for _, name := range candidates {
		path, err := findProgram(name)
		if err != nil && program != "" {
			return "", err
		} else if err != nil {
			continue
		}
		output, _ := exec.CommandContext(ctx, path, "--version").Output() // a program that fails has no version either
		version := "unknown"
		if found := versionField.FindSubmatch(output); found != nil {
			version = string(found[1])
		}
		if redisconn.OldestReplicated.Admits(version) {
			return path, nil
		}
		unfit = append(unfit, fmt.Sprintf(", and the version of %s is %s", path, version))
	}
	return "", fmt.Errorf("a cluster needs Redis %s or later, or Valkey, for the command WAITAOF%s: install one, and name it in redis-program",
		redisconn.OldestReplicated, strings.Join(unfit, ""))
}
