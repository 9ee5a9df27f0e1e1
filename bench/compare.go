package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"github.com/tierq/tierq/bench/driver"
	"github.com/tierq/tierq/bench/load"
	"github.com/tierq/tierq/bench/plan"
	"github.com/tierq/tierq/bench/report"
)

// comparison is a row with its workload and drivers. All are looked up first, so that a wrong row is refused before any run.
type comparison struct {
	plan.Row
	workload load.Workload
	drivers  []driver.Driver // one for each of Systems
}

// compare measures rows, printing and saving each table as it ends, and then checks their targets.
func (s *invocation) compare(ctx context.Context, rows []plan.Row) (err error) {
	comparisons := make([]comparison, len(rows))
	for i, row := range rows {
		if comparisons[i], err = resolve(row, s.programs); err != nil {
			return fmt.Errorf("%s: %w", row.Name, err)
		}
	}
	if len(rows) > 0 {
		if s.redisVersion, err = s.programs.RedisVersion(ctx); err != nil {
			return err
		}
	}
	if err := s.prepare(); err != nil {
		return err
	}
	for _, c := range comparisons {
		for _, kind := range c.Bodies {
			if err := s.measure(ctx, c, kind); err != nil {
				return err
			}
		}
	}
	if !s.custom {
		err = s.summarize(rows)
	}
	if s.failures > 0 {
		err = errors.Join(err, fmt.Errorf("%d runs failed", s.failures))
	}
	return err
}

func resolve(row plan.Row, programs driver.Programs) (comparison, error) {
	workload, err := named(load.Workloads, workloadName, row.Workload)
	if err != nil {
		return comparison{}, fmt.Errorf("--workload: %w", err)
	}
	c, names := comparison{Row: row, workload: workload}, row.Systems
	if c.Systems = nil; len(names) == 0 {
		names = namesOf(driver.Systems, systemName)
	}
	for _, name := range names {
		system, err := named(driver.Systems, systemName, name)
		if err != nil {
			return c, fmt.Errorf("--system: %w", err)
		}
		switch d, err := system.New(programs); {
		case err != nil:
			return c, fmt.Errorf("%s: %w (--row or --system can leave it out)", system.Name, err)
		case c.workload.RunsOn(d):
			c.Systems, c.drivers = append(c.Systems, system.Name), append(c.drivers, d)
		case len(row.Systems) > 0:
			return c, fmt.Errorf("it does not run on %s", system.Name)
		}
	}
	return c, nil
}

func (s *invocation) prepare() (err error) {
	if s.dir, err = filepath.Abs(s.dir); err != nil {
		return err
	}
	_, err = report.Load(s.out)
	return errors.Join(err, os.MkdirAll(s.dir, 0o750), os.MkdirAll(filepath.Dir(s.out), 0o750))
}

// measure has the systems take turns, so that a drift in the machine's speed touches them alike.
func (s *invocation) measure(ctx context.Context, c comparison, kind string) error {
	bodies, err := load.NewBodies(kind, c.Size)
	if err != nil {
		return err
	}
	table := &report.Table{
		Name: c.Name, Body: kind, Workload: c.Workload, Extent: c.Extent(), Shape: c.Shape(),
		Started: time.Now().UTC(), CPUs: runtime.NumCPU(), Redis: s.redisVersion,
	}
	for round := range c.Runs {
		for i, system := range c.Systems {
			if s.profiles != "" {
				c.Profile = filepath.Join(s.profiles, c.Name, system)
			}
			syscall.Sync() // or this run would pay for the last one's unsynced writes
			metrics, err := c.workload.Run(ctx, c.drivers[i], bodies, c.Options, s.dir)
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if err != nil {
				s.failures++
			}
			fmt.Fprintf(s.progress, "%s %s %s, run %d of %d: %s\n", c.Name, kind, system, round+1, c.Runs, report.Outcome(metrics, err))
			table.Record(system, metrics, err)
		}
	}
	fmt.Fprintln(s.stdout, table.Markdown())
	results, err := report.Load(s.out)
	if err != nil {
		return err
	}
	results.Put(table)
	return results.Save(s.out)
}

// summarize checks the targets of the given rows, or every target if there are none.
func (s *invocation) summarize(rows []plan.Row) error {
	results, err := report.Load(s.out)
	if err != nil {
		return err
	}
	if s.reportOnly {
		for _, table := range results.Tables {
			fmt.Fprintln(s.stdout, table.Markdown())
		}
	}
	fmt.Fprint(s.stdout, "### Targets\n\n", plan.Markdown(results, namesOf(rows, rowName)...))
	if chart := plan.Chart(results); chart != nil {
		return renameio.WriteFile(s.chart, chart, 0o644)
	}
	return nil
}
