package plan

import (
	"encoding/xml"
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/bench/report"
)

func single(rates map[string]float64) *report.Table {
	table := &report.Table{Name: "single", Body: "json", Extent: "1 × 2s"}
	for system, value := range rates {
		table.Record(system, []report.Metric{{Name: rate, Value: value}}, nil)
	}
	return table
}

func TestATargetIsHeldToTheBestPeer(t *testing.T) {
	var results report.Report
	results.Put(single(map[string]float64{tierqGo: 900, redis: 100, rabbitMQ: 500}))
	require.NotContains(t, Markdown(&results), "| met |")
	require.NotContains(t, Markdown(&results), "missed")

	results.Put(single(map[string]float64{tierqGo: 900, redis: 100, rabbitMQ: 500, natsSynced: 10}))
	require.Contains(t, Markdown(&results), "| 900 = 1.80 × 500 | **missed** | 1 × 2s |")

	results.Put(single(map[string]float64{tierqGo: 1000, redis: 100, rabbitMQ: 500, natsSynced: 10}))
	require.Contains(t, Markdown(&results), "| 1,000 = 2.00 × 500 | met |")

	results.Table("single", "json").Record(redis, nil, errors.New("a message is missing"))
	require.Contains(t, Markdown(&results), "redis FAILED")
}

func TestResultsMergeAcrossInvocations(t *testing.T) {
	path := filepath.Join(t.TempDir(), "results.json")
	for _, table := range []*report.Table{single(map[string]float64{redis: 1}), {Name: "fifo"}, single(map[string]float64{redis: 77})} {
		results, err := report.Load(path)
		require.NoError(t, err)
		results.Put(table)
		require.NoError(t, results.Save(path))
	}
	results, err := report.Load(path)
	require.NoError(t, err)
	require.Len(t, results.Tables, 2)
	var chart struct {
		Texts []string `xml:"text"`
	}
	require.NoError(t, xml.Unmarshal(Chart(results), &chart))
	require.Subset(t, chart.Texts, []string{redis, "77"})
}

func TestEveryTargetHasARowThatMeasuresIt(t *testing.T) {
	for _, target := range targets() {
		for _, s := range target.sources() {
			require.True(t, slices.ContainsFunc(Rows, func(r Row) bool {
				return r.Name == s.row && slices.Contains(r.Systems, s.system) && slices.Contains(r.Over(Row{}, 1).Bodies, s.body)
			}), "%v", s)
		}
	}
}
