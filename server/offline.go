package server

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/hot/redisproc"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/recovery/check"
	"github.com/tierq/tierq/recovery/repair"
)

// Check verifies a stopped data folder. Damage goes in the report; an error means that the check could not finish.
func Check(ctx context.Context, c Config, progress check.Progress) (report check.Report, err error) {
	if err := refuseCluster(c); err != nil {
		return report, err
	}
	err = whileStopped(ctx, c.withDefaults(), func(f check.Folder) (err error) {
		if repair.Unfinished(f.WarmDir) {
			return errUnfinishedRepair
		}
		report, err = check.Run(ctx, f, progress)
		return err
	})
	return report, err
}

// Repair repairs a stopped data folder. It fills in the options' Defaults, NeedsCredentials and Now itself.
func Repair(ctx context.Context, c Config, o repair.Options) error {
	if err := refuseCluster(c); err != nil {
		return err
	}
	c = c.withDefaults()
	_, noToken := os.Stat(c.path(OperatorTokenName))
	o.Defaults, o.NeedsCredentials, o.Now = c.Defaults, noToken == nil, c.Now()
	return whileStopped(ctx, c, func(f check.Folder) error { return repair.Run(ctx, f, o) })
}

// refuseCluster keeps the folder of a cluster's node from being taken for a single node's that has lost its RocksDB.
func refuseCluster(c Config) error {
	if _, isNode, _ := readRecord[nodeRecord](c.DataDir, nodeName); isNode || c.Cluster != nil {
		return errors.New(`a node of a cluster holds only copies: run "tierq cluster check" against the running cluster`)
	}
	return nil
}

// whileStopped runs work while it holds the lock of an existing data folder, so that no server can start on it.
func whileStopped(ctx context.Context, c Config, work func(check.Folder) error) error {
	if marked, err := inspectFolder(c.DataDir); err != nil {
		return fmt.Errorf("data folder %s: %w", c.DataDir, explainDenial(c.DataDir, err))
	} else if !marked {
		return fmt.Errorf("%s is empty: it is not a data folder", c.DataDir)
	}
	unlock, err := lockFolder(c.DataDir)
	if err != nil {
		return err
	}
	served, servedErr := readServed(c.DataDir)
	keys, keysErr := c.openKeyring(ctx)
	objects, err := openRecordedCold(c)
	if err = errors.Join(servedErr, keysErr, err); err == nil {
		budget := splitMemory(c.Memory)
		err = work(check.Folder{
			HotDir: c.path(hotDir), WarmDir: c.path(warmDir),
			Archive: cold.New(objects, budget.sidecars, keys), ColdPrefix: coldPrefix(c, objects),
			RedisURL: c.RedisURL, RedisTLS: c.RedisTLS, RedisProgram: c.RedisProgram, Served: served,
			Rocks: rocks.Options{Memory: budget.rocks, Keyring: keys},
		})
	}
	return errors.Join(err, unlock())
}

var errUnfinishedRepair = errors.New("a repair was interrupted: run `tierq repair` again")

// ConvertRedis makes the private Redis's files in a stopped data folder readable by any Redis or Valkey.
func ConvertRedis(ctx context.Context, c Config) error {
	if c.RedisURL != "" {
		return errors.New("redis-url is set, and only the private Redis can be converted")
	}
	return whileStopped(ctx, c.withDefaults(), func(f check.Folder) error {
		return redisproc.Convert(ctx, redisproc.Options{Dir: f.HotDir, Program: f.RedisProgram})
	})
}
