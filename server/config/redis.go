package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// redisTLSSettings apply to redis-url and to cluster-redis alike.
var redisTLSSettings = []*setting{{
	name:    "redis-ca",
	summary: "trust the certificate authority in this PEM `FILE` for Redis",
	details: "It applies to a rediss URL in redis-url or cluster-redis. Without it, the system's authorities are trusted.",
	set:     path(func(c *Config) *string { return &c.redisTLS.TrustedCAFile }),
}, {
	name:    "redis-cert",
	summary: "authenticate to Redis with the certificate in this PEM `FILE`",
	details: "With TLS, Redis asks for one by default. It is read again for each new connection.",
	set:     path(func(c *Config) *string { return &c.redisTLS.CertFile }),
}, {
	name:    "redis-key",
	summary: "read the private key of redis-cert from this PEM `FILE`",
	details: "By default it is in the redis-cert file.",
	set:     path(func(c *Config) *string { return &c.redisTLS.KeyFile }),
}}

// loadRedisTLS sets c.RedisTLS. It refuses certificates that no connection would use, because whoever gave them believes that the
// connection to Redis is encrypted.
func (c *Config) loadRedisTLS() (err error) {
	files := c.redisTLS
	isSecure := func(url string) bool { return strings.HasPrefix(strings.ToLower(url), "rediss") }
	switch {
	case files.KeyFile != "" && files.CertFile == "":
		return errors.New("redis-key is set, so redis-cert must be too")
	case files.TrustedCAFile == "" && files.CertFile == "":
		return nil
	case !isSecure(c.RedisURL) && !slices.ContainsFunc(c.FormerRedis, isSecure):
		return errors.New("redis-ca or redis-cert is set, so redis-url or cluster-redis must use TLS: start it with rediss")
	}
	files.KeyFile = cmp.Or(files.KeyFile, files.CertFile)
	if c.RedisTLS, err = clientTLS(files); err != nil {
		return fmt.Errorf("redis-ca, redis-cert or redis-key: %w", err)
	}
	return nil
}
