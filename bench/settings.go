package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tierq/tierq/bench/driver"
	"github.com/tierq/tierq/bench/load"
	"github.com/tierq/tierq/bench/plan"
)

// invocation is one run of the command: its flags, and then its state.
type invocation struct {
	plan.Row           // a custom row, and the defaults of the plan's
	rows, workloads    []string
	scale              float64
	reportOnly, custom bool
	dir, out, chart    string
	profiles           string
	programs           driver.Programs

	stdout, progress io.Writer
	redisVersion     string
	failures         int
}

// shapeFlags describe a custom row. The plan's rows have shapes of their own, which the targets rely on.
var shapeFlags = []string{"workload", "riding", "body", "size", "batch", "producers", "consumers", "subscriptions", "crowd", "count", "memory", "nodes"}

func (s *invocation) chooseRows(given func(flag string) bool) (rows []plan.Row, err error) {
	if i := slices.IndexFunc(shapeFlags, given); i >= 0 {
		if given("row") || given("scale") || given("report") {
			return nil, fmt.Errorf("--%s describes a run outside the plan, so it cannot go with --row, --scale or --report", shapeFlags[i])
		}
		s.custom = true
		for _, workload := range s.workloads {
			row := s.Row
			row.Name, row.Workload = "custom "+workload, workload
			rows = append(rows, row)
		}
		return rows, nil
	}
	if s.reportOnly {
		return nil, nil
	}
	rows = slices.Clone(plan.Rows)
	if given("row") {
		if rows, err = plan.Named(s.rows); err != nil {
			return nil, fmt.Errorf("--row: %w", err)
		}
	}
	if given("system") {
		if rows, err = plan.On(rows, s.Systems); err != nil {
			return nil, fmt.Errorf("--system: %w", err)
		}
	}
	for i := range rows {
		if given("runs") {
			rows[i].Runs = s.Runs
		}
		rows[i] = rows[i].Over(s.Row, s.scale)
	}
	return rows, nil
}

// named returns the item that has the given name.
func named[T any](all []T, nameOf func(T) string, name string) (item T, err error) {
	names := namesOf(all, nameOf)
	if i := slices.Index(names, name); i >= 0 {
		return all[i], nil
	}
	return item, fmt.Errorf("%q is not one of %s", name, strings.Join(names, ", "))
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
func rowName(r plan.Row) string           { return r.Name }
