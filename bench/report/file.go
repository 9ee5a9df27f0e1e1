package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/google/renameio/v2"
)

// version is that of the JSON file's layout.
const version = 2

// Report is the latest table of each name and kind of body.
type Report struct {
	Version int      `json:"version"`
	Tables  []*Table `json:"tables"`
}

// Load reads what Save wrote. A missing file is an empty report.
func Load(path string) (*Report, error) {
	var r Report
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &r, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if err == nil && r.Version > version {
		err = fmt.Errorf("its layout is version %d, and this program reads up to %d", r.Version, version)
	}
	if err != nil {
		return nil, fmt.Errorf("read the results in %s: %w", path, err)
	}
	r.Tables = slices.DeleteFunc(r.Tables, func(t *Table) bool { return t == nil || t.Name == "" })
	return &r, nil
}

// Table returns the one with this name and body, or nil.
func (r *Report) Table(name, body string) *Table {
	for _, t := range r.Tables {
		if t.Name == name && t.Body == body {
			return t
		}
	}
	return nil
}

// Put adds table, in place of an earlier one with its name and body.
func (r *Report) Put(table *Table) {
	if earlier := r.Table(table.Name, table.Body); earlier != nil {
		*earlier = *table
		return
	}
	r.Tables = append(r.Tables, table)
}

// Save writes the report as JSON.
func (r *Report) Save(path string) error {
	r.Version = version
	data, err := json.MarshalIndent(r, "", "  ")
	if err == nil {
		err = renameio.WriteFile(path, append(data, '\n'), 0o644)
	}
	if err != nil {
		return fmt.Errorf("save the results to %s: %w", path, err)
	}
	return nil
}
