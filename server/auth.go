package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/disk"
)

// OperatorTokenName is the file in the data folder that holds the operator's token when root-token is not set.
const OperatorTokenName = "operator-token"

// shortSecret is the length below which a secret could be guessed.
const shortSecret = 16

// NeedsStoredKeys reports whether the node is exposed and has no credential in its settings. It may then start only if a key has
// been created in its data folder.
func (c Config) NeedsStoredKeys() bool { return c.Exposed && c.RootToken == "" && len(c.Seeds) == 0 }

func (n *Node) openAuth(store auth.Store) (err error) {
	c := n.config
	isShort := func(k auth.SecretKey) bool { return len(k.Secret) < shortSecret }
	if (c.RootToken != "" && len(c.RootToken) < shortSecret) || slices.ContainsFunc(c.Seeds, isShort) {
		c.Log.Warn("a secret in root-token or keys is short enough to guess", "advised_length", shortSecret)
	}
	var admit func(string, float64) time.Duration
	if n.Cluster != nil {
		admit = n.Cluster.AdmitRequest
	}
	n.Auth, err = auth.Open(auth.Config{
		Store: store, Admit: admit, RootToken: c.RootToken, Seeds: c.Seeds, Exposed: c.Exposed,
		OperatorToken: func() (token, path string, err error) {
			if path, err = filepath.Abs(c.path(OperatorTokenName)); err == nil {
				token, err = operatorToken(path)
			}
			if err != nil {
				return "", "", fmt.Errorf("the operator's token: %w", err)
			}
			c.Log.Info("requests need a credential; the operator's token is in a file", "file", path)
			return token, path, nil
		},
	})
	if err == nil && slices.ContainsFunc(n.Auth.Keys(""), func(k auth.Key) bool { return k.Suspended }) {
		c.Log.Warn(`keys are suspended, since the store may have forgotten revocations: review them with "tierq keys list", then run "tierq keys resume"`)
	}
	return err
}

// saveKeyUses saves when each key was last used, from time to time and once more when ctx ends.
func (n *Node) saveKeyUses(ctx context.Context) {
	const period, limit = 5 * time.Minute, 2 * time.Second // the limit keeps an outage of etcd from delaying a stop
	for running := true; running; {
		running = await.Pause(ctx, period, nil)
		saving, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
		if err := n.Auth.SaveUses(saving); err != nil {
			n.config.Log.Warn("the latest uses of keys are not saved", "error", err)
		}
		cancel()
	}
}

// startRefusalLog returns a log of refused credentials, whose periods end each minute and when the node stops.
func (n *Node) startRefusalLog() *exchange.RefusalLog {
	refusals := exchange.NewRefusalLog(n.config.Log)
	n.runUntilClosed(func(ctx context.Context) {
		for running := true; running; refusals.Summarize() {
			running = await.Pause(ctx, time.Minute, nil)
		}
	})
	return refusals
}

// operatorToken reads the token in a file. If the file is missing, it makes a new token and writes it durably.
func operatorToken(path string) (string, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		token := auth.NewSecret()
		return token, disk.WriteFile(path, []byte(token+"\n"))
	} else if err != nil {
		return "", err
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	if err := auth.CheckSecret(token); err != nil {
		return "", fmt.Errorf("%s: %w; delete the file to get a new one", path, err)
	}
	if err = keepPrivate(path); errors.Is(err, syscall.EPERM) { // another user owns the file, so replace it with this user's own copy
		err = cmp.Or(disk.WriteFile(path, data), keepPrivate(path))
	}
	return token, err
}

// keepPrivate removes all permissions for the group and for others, which copying or unpacking the folder may have added.
func keepPrivate(path string) error {
	info, err := os.Stat(path)
	if err != nil || info.Mode().Perm()&0o077 == 0 {
		return err
	}
	if err := os.Chmod(path, info.Mode().Perm()&^0o077); err != nil {
		return fmt.Errorf("it holds secrets, so it must be its owner's alone: %w", err)
	}
	return nil
}

func (n *Node) quotaOf(name string) broker.Quota {
	tenant, _ := n.Auth.Tenant(name) // an unknown tenant has no limits
	return broker.Quota{Queues: tenant.Quota.Queues, Bytes: tenant.Quota.Bytes}
}
