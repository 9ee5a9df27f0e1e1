// Package report turns runs into medians, ratios, a Markdown table and a JSON file.
//
// Invariant: a failed run is never hidden. A system with one gets no figures in that table.
package report

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/google/renameio/v2"
)

// Metric is one figure. Its name includes its unit.
type Metric struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
}

// Report is everything that one invocation measured.
type Report struct {
	Version  int               `json:"version"`
	Started  time.Time         `json:"started"`
	CPUs     int               `json:"cpus"`
	Settings map[string]string `json:"settings"`
	Tables   []*Table          `json:"tables"`
}

// Version is that of the JSON file's layout.
const Version = 1

// Table compares systems on one workload and kind of body.
type Table struct {
	Workload string `json:"workload"`
	Body     string `json:"body"`
	Rows     []*Row `json:"systems"`
}

// Row is one system's runs.
type Row struct {
	System   string     `json:"system"`
	Runs     [][]Metric `json:"runs"`
	Failures []string   `json:"failures,omitempty"`
	Medians  []Metric   `json:"medians,omitempty"`
	// Ratio is the first row's first median over this row's.
	Ratio float64 `json:"ratio,omitempty"`
}

// Record adds a run of system, which failed if err is not nil.
func (t *Table) Record(system string, metrics []Metric, err error) {
	i := slices.IndexFunc(t.Rows, func(r *Row) bool { return r.System == system })
	if i < 0 {
		i, t.Rows = len(t.Rows), append(t.Rows, &Row{System: system})
	}
	if row := t.Rows[i]; err != nil {
		row.Failures = append(row.Failures, err.Error())
	} else {
		row.Runs = append(row.Runs, metrics)
	}
	for _, row := range t.Rows {
		row.summarize(t.Rows[0])
	}
}

func (r *Row) summarize(first *Row) {
	r.Medians, r.Ratio = nil, 0
	if len(r.Failures) > 0 {
		return
	}
	for i, metric := range r.Runs[0] {
		values := r.sorted(i)
		median := (values[(len(values)-1)/2] + values[len(values)/2]) / 2
		r.Medians = append(r.Medians, Metric{Name: metric.Name, Value: median})
	}
	if first.Medians != nil {
		r.Ratio = first.Medians[0].Value / r.Medians[0].Value
	}
}

// sorted returns one metric of every run.
func (r *Row) sorted(metric int) []float64 {
	var values []float64
	for _, run := range r.Runs {
		values = append(values, run[metric].Value)
	}
	slices.Sort(values)
	return values
}

// Save writes the report as JSON.
func (r *Report) Save(path string) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err == nil {
		err = renameio.WriteFile(path, append(data, '\n'), 0o644)
	}
	if err != nil {
		return fmt.Errorf("save the results to %s: %w", path, err)
	}
	return nil
}
