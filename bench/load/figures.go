package load

import (
	"fmt"

	"github.com/tierq/tierq/bench/report"
)

// figures runs a workload's steps and gathers their metrics. After a failure it runs no more.
type figures struct {
	metrics []report.Metric
	err     error
}

func (f *figures) do(name string, step func() error) {
	if f.err != nil {
		return
	}
	if err := step(); err != nil {
		f.err = fmt.Errorf("%s: %w", name, err)
	}
}

func (f *figures) add(name string, step func() (float64, error)) {
	f.do(name, func() error {
		value, err := step()
		f.metrics = append(f.metrics, report.Metric{Name: name, Value: value})
		return err
	})
}

// addTime records how long step takes.
func (f *figures) addTime(name string, step func() error) {
	f.add(name+" ms", func() (float64, error) {
		took, err := timed(step)
		return took.Seconds() * 1e3, err
	})
}

// addTimings records the median and the 99th percentile of what step timed.
func (f *figures) addTimings(name string, step func() (timings, error)) {
	f.do(name, func() error {
		times, err := step()
		if err == nil {
			f.metrics = append(f.metrics, times.metrics(name)...)
		}
		return err
	})
}

func errorOf(_ float64, err error) error { return err }
