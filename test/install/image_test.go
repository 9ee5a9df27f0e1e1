//go:build install

package install

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// lastStage has the arguments of each kind of instruction after the Dockerfile's last FROM.
func lastStage(t *testing.T) (stage map[string][]string) {
	t.Helper()
	for line := range strings.Lines(read(t, inRepository(t, "Dockerfile"))) {
		instruction, arguments, _ := strings.Cut(strings.TrimSpace(line), " ")
		if instruction == "FROM" {
			stage = map[string][]string{}
		}
		stage[instruction] = append(stage[instruction], arguments)
	}
	return stage
}

// shellForm turns the JSON list in an instruction into quoted words.
func shellForm(t *testing.T, arguments string) string {
	t.Helper()
	var words []string
	_, list, _ := strings.Cut(arguments, "[")
	require.NoError(t, json.Unmarshal([]byte("["+list), &words))
	return "'" + strings.Join(words, "' '") + "'"
}

// testImage needs no Docker: it runs the last stage's commands in a Debian system, and has
// systemd impose the limits of compose.yaml. The prefix stands for the first stage's result.
func testImage(t *testing.T, prefix string) {
	const rootToken = "a-root-token-that-is-long-enough"
	stage := lastStage(t)
	root := newRoot(t, strings.TrimSuffix(strings.TrimPrefix(stage["FROM"][0], "debian:"), "-slim"))
	write(t, root+"/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n") // as in Debian's images: start no service
	run(t, root, "chmod", "+x", "usr/sbin/policy-rc.d")
	for _, script := range stage["RUN"] {
		output(t, exec.Command("chroot", root, "env", searchPath, "sh", "-c", script))
	}
	run(t, "", "cp", "-R", prefix+"/.", root+"/usr/local")

	s := boot(t, root)
	user, group, _ := strings.Cut(stage["USER"][0], ":")
	require.NotEqual(t, "0", s.sh(t, "id -u "+user))
	start := fmt.Sprintf("systemd-run --uid %s --gid %s -p ProtectSystem=strict -p ReadWritePaths=%s -p CapabilityBoundingSet= -p NoNewPrivileges=yes",
		user, group, stage["VOLUME"][0])
	serve := fmt.Sprintf("%s %s %s", stage["ENV"][0], shellForm(t, stage["ENTRYPOINT"][0]), shellForm(t, stage["CMD"][0]))
	health := shellForm(t, stage["HEALTHCHECK"][0])

	require.Contains(t, s.sh(t, "! "+start+" --wait --pipe env "+serve+" 2>&1"), "Set TIERQ_ROOT_TOKEN")
	require.Regexp(t, `v=([89]|\d\d)\.`, s.sh(t, "redis-server --version"), "a cluster needs WAITAOF")
	require.Error(t, s.command(health).Run())
	s.sh(t, start+" env TIERQ_ROOT_TOKEN="+rootToken+" TIERQ_KEYS=shop:"+keyID+":"+keySecret+":admin "+serve)
	s.await(t, health)
	s.fill(t, "TIERQ_TOKEN="+token+" tierq", "orders")
	s.drain(t, "TIERQ_TOKEN="+token+" tierq", "orders")
}
