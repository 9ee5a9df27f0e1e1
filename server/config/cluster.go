package config

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"go.etcd.io/etcd/client/pkg/v3/transport"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/cluster/link"
	"github.com/tierq/tierq/cold/bucket"
	"github.com/tierq/tierq/internal/timespec"
)

const maxShards = 4096

var clusterSettings = []*setting{{
	name:    "cluster-peers",
	summary: "be a node of the cluster whose first nodes are at these `URLS`",
	details: "Name three or five, such as http://a:9324,http://b:9324,http://c:9324. Those run etcd, and further nodes join with the same list. " +
		"A cluster also needs cold-url and root-token.",
	isList: true,
	set: func(c *Config, text string) error {
		c.cluster.Peers = nil
		for _, item := range splitURLs(text) {
			u, err := parseOrigin(item)
			if err != nil {
				return err
			}
			if peer := originOf(u); slices.ContainsFunc(c.cluster.Peers, func(p string) bool { return link.Address(p) == link.Address(peer) }) {
				return fmt.Errorf("%s is named twice", peer)
			}
			c.cluster.Peers = append(c.cluster.Peers, originOf(u))
		}
		return nil
	},
}, {
	name:     "cluster-secret",
	summary:  "prove this node to the others with the first of these `SECRETS`, and accept any of them",
	details:  "By default it is the root-token. Several let you replace it one node at a time.",
	isSecret: true,
	isList:   true,
	set: func(c *Config, text string) error {
		c.cluster.Secrets = strings.Fields(text)
		return nil
	},
}, {
	name:     "cluster-etcd",
	summary:  "use the etcd at these `URLS` instead of running one",
	details:  "Give every member, such as https://USER:PASSWORD@a:2379,https://b:2379.",
	isSecret: true,
	isList:   true,
	set: func(c *Config, text string) error {
		c.cluster.Etcd.Endpoints = nil
		for _, item := range splitURLs(text) {
			u, err := parseOrigin(item)
			if err != nil {
				return err
			}
			if u.User != nil {
				c.cluster.Etcd.User = u.User.Username()
				c.cluster.Etcd.Password, _ = u.User.Password()
			}
			c.cluster.Etcd.Endpoints = append(c.cluster.Etcd.Endpoints, u.Scheme+"://"+u.Host)
		}
		return nil
	},
}, {
	name:    "cluster-etcd-ca",
	summary: "trust the certificate authority in this PEM `FILE` for etcd",
	details: "Without it, the system's authorities are trusted.",
	set:     path(func(c *Config) *string { return &c.etcdTLS.TrustedCAFile }),
}, {
	name:    "cluster-etcd-cert",
	summary: "authenticate to etcd with the certificate in this PEM `FILE`",
	details: "The file holds the private key too.",
	set: func(c *Config, text string) (err error) {
		c.etcdTLS.CertFile, err = ParsePath(text)
		c.etcdTLS.KeyFile = c.etcdTLS.CertFile
		return err
	},
}, {
	name:     "cluster-redis",
	summary:  "have \"tierq cluster upgrade\" read the Redis groups at these `URLS`",
	details:  "They are those of a cluster of the first release. A node refuses to start with this setting.",
	isSecret: true,
	isList:   true,
	set: func(c *Config, text string) error {
		c.FormerRedis = strings.Fields(text)
		return nil
	},
}, {
	name:     "cluster-name",
	summary:  "belong to the cluster of this `NAME`",
	details:  "Clusters with different names can share a bucket and an outside etcd.",
	fallback: "tierq",
	set: func(c *Config, text string) error {
		c.cluster.Etcd.Cluster = text
		return broker.CheckName("the cluster's", text)
	},
}, {
	name:    "cluster-node",
	summary: "give the node this `NAME` in the cluster",
	details: "The default is the host in its URL, with the port unless that is 9324. A data folder keeps its name.",
	set:     optional(func(name string) error { return broker.CheckName("the node's", name) }, func(c *Config) *string { return &c.cluster.Node }),
}, {
	name:    "cluster-url",
	summary: "have other nodes call this one at this `URL`",
	details: "It must lead straight to the node, through no HTTP proxy. By default a node finds itself in cluster-peers, " +
		"or else uses the address that it listens on, with the host's name in place of 0.0.0.0.",
	set: func(c *Config, text string) error {
		if c.cluster.URL = ""; text == "" {
			return nil
		}
		u, err := parseOrigin(text)
		if err == nil {
			c.cluster.URL = originOf(u)
		}
		return err
	},
}, {
	name:     "cluster-shards",
	summary:  "create the cluster with this `NUMBER` of shards",
	details:  "It cannot change later. Allow about eight for each node that the cluster may come to have.",
	fallback: "16",
	set:      number(1, maxShards, func(c *Config) *int { return &c.cluster.Shards }),
}, {
	name:     "rebalance-every",
	summary:  "when rebalancing, hand over at most one shard in this `DURATION`",
	details:  "A node that is stopping hands over all of its shards at once.",
	fallback: "2s",
	set:      parsed(timespec.ParseDuration, func(c *Config) *time.Duration { return &c.cluster.RebalanceEvery }),
}, {
	name:    "rebalance-window",
	summary: "rebalance only in the minutes that this `CRON` schedule names",
	details: `It is in UTC: "* 2-4 * * *" is from 02:00 to 04:59. Failover, draining and stopping do not wait for it.`,
	set: func(c *Config, text string) (err error) {
		if c.cluster.RebalanceWindow = nil; strings.HasPrefix(strings.ToLower(strings.TrimSpace(text)), "@every") {
			return errors.New(`a window names minutes, such as "* 2-4 * * *"`)
		} else if text != "" {
			c.cluster.RebalanceWindow, err = timespec.ParseSchedule(text)
		}
		return err
	},
}}

func splitURLs(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func originOf(u *url.URL) string { return u.Scheme + "://" + strings.ToLower(u.Host) }

// parseOrigin reads a URL that has no path or query. Its error does not quote the text, which may hold a password.
func parseOrigin(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.Trim(u.Path, "/") != "" || u.RawQuery+u.Fragment != "" {
		return nil, errors.New("write an address like http://HOST:PORT or https://HOST:PORT, and percent-encode punctuation in a password")
	}
	return u, nil
}

// resolveCluster checks the cluster settings against each other, and sets c.Cluster if they describe a cluster.
func (c *Config) resolveCluster() (err error) {
	k := &c.cluster
	switch {
	case len(k.Peers)+len(k.Etcd.Endpoints)+len(c.FormerRedis) == 0:
		return nil
	case len(k.Peers) == 0 && len(c.FormerRedis) == 0:
		return errors.New("cluster-etcd is set, so cluster-peers must be too")
	case c.ColdURL == "":
		return errors.New("a cluster needs a bucket: set cold-url")
	case c.RedisURL != "":
		return errors.New("redis-url is for a single node: the nodes of a cluster run their own Redis")
	}
	if k.Bucket, err = bucket.Parse(c.ColdURL); err != nil {
		return fmt.Errorf("cold-url: %w", err)
	}
	if k.Etcd.TLS, err = clientTLS(c.etcdTLS); err != nil {
		return fmt.Errorf("cluster-etcd-ca or cluster-etcd-cert: %w", err)
	}
	c.Cluster = new(*k)
	return nil
}

func clientTLS(files transport.TLSInfo) (*tls.Config, error) {
	if files.TrustedCAFile == "" && files.CertFile == "" {
		return nil, nil //nolint:nilnil // the client then goes by each URL's scheme
	}
	return files.ClientConfig()
}
