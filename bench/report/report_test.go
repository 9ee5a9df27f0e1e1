package report

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
)

func run(rate, p99 float64) []Metric { return []Metric{{"messages/s", rate}, {"p99 ms", p99}} }

func TestTableShowsMediansRatiosAndFailures(t *testing.T) {
	table := Table{Name: "steady", Body: "json"}
	for _, metrics := range [][]Metric{run(9000, 1), run(1000, 2.5), run(3000, 70)} {
		table.Record("a", metrics, nil)
	}
	table.Record("b", run(1000, 4), nil)
	table.Record("b", run(2000, 6), nil)
	table.Record("c", run(5000, 1), nil)
	table.Record("c", nil, errors.New("a message is missing"))
	require.Equal(t, `### steady, json bodies

| system | runs | messages/s | range | a ÷ this | p99 ms |
|---|--:|--:|--:|--:|--:|
| a | 3 | 3,000 | 1,000 to 9,000 | 1.00 | 2.5 |
| b | 2 | 1,500 | 1,000 to 2,000 | 2.00 | 5 |
| c | 1 of 2 FAILED |  |  |  |  |
`, table.Markdown())
}

func TestNoRatioAgainstAFailedSystem(t *testing.T) {
	table := Table{}
	table.Record("a", run(1000, 1), nil)
	table.Record("b", run(1000, 1), nil)
	table.Record("a", nil, errors.New("a message is missing"))
	require.Zero(t, table.Rows[1].Ratio)
}
