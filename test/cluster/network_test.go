//go:build faults

package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/daemontest"
)

const (
	subnet = "10.77.0."
	// void is a routing table whose gateway does not exist. What goes there vanishes
	// with no error for the sender, as over a broken cable.
	void        = "77"
	cutPriority = "100"
	maxHosts    = 32
)

// site is hosts on a bridge: one for each node, and one for the bucket. The test itself is on the bridge, and no cut affects it.
type site struct {
	t          *testing.T
	hosts      []daemontest.Host
	bucketHost daemontest.Host
	cuts       map[daemontest.Host][]daemontest.Host // the hosts that each cannot reach
}

func newSite(t *testing.T, hosts int) *site {
	t.Helper()
	s := &site{t: t, cuts: map[daemontest.Host][]daemontest.Host{}}
	s.ip(daemontest.Loopback, "link set lo up", "link add name site type bridge", "link set site address 02:00:00:00:00:fe up",
		"address add "+subnet+"254/24 dev site")
	t.Cleanup(func() { s.ip(daemontest.Loopback, "link delete site") })
	for i := range hosts {
		s.hosts = append(s.hosts, s.addHost(i+1))
	}
	s.bucketHost = s.addHost(maxHosts + 1)
	return s
}

func (s *site) addHost(number int) daemontest.Host {
	host := daemontest.Host{IP: fmt.Sprint(subnet, number), Namespace: filepath.Join(s.t.TempDir(), "net")}
	require.NoError(s.t, os.WriteFile(host.Namespace, nil, 0o600))
	s.run(exec.Command("unshare", "--net="+host.Namespace, "true"))
	cable := fmt.Sprint("host", number)
	s.ip(daemontest.Loopback, "link add name "+cable+" type veth peer name eth0 netns "+host.Namespace, "link set "+cable+" master site up")
	s.t.Cleanup(func() {
		s.ip(daemontest.Loopback, "link delete "+cable)
		require.NoError(s.t, syscall.Unmount(host.Namespace, syscall.MNT_DETACH))
	})
	s.ip(host, "link set lo up", "link set eth0 up", "address add "+host.IP+"/24 dev eth0",
		"neighbour add "+subnet+"253 lladdr 02:00:00:00:00:fd dev eth0 nud permanent",
		"route add default via "+subnet+"253 table "+void)
	return host
}

// ip runs commands of ip(8) on a host.
func (s *site) ip(host daemontest.Host, commands ...string) {
	s.t.Helper()
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	host.Place(cmd)
	s.run(cmd)
}

func (s *site) run(cmd *exec.Cmd) {
	s.t.Helper()
	output, err := cmd.CombinedOutput()
	require.NoError(s.t, err, "%s: %s", cmd, output)
}

// part loses the packets between a host and each of the others, both ways.
func (s *site) part(host daemontest.Host, others ...daemontest.Host) {
	rule := func(to daemontest.Host) string {
		return "rule add priority " + cutPriority + " to " + to.IP + " lookup " + void
	}
	others = slices.DeleteFunc(slices.Clone(others), func(other daemontest.Host) bool { return other == host || slices.Contains(s.cuts[host], other) })
	var rules []string
	for _, other := range others {
		s.cuts[host], s.cuts[other] = append(s.cuts[host], other), append(s.cuts[other], host)
		rules = append(rules, rule(other))
	}
	s.ip(host, rules...)
	for _, other := range others {
		s.ip(other, rule(host))
	}
}

// isolate parts a host from all others.
func (s *site) isolate(host daemontest.Host) {
	s.part(host, append(slices.Clone(s.hosts), s.bucketHost)...)
}

// mend undoes every cut.
func (s *site) mend() {
	for host := range s.cuts {
		s.ip(host, "rule flush priority "+cutPriority)
	}
	clear(s.cuts)
}

// reaches reports whether packets pass both ways. Nothing listens on the port, so the answer is a refusal.
func (s *site) reaches(from, to daemontest.Host) bool {
	cmd := exec.Command("timeout", "1", "bash", "-c", "LC_ALL=C; : </dev/tcp/"+to.IP+"/1")
	from.Place(cmd)
	output, _ := cmd.CombinedOutput()
	return strings.Contains(string(output), "refused")
}

// TestCuts shows that each cut parts what it should and no more: one that did nothing would pass every other test.
func TestCuts(t *testing.T) {
	s := newSite(t, 3)
	a, b, c := s.hosts[0], s.hosts[1], s.hosts[2]
	awaitReach := func(from daemontest.Host, hosts ...daemontest.Host) {
		for _, to := range hosts {
			daemontest.Await(t, from.IP+" to reach "+to.IP, func() bool { return s.reaches(from, to) })
		}
	}

	s.part(a, b)
	require.False(t, s.reaches(a, b) || s.reaches(b, a))
	awaitReach(a, c, s.bucketHost)
	s.isolate(a)
	require.False(t, s.reaches(a, s.bucketHost) || s.reaches(c, a))
	awaitReach(daemontest.Loopback, a)
	awaitReach(b, c, s.bucketHost)
	s.mend()
	awaitReach(a, b, c, s.bucketHost)
}
