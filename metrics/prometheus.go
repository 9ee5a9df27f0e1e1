package metrics

import (
	"bytes"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/tierq/tierq/message"
)

// PrometheusType is the media type of what Sampler.Prometheus returns.
const PrometheusType = "text/plain; version=0.0.4; charset=utf-8"

// Prometheus returns the metrics that the viewer may see, in Prometheus's text format.
// The queues that are asked for, by tenant and name, have series however many others there are.
func (sm *Sampler) Prometheus(v Viewer, asked ...message.QueueRef) ([]byte, error) {
	sampled := prometheus.NewRegistry()
	sampled.MustRegister(collector(func(out sink) {
		if sm.collectQueues(out, v, asked); v.Operator {
			sm.collectServer(out)
		}
	}))
	sources := prometheus.Gatherers{sampled}
	if v.Operator {
		sources = append(sources, sm.config.Meters.registry)
	}
	var text bytes.Buffer
	for _, source := range sources {
		families, err := source.Gather()
		if err != nil {
			return nil, fmt.Errorf("gather metrics: %w", err)
		}
		for _, family := range families {
			if _, err := expfmt.MetricFamilyToText(&text, family); err != nil {
				return nil, fmt.Errorf("encode metric %s: %w", family.GetName(), err)
			}
		}
	}
	return text.Bytes(), nil
}

// collector describes nothing in advance, since its series depend on the viewer.
type collector func(sink)

func (collector) Describe(chan<- *prometheus.Desc)       {}
func (c collector) Collect(out chan<- prometheus.Metric) { c(out) }

// metric is a family of series whose values are read at each scrape.
type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func gauge(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc(name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc(name, help, labels, nil), prometheus.CounterValue}
}

type sink chan<- prometheus.Metric

func (s sink) put(m metric, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(m.desc, m.kind, value, labels...)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
