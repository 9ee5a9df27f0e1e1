// Package plan says what the benchmark measures and which targets it holds the figures to.
//
// Invariant: a target is met only on figures that were measured, in runs of which none failed.
package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tierq/tierq/bench/driver"
	"github.com/tierq/tierq/bench/load"
)

// The systems that rows and targets name.
const (
	tierqGo      = "tierq-go"
	tierqJSON    = "tierq-json"
	tierqSQS     = "tierq-sqs"
	tierqSDK     = "tierq-sdk"
	redis        = "redis"
	rabbitMQ     = "rabbitmq"
	natsSynced   = "nats-synced"
	natsUnsynced = "nats-unsynced"

	tierqEncrypted   = "tierq-encrypted"
	tierqCluster     = "tierq-cluster"
	tierqPartitioned = "tierq-partitioned"
	rabbitMQCluster  = "rabbitmq-cluster"
	natsCluster      = "nats-cluster"
)

// Row is one workload, in one shape, on the systems that it compares.
type Row struct {
	Name, Workload  string
	Group           string // one of the groups below, or none
	Systems, Bodies []string
	Size, Runs      int
	load.Options
}

// The groups of rows. Core is the first two together.
const (
	ordinary   = "ordinary"
	riding     = "riding"
	core       = "core"
	topics     = "topics"
	cluster    = "cluster"
	encryption = "encryption"

	coreBacklog = 2_000_000
)

// Rows is the whole benchmark. What a row leaves at zero comes from the flags' defaults.
var Rows = slices.Concat(ordinaryRows, ridingRows(), otherRows, topicRows(), clusterRows, encryptionRows())

// ordinaryRows acknowledge in a call of their own.
var ordinaryRows = []Row{
	{Name: "batch-100", Group: ordinary, Workload: "steady", Systems: []string{tierqGo, tierqJSON, redis, rabbitMQ, natsSynced, natsUnsynced}},
	{Name: "batch-10", Group: ordinary, Workload: "steady", Systems: []string{tierqGo, tierqSQS, tierqSDK, redis, rabbitMQ}, Options: load.Options{Batch: 10}},
	{Name: "batch-1", Group: ordinary, Workload: "steady", Systems: []string{tierqGo, redis, rabbitMQ}, Options: load.Options{Batch: 1}},
	{Name: "one-to-one", Group: ordinary, Workload: "steady", Systems: []string{tierqGo, redis}, Options: load.Options{Batch: 1, Producers: 1, Consumers: 1}},
	{Name: "large-bodies", Group: ordinary, Workload: "steady", Size: 256 << 10, Systems: []string{tierqGo, redis, rabbitMQ}, Options: load.Options{Batch: 4}},
	{Name: "fill-drain", Group: ordinary, Workload: "drain", Systems: []string{tierqGo, redis}, Options: load.Options{Count: coreBacklog}},
	{Name: "slow-consumers", Group: ordinary, Workload: "slow", Systems: []string{tierqGo}, Options: load.Options{Count: coreBacklog}},
	{Name: "cold-drain", Group: ordinary, Workload: "cold", Systems: []string{tierqGo}, Options: load.Options{Count: coreBacklog}},
}

// ridingRows repeat the ordinary rows that compare tierq with Redis, on the systems whose receive can carry acknowledgements.
func ridingRows() (rows []Row) {
	for _, row := range ordinaryRows {
		if slices.Contains(row.Systems, redis) {
			row.Name, row.Group, row.Riding = ridingName(row.Name), riding, true
			row.Systems = slices.DeleteFunc(slices.Clone(row.Systems), func(system string) bool {
				return system != tierqGo && system != tierqJSON && system != redis
			})
			rows = append(rows, row)
		}
	}
	return rows
}

func ridingName(row string) string { return row + "-" + riding }

var otherRows = []Row{
	{Name: "incompressible", Workload: "steady", Bodies: []string{"bytes"}, Systems: []string{tierqGo, tierqJSON, redis, rabbitMQ}},
	{Name: "fifo", Workload: "fifo", Systems: []string{tierqJSON}},
	{Name: "idle", Workload: "idle", Systems: []string{tierqGo, tierqJSON, redis}, Options: load.Options{Batch: 1, ReceiveBatch: 10, Producers: 1, Consumers: 1}},
	{Name: "peers-1m", Workload: "backlog", Runs: 1, Systems: []string{redis, rabbitMQ, natsUnsynced}, Options: load.Options{Count: 1_000_000}},
	{Name: "backlog-1m", Workload: "tiers", Runs: 1, Systems: []string{tierqGo}, Options: load.Options{Count: 1_000_000}},
	{Name: "backlog-10m", Workload: "tiers", Runs: 1, Systems: []string{tierqGo}, Options: load.Options{Count: 10_000_000}},
	{Name: "small-memory", Workload: "backlog", Runs: 1, Systems: []string{tierqGo}, Options: load.Options{Count: 10_000_000, Memory: "160MiB"}},
	{Name: "delayed", Workload: "delayed", Runs: 1, Systems: []string{tierqJSON}, Options: load.Options{Count: 5_000_000}},
	{Name: "priorities-1m", Workload: "priorities", Runs: 1, Systems: []string{tierqJSON}, Options: load.Options{Count: 1_000_000}},
	{Name: "priorities-10m", Workload: "priorities", Runs: 1, Systems: []string{tierqJSON}, Options: load.Options{Count: 10_000_000}},
	{Name: "polls", Workload: "polls", Runs: 1, Systems: []string{tierqJSON}, Options: load.Options{Count: 10_000}},
	{Name: "archive", Workload: "archive", Runs: 1, Systems: []string{tierqJSON}, Options: load.Options{Count: 500_000}},
	{Name: "search-1m", Workload: "search", Runs: 1, Systems: []string{tierqGo}, Options: load.Options{Count: 1_000_000}},
	{Name: "search-10m", Workload: "search", Runs: 1, Systems: []string{tierqGo}, Options: load.Options{Count: 10_000_000}},
	{Name: "neighbour", Workload: "neighbour", Runs: 1, Systems: []string{tierqJSON}},
	{Name: "small-bodies", Workload: "steady", Runs: 1, Size: 100, Systems: []string{tierqGo, redis, rabbitMQ}},
	{Name: "one-producer", Workload: "steady", Runs: 1, Systems: []string{tierqGo, redis, rabbitMQ}, Options: load.Options{Producers: 1}},
	{Name: "wide", Workload: "wide", Runs: 1, Systems: []string{tierqJSON}, Options: load.Options{Count: 200_000}},
}

// topicRows have two consumers for each subscription that is consumed.
func topicRows() []Row {
	both, alone := []string{tierqGo, redis}, []string{tierqGo}
	rows := []Row{
		{Name: "fan-out-100", Workload: "fan-out", Systems: both, Options: load.Options{Count: 150_000}},
		{Name: "fan-out-10", Workload: "fan-out", Systems: both, Options: load.Options{Count: 40_000, Batch: 10}},
		{Name: "fan-out-sns", Workload: "fan-out", Systems: []string{tierqSDK}, Options: load.Options{Count: 10_000, Batch: 10}},
		{Name: "topic-disk", Workload: "topic-disk", Runs: 1, Systems: alone, Options: load.Options{Count: 300_000}},
		{Name: "crowd", Workload: "crowd", Runs: 1, Systems: alone, Options: load.Options{Count: 150_000, Crowd: 1000}},
		{Name: "filtered", Workload: "filtered", Runs: 1, Systems: alone, Options: load.Options{Count: 100_000, Crowd: 1000}},
		{Name: "behind", Workload: "behind", Runs: 1, Size: 100, Systems: alone, Options: load.Options{Count: 10_000_000}},
	}
	for i := range rows {
		rows[i].Group, rows[i].Subscriptions, rows[i].Consumers = topics, 10, 2
	}
	return rows
}

var clusters = []string{tierqCluster, tierqPartitioned, rabbitMQCluster, natsCluster}

var clusterRows = []Row{
	{Name: "cluster-100", Group: cluster, Workload: "steady", Systems: clusters},
	{Name: "cluster-10", Group: cluster, Workload: "steady", Systems: clusters, Options: load.Options{Batch: 10}},
	{Name: "cluster-9", Group: cluster, Workload: "steady", Runs: 1, Systems: []string{tierqPartitioned}, Options: load.Options{Nodes: 9, Producers: 9, Consumers: 9}},
}

// encryptionRows repeat some ordinary rows, with and without encryption.
func encryptionRows() (rows []Row) {
	for _, row := range ordinaryRows {
		if slices.Contains([]string{"batch-100", "batch-10", "fill-drain", "cold-drain"}, row.Name) {
			row.Name, row.Group, row.Systems = encryptedName(row.Name), encryption, []string{tierqGo, tierqEncrypted}
			rows = append(rows, row)
		}
	}
	return rows
}

func encryptedName(row string) string { return row + "-encrypted" }

// Over fills what r leaves at zero from defaults, and scales its count.
func (r Row) Over(defaults Row, scale float64) Row {
	if r.Bodies == nil {
		r.Bodies = []string{"json"}
	}
	r.Size, r.Runs = cmp.Or(r.Size, defaults.Size), cmp.Or(r.Runs, defaults.Runs)
	r.Batch = cmp.Or(r.Batch, defaults.Batch)
	r.Producers, r.Consumers = cmp.Or(r.Producers, defaults.Producers), cmp.Or(r.Consumers, defaults.Consumers)
	r.Duration, r.Patience, r.Settle = defaults.Duration, defaults.Patience, defaults.Settle
	if r.Crowd > 0 {
		r.Crowd = max(1, int(float64(r.Crowd)*scale))
	}
	if r.Count > 0 {
		r.Count = max(1, int(float64(r.Count)*scale))
	}
	return r
}

// Extent says how much is measured.
func (r Row) Extent() string {
	if r.Count > 0 {
		return fmt.Sprintf("%d × %s", r.Runs, humanize.Comma(int64(r.Count)))
	}
	return fmt.Sprintf("%d × %s", r.Runs, r.Duration)
}

// Shape describes the traffic.
func (r Row) Shape() string {
	parts := []string{fmt.Sprintf("bodies of %s, batches of %d, producers %d, consumers %d", humanize.IBytes(uint64(r.Size)), r.Batch, r.Producers, r.Consumers)}
	if r.ReceiveBatch > 0 {
		parts = append(parts, fmt.Sprint("receives of ", r.ReceiveBatch))
	}
	if r.Group == topics {
		parts = append(parts, fmt.Sprint("subscriptions ", max(r.Subscriptions, r.Crowd)))
	}
	if r.Nodes > driver.Replicas {
		parts = append(parts, fmt.Sprint("nodes ", r.Nodes))
	}
	if r.Riding {
		parts = append(parts, "acknowledgements ride on receives")
	}
	if r.Memory != "" {
		parts = append(parts, "--memory "+r.Memory)
	}
	return strings.Join(parts, ", ")
}

// Within validates a flag.
func Within[T int | float64 | time.Duration](least, most T) func(T) error {
	return func(value T) error {
		if value < least || value > most {
			return fmt.Errorf("must be from %v to %v", least, most)
		}
		return nil
	}
}
