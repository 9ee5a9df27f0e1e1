package s3test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// weed is a running SeaweedFS: master, volume server, filer and S3 gateway in one process.
type weed struct {
	address string
	log     string
	exited  chan struct{}
}

func startWeed(t testing.TB) *weed {
	t.Helper()
	dir := t.TempDir()
	identities := fmt.Sprintf(`{"identities": [{"name": "test", "actions": ["Admin", "Read", "Write", "List"],
		"credentials": [{"accessKey": %q, "secretKey": %q}]}]}`, AccessKey, SecretKey)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "s3.json"), []byte(identities), 0o600))
	args := []string{
		"-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.minFreeSpace=1MiB", "-volume.preStopSeconds=0",
		"-filer", "-filer.localSocket=filer.sock", "-s3", "-s3.config=s3.json", "-s3.localSocket=s3.sock", "-s3.port.iceberg=0",
	}
	ports := freePorts(t, 8)
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		args = append(args, fmt.Sprintf("-%s.port=%d", part, ports[2*i]), fmt.Sprintf("-%s.port.grpc=%d", part, ports[2*i+1]))
		// SeaweedFS has no flag for where these sockets go.
		t.Cleanup(func() { _ = os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", part, ports[2*i+1])) })
	}
	w := &weed{address: fmt.Sprint("127.0.0.1:", ports[0]), log: filepath.Join(dir, "log"), exited: make(chan struct{})}
	log, err := os.Create(w.log)
	require.NoError(t, err)
	defer log.Close()

	cmd := exec.Command(findWeed(t), args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	cmd.Env = []string{"HOME=" + dir, "TMPDIR=" + dir}
	cmd.SysProcAttr = endWithParent()
	require.NoError(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // it only ever ends by being killed, or by failing to start, which await reports
		close(w.exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-w.exited
	})
	return w
}

func (w *weed) await(t testing.TB, ready func() error) {
	t.Helper()
	deadline := time.After(90 * time.Second)
	for err := ready(); err != nil; err = ready() {
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-deadline:
		case <-w.exited:
		}
		log, _ := os.ReadFile(w.log)
		t.Fatalf("SeaweedFS did not start: %v\n%s", err, log[max(0, len(log)-4000):])
	}
}

// findWeed looks in .tools, at or above the working directory, and then in PATH.
func findWeed(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	require.NoError(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if path, err := exec.LookPath(filepath.Join(dir, ".tools", "seaweedfs", "bin", "weed")); err == nil {
			return path
		}
	}
	path, err := exec.LookPath("weed")
	require.NoError(t, err, `this test needs SeaweedFS: run "scripts/setup test"`)
	return path
}

func freePorts(t testing.TB, n int) (ports []int) {
	t.Helper()
	for range n {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		require.NoError(t, err)
		defer listener.Close() // held until all are chosen, so that they differ
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports
}
