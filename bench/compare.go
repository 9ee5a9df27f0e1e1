package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tierq/tierq/bench/driver"
	"github.com/tierq/tierq/bench/load"
	"github.com/tierq/tierq/bench/report"
)

// settings are the flags.
type settings struct {
	load.Options
	workloads, systems, bodies []string
	size, runs                 int
	dir, out                   string
	programs                   driver.Programs
	asGiven                    map[string]string // those that the report repeats
}

// comparison is settings resolved, so that a wrong one is refused before the first run.
type comparison struct {
	settings
	chosen   []load.Workload
	drivers  []driver.Driver // one for each of systems
	pools    []*load.Bodies  // one for each of bodies
	progress io.Writer
	failures int
}

// compare prints a table for each workload and kind of body, saving the report after each.
func compare(ctx context.Context, s settings, out, progress io.Writer) error {
	c := &comparison{settings: s, progress: progress}
	if err := c.resolve(); err != nil {
		return err
	}
	results := report.Report{Version: report.Version, Started: time.Now().UTC(), CPUs: runtime.NumCPU(), Settings: s.asGiven}
	for _, workload := range c.chosen {
		for i, kind := range c.bodies {
			table := &report.Table{Workload: workload.Name, Body: kind}
			if err := c.fill(ctx, table, workload, c.pools[i]); err != nil {
				return err
			}
			fmt.Fprintln(out, table.Markdown())
			results.Tables = append(results.Tables, table)
			if err := results.Save(c.out); err != nil {
				return err
			}
		}
	}
	if c.failures > 0 {
		return fmt.Errorf("%d runs failed", c.failures)
	}
	return nil
}

// fill has the systems take turns, so that a drift in the machine's speed touches them alike.
func (c *comparison) fill(ctx context.Context, table *report.Table, workload load.Workload, bodies *load.Bodies) error {
	for round := range c.runs {
		for i, system := range c.systems {
			syscall.Sync() // or this run would pay for the last one's unsynced writes
			metrics, err := workload.Run(ctx, c.drivers[i], bodies, c.Options, c.dir)
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			outcome := report.Line(metrics)
			if err != nil {
				c.failures++
				outcome = "FAILED: " + err.Error()
			}
			fmt.Fprintf(c.progress, "%s %s %s, run %d of %d: %s\n", table.Workload, table.Body, system, round+1, c.runs, outcome)
			table.Record(system, metrics, err)
		}
	}
	return nil
}

func (c *comparison) resolve() (err error) {
	c.chosen, err = choose(load.Workloads, workloadName, c.workloads)
	if err != nil {
		return fmt.Errorf("--workload: %w", err)
	}
	systems, err := choose(driver.Systems, systemName, c.systems)
	if err != nil {
		return fmt.Errorf("--system: %w", err)
	}
	for _, system := range systems {
		d, err := system.New(c.programs)
		if err != nil {
			return fmt.Errorf("%s: %w (--system can leave it out)", system.Name, err)
		}
		c.drivers = append(c.drivers, d)
	}
	for _, kind := range c.bodies {
		pool, err := load.NewBodies(kind, c.size)
		if err != nil {
			return err
		}
		c.pools = append(c.pools, pool)
	}
	if c.dir, err = filepath.Abs(c.dir); err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(c.dir, 0o750), os.MkdirAll(filepath.Dir(c.out), 0o750))
}

func choose[T any](all []T, nameOf func(T) string, wanted []string) ([]T, error) {
	names := namesOf(all, nameOf)
	var chosen []T
	for _, name := range wanted {
		i := slices.Index(names, name)
		if i < 0 {
			return nil, fmt.Errorf("%q is not one of %s", name, strings.Join(names, ", "))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

func namesOf[T any](all []T, nameOf func(T) string) []string {
	var names []string
	for _, item := range all {
		names = append(names, nameOf(item))
	}
	return names
}

func workloadName(w load.Workload) string { return w.Name }
func systemName(s driver.System) string   { return s.Name }
