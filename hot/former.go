package hot

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/redis/go-redis/v9"
)

// A FormerGroup is a Redis group of the first release, which an upgrade reads. Its Sentinels play no part in that.
type FormerGroup struct {
	Name   string
	server url.URL // without a host
}

// formerRoster is what that release kept in etcd. Every member whose stamp has reached the floor holds every confirmed write.
type formerRoster struct {
	ID      string   `json:"id"`
	Floor   int64    `json:"floor"`
	Members []string `json:"members"` // addresses
}

// ParseFormerGroup reads a URL of the setting cluster-redis. The error never quotes the URL, which may hold a password.
func ParseFormerGroup(address string) (FormerGroup, error) {
	// net/url takes only one host, so the list is cut out first.
	scheme, rest, _ := strings.Cut(address, "+sentinel://")
	authority, name, _ := strings.Cut(rest, "/")
	u, err := url.Parse("//" + authority[:strings.LastIndex(authority, "@")+1] + "host/" + name)
	if err != nil || scheme != "redis" && scheme != "rediss" || u.Host != "host" || u.Path == "/" || strings.ContainsAny(name, "@#") {
		return FormerGroup{}, errors.New("write each URL as the old nodes had it: redis+sentinel://[USER:PASSWORD@]HOST:PORT,.../GROUP")
	}
	return FormerGroup{Name: u.Path[1:], server: url.URL{Scheme: scheme, User: u.User}}, nil
}

// Open connects to a primary that has every confirmed write. The caller closes the client, and must write nothing.
func (g FormerGroup) Open(ctx context.Context, rosterJSON []byte, certificates *tls.Config) (Link, *redis.Client, error) {
	var roster formerRoster
	if err := json.Unmarshal(rosterJSON, &roster); err != nil {
		return nil, nil, fmt.Errorf("read its roster: %w", err)
	}
	reasons := []error{errors.New("no primary is known to have every confirmed write: start the old cluster, let it become ready, and stop it again")}
	for _, g.server.Host = range roster.Members {
		options, err := Options{URL: g.server.String(), TLS: certificates}.client()
		if err != nil {
			return nil, nil, err
		}
		options.OnConnect = roster.checkPrimary // on each connection, in case the server restarts
		client := redis.NewClient(options)
		if err = client.Ping(ctx).Err(); err == nil {
			return single{client}, client, nil
		}
		reasons = append(reasons, fmt.Errorf("%s: %w", g.server.Host, explainTLS(options, err)), client.Close())
	}
	return nil, nil, errors.Join(reasons...)
}

func (r formerRoster) checkPrimary(ctx context.Context, conn *redis.Conn) error {
	info := conn.InfoMap(ctx, "replication")
	stamp, err := conn.Get(ctx, "tierq:stamp:"+r.ID).Int64()
	switch {
	case info.Err() != nil:
		return info.Err()
	case info.Item("Replication", "role") != "master":
		return errors.New("it is a replica")
	case err != nil && !errors.Is(err, redis.Nil):
		return err
	case stamp < r.Floor:
		return errors.New("it has been flushed, or has come back with old data")
	}
	return nil
}
