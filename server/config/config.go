// Package config reads the daemon's settings.
//
// Invariant: each setting is declared once, in a list that settings.go gathers. Its flag, its variable,
// its key in the file and its documentation all come from that declaration, and
// every value goes through the same check wherever it was written.
package config

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"
	"go.etcd.io/etcd/client/pkg/v3/transport"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/cluster"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// Config holds the value of every setting.
type Config struct {
	DataDir      string
	Listen       string
	RedisURL     string
	RedisTLS     *tls.Config // nil unless redis-ca or redis-cert is set
	RedisProgram string
	ColdURL      string
	Memory       int64
	DiskReserve  int64
	ScrubRate    int64
	MetricQueues int
	Tiers        message.TierPolicy
	Defaults     queue.Settings
	Definitions  Definitions
	LogLevel     slog.Level
	LogJSON      bool

	RootToken       string
	Seeds           []auth.SecretKey
	TLSCert, TLSKey string
	TrustedProxies  []netip.Prefix
	PublicURL       string
	Region          string

	Encrypt          bool
	MasterKeys       string
	StorageEncrypted bool

	Cluster           *cluster.Config // nil: a single node
	FormerRedis       []string        // the Sentinels of a cluster that has yet to be upgraded
	cluster           cluster.Config  // collects the cluster settings, before resolveCluster checks them
	etcdTLS, redisTLS transport.TLSInfo
}

// rawValue is the text of a setting, before it is parsed, and where it was written.
type rawValue struct {
	setting *setting
	text    string
	origin  string // such as "--memory" or "tierq.yaml:3: memory"
}

// Flags returns a flag for each setting.
func Flags() []cli.Flag {
	var all []cli.Flag
	for _, s := range append([]*setting{fileSetting}, settings...) {
		all = append(all, &cli.StringFlag{
			Name:        s.name,
			Usage:       fmt.Sprintf("%s [$%s]", s.summary, s.variable()),
			DefaultText: s.fallback,
			OnlyOnce:    true,
		})
	}
	return all
}

// Load gathers the settings for a command that has Flags. A flag beats a variable,
// which beats the file. The error lists every bad value, even an overridden one.
func Load(command *cli.Command) (Config, error) {
	var values []rawValue
	var errs error
	if paths := slices.Concat(variables(fileSetting), flags(command, fileSetting)); len(paths) > 0 {
		last := paths[len(paths)-1]
		path, err := ParsePath(last.text)
		if err != nil {
			return Config{}, fmt.Errorf("%s: %w", last.origin, err)
		}
		values, errs = readFile(path)
	}
	inVariables, inFlags := variables(settings...), flags(command, settings...)
	c, err := apply(slices.Concat(values, inVariables, inFlags))
	if err := errors.Join(errs, err, checkOneSource(values), checkOneSource(inVariables), checkOneSource(inFlags)); err != nil {
		return Config{}, err
	}
	if c.TLSKey != "" && c.TLSCert == "" {
		return Config{}, errors.New("tls-key is set, so tls-cert must be too")
	}
	if err := c.loadRedisTLS(); err != nil {
		return Config{}, err
	}
	err = c.resolveCluster()
	return c, err
}

// variables returns the values that the environment gives to some settings.
func variables(of ...*setting) (values []rawValue) {
	for _, s := range of {
		if text := strings.TrimSpace(os.Getenv(s.variable())); text != "" {
			values = append(values, rawValue{s, text, s.variable()})
		}
	}
	return values
}

// flags returns the values that the command line gives to some settings.
func flags(command *cli.Command, of ...*setting) (values []rawValue) {
	for _, s := range of {
		if command.IsSet(s.name) {
			values = append(values, rawValue{s, command.String(s.name), "--" + s.name})
		}
	}
	return values
}

// apply sets the defaults and then the values, in order.
func apply(values []rawValue) (Config, error) {
	var all []rawValue
	for _, s := range settings {
		all = append(all, rawValue{s, s.fallback, "the default of " + s.name})
	}
	c := Config{Defaults: queue.DefaultSettings()}
	var errs error
	for _, v := range append(all, values...) {
		if err := v.setting.set(&c, v.text); err != nil {
			errs = errors.Join(errs, fmt.Errorf("%s: %w", v.origin, err))
		}
	}
	return c, errs
}
