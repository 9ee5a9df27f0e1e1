//go:build install

package install

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// buildReleases leaves in a folder what "make install" makes, and two releases. It then deletes its clone.
func buildReleases(t *testing.T, into string) (commit string) {
	t.Helper()
	clone := filepath.Join(t.TempDir(), "a clone")
	run(t, "", "git", "clone", "--quiet", "file://"+inRepository(t, "."), clone)
	commit = run(t, clone, "git", "rev-parse", "HEAD")
	run(t, clone, "make", "install", "PREFIX="+into+"/installed")
	for name, version := range map[string]string{"old": "1.0.0-rc1", "new": "1.0.0"} {
		run(t, clone, "make", "dist", "VERSION="+version)
		run(t, clone+"/dist", "sha256sum", "--check", "SHA256SUMS")
		run(t, clone, "mv", "dist", filepath.Join(into, name))
	}
	require.NoError(t, os.RemoveAll(clone))
	return commit
}

func TestReleases(t *testing.T) {
	t.Parallel()
	root := newRoot(t, "bookworm")
	commit := buildReleases(t, root+"/opt")
	// One container at a time: they would share a control group.
	t.Run("Debian", func(t *testing.T) { boot(t, root).testReleases(t, commit) })
	t.Run("Dockerfile", func(t *testing.T) { testImage(t, root+"/opt/installed") })
}

func (s system) testReleases(t *testing.T, commit string) {
	s.sh(t, "mkdir /opt/unpacked; tar -xf /opt/new/*.tar.gz --strip-components=1 -C /opt/unpacked")

	for _, name := range []string{"installed", "unpacked"} {
		t.Run(name, func(t *testing.T) {
			tierq := "/opt/" + name + "/bin/tierq"
			require.Contains(t, s.sh(t, tierq+" version"), commit)
			require.Equal(t, "libc libgcc_s libm libstdc++", s.sh(t, "ldd "+tierq+` | sed -n 's/\.so.* => .*//p' | sort | xargs`))
			require.Regexp(t, `(?s)== rocksdb .*Apache License.*== github.com/redis/go-redis.*== go.etcd.io/etcd/server`, s.sh(t, "cat /opt/"+name+"/share/doc/tierq/THIRD-PARTY"))
			s.sh(t, "systemd-run --unit "+name+" --uid nobody "+tierq+" serve --data-dir /var/tmp/"+name)
			defer s.sh(t, "systemctl stop "+name)
			s.fill(t, tierq, "orders")
			s.drain(t, tierq, "orders")
		})
	}
	t.Run("deb", s.testPackage)
}

func (s system) testPackage(t *testing.T) {
	const (
		install  = "apt-get install -y --no-install-recommends "
		settings = "/etc/tierq/tierq.yaml"
		mainPID  = "$(systemctl show --value -p MainPID tierq)"
		log      = "journalctl --sync; journalctl -u tierq -o cat"
	)
	defer func() {
		if t.Failed() {
			t.Log(s.sh(t, log))
		}
	}()
	s.sh(t, install+"/opt/old/*.deb")
	require.Empty(t, s.sh(t, "systemd-analyze verify tierq.service 2>&1; dpkg --verify tierq"))
	s.sh(t, "systemd-analyze security --threshold=15 tierq")
	s.fill(t, "tierq", "orders")
	require.Equal(t, "tierq", s.sh(t, "stat -c %U /proc/"+mainPID))
	require.Contains(t, s.sh(t, "cat /proc/"+mainPID+"/status"), "Seccomp:\t2")

	t.Log("a stop reaches tierq first, which then stops its Redis")
	s.sh(t, "systemctl stop tierq")
	require.Contains(t, s.sh(t, log), "msg=stopped")
	require.NotRegexp(t, "WARN|ERROR|Killing", s.sh(t, log))
	require.Contains(t, s.sh(t, "runuser -u tierq -- tierq check --config "+settings), "No damage")
	s.sh(t, "systemctl start tierq")

	t.Log("the service outlives the death of its Redis, and its own")
	s.await(t, "tierq stats")
	s.sh(t, "kill -9 $(cat /proc/"+mainPID+"/task/*/children)")
	s.await(t, log+" | grep 'Redis is running again'")
	s.sh(t, "kill -9 "+mainPID)
	s.await(t, "systemctl show -p NRestarts tierq | grep =1")
	s.fill(t, "tierq", "later")

	t.Log("an upgrade restarts the server, and keeps the settings")
	s.sh(t, "echo 'log-format: json' >>"+settings+"; "+install+"/opt/new/*.deb")
	s.await(t, log+` | grep '"version":"1.0.0"'`)
	require.Equal(t, "root tierq 640", s.sh(t, "stat -c '%U %G %a' "+settings))
	s.drain(t, "tierq", "later")

	t.Log("removing and purging stop the server, and keep the messages")
	s.sh(t, "apt-get remove -y tierq; test -e "+settings)
	require.Equal(t, "inactive", s.sh(t, "systemctl is-active tierq || true"))
	s.sh(t, "apt-get purge -y tierq; test ! -e /etc/tierq; "+install+"/opt/new/*.deb; systemctl is-enabled tierq")
	s.drain(t, "tierq", "orders")

	t.Log("a data folder elsewhere, too deep for the path of a socket")
	s.sh(t, `data=/srv/$(printf %0120d 0); install -d -o tierq -g tierq $data; sed -i "s|^data-dir:.*|data-dir: $data|" `+settings+`
		mkdir /etc/systemd/system/tierq.service.d
		printf '[Service]\nReadWritePaths=%s\n' $data >/etc/systemd/system/tierq.service.d/data.conf
		systemctl daemon-reload; systemctl restart tierq`)
	s.fill(t, "tierq", "orders")
	s.drain(t, "tierq", "orders")
	s.sh(t, "test -e /srv/*/FORMAT")
}
