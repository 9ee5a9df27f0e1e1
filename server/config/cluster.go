package config

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"
	"unicode"

	"go.etcd.io/etcd/client/pkg/v3/transport"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/cold/bucket"
	"github.com/tierq/tierq/hot/redisgroup"
	"github.com/tierq/tierq/internal/timespec"
)

const maxShards = 4096

var clusterSettings = []*setting{{
	name:    "cluster-etcd",
	summary: "join the cluster whose etcd is at these `URLS`",
	details: "Give every member, such as https://USER:PASSWORD@a:2379,https://b:2379. A cluster also needs cluster-redis, cold-url and root-token.",
	set: func(c *Config, text string) error {
		c.cluster.Etcd.Endpoints = nil
		for _, item := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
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
	isList:   true,
	isSecret: true,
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
	name:    "cluster-redis",
	summary: "keep the cluster's hot tier in the Redis groups at these `URLS`",
	details: "Each is like redis+sentinel://a:26379,b:26379,c:26379/NAME, with spaces between them. A shard stays in the group that it was first given.",
	set: func(c *Config, text string) (errs error) {
		c.cluster.Redis = strings.Fields(text)
		for _, address := range c.cluster.Redis {
			_, err := redisgroup.ParseName(address)
			errs = cmp.Or(errs, err)
		}
		return errs
	},
	isList:   true,
	isSecret: true,
}, {
	name:     "cluster-name",
	summary:  "belong to the cluster of this `NAME`",
	details:  "Clusters with different names can share etcd, Redis and a bucket.",
	fallback: "tierq",
	set: func(c *Config, text string) error {
		c.cluster.Etcd.Cluster = text
		return broker.CheckName("the cluster's", text)
	},
}, {
	name:    "cluster-node",
	summary: "give the node this `NAME` in the cluster",
	details: "The default is the host's name. Shards are assigned to nodes by name, so keep it across restarts.",
	set:     optional(func(name string) error { return broker.CheckName("the node's", name) }, func(c *Config) *string { return &c.cluster.Node }),
}, {
	name:    "cluster-url",
	summary: "have other nodes call this one at this `URL`",
	details: "The default is the address that it listens on, with the host's name in place of 0.0.0.0.",
	set: func(c *Config, text string) error {
		if c.cluster.URL = ""; text == "" {
			return nil
		}
		u, err := parseOrigin(text)
		if err == nil {
			c.cluster.URL = u.Scheme + "://" + u.Host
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
	case len(k.Etcd.Endpoints) == 0 && len(k.Redis) > 0:
		return errors.New("cluster-redis is set, so cluster-etcd must be too")
	case len(k.Etcd.Endpoints) == 0:
		return nil
	case len(k.Redis) == 0 || c.ColdURL == "":
		return errors.New("cluster-etcd is set, so cluster-redis and cold-url must be too")
	case c.RedisURL != "":
		return errors.New("redis-url is for a single node: a cluster uses cluster-redis")
	}
	if k.Bucket, err = bucket.Parse(c.ColdURL); err != nil {
		return fmt.Errorf("cold-url: %w", err)
	}
	if k.Etcd.TLS, err = clientTLS(c.etcdTLS); err != nil {
		return fmt.Errorf("cluster-etcd-ca or cluster-etcd-cert: %w", err)
	}
	k.RedisTLS = c.RedisTLS
	if k.Node == "" {
		if k.Node, err = os.Hostname(); err != nil {
			return fmt.Errorf("set cluster-node: %w", err)
		}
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
