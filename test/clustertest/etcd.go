package clustertest

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tierq/tierq/test/daemontest"
)

// Etcd is an etcd cluster.
type Etcd struct{ Members []*daemontest.Process }

// StartEtcd starts a member on each host, or three on loopback, and returns once they serve.
func StartEtcd(t testing.TB, hosts ...daemontest.Host) *Etcd {
	t.Helper()
	if len(hosts) == 0 {
		hosts = slices.Repeat([]daemontest.Host{daemontest.Loopback}, 3)
	}
	e, peers := &Etcd{}, freeAddresses(t, hosts)
	for i, address := range freeAddresses(t, hosts) {
		e.Members = append(e.Members, daemontest.StartProcess(t, daemontest.ProcessOptions{
			Kind: "etcd", Host: hosts[i], Address: address, Args: append([]string{peers[i]}, peers...),
		}))
	}
	e.AwaitHealthy(t)
	return e
}

func freeAddresses(t testing.TB, hosts []daemontest.Host) (addresses []string) {
	for _, host := range hosts {
		addresses = append(addresses, host.Address(daemontest.FreePorts(t, 1)))
	}
	return addresses
}

// Endpoints are the members' client URLs.
func (e *Etcd) Endpoints() (urls []string) {
	for _, member := range e.Members {
		urls = append(urls, "http://"+member.Address)
	}
	return urls
}

// URL is a value for the setting cluster-etcd.
func (e *Etcd) URL() string { return strings.Join(e.Endpoints(), ",") }

// AwaitHealthy returns once every member serves with a quorum. Restart or thaw them first.
func (e *Etcd) AwaitHealthy(t testing.TB) {
	t.Helper()
	for _, member := range e.Members {
		member.Await(t, "become healthy", func() error { return pageHolds(member, "/health", `"health":"true"`) })
	}
}

// Leader waits for a member to lead, and returns it.
func (e *Etcd) Leader(t testing.TB) (leader *daemontest.Process) {
	t.Helper()
	daemontest.Await(t, "etcd to have a leader", func() bool {
		for _, leader = range e.Members {
			if leader.Awake() && pageHolds(leader, "/metrics", "\netcd_server_is_leader 1") == nil {
				return true
			}
		}
		return false
	})
	return leader
}

var direct = http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

func pageHolds(member *daemontest.Process, path, text string) error {
	response, err := direct.Get("http://" + member.Address + path)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if err == nil && !strings.Contains(string(page), text) {
		return fmt.Errorf("%s says %.200q", path, page)
	}
	return err
}
