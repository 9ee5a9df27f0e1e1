// Command bench runs the same workloads through tierq and its peers, and compares them.
//
// Invariant: it exits with zero only if every run finished with every message accounted for.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/bench/driver"
	"github.com/tierq/tierq/bench/load"
	"github.com/tierq/tierq/bench/plan"
)

// longestSettle is how long a server's use of the disk must hold still.
const longestSettle = 5 * time.Second

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := newCommand().Run(ctx, os.Args)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func newCommand() *cli.Command {
	var s invocation
	return &cli.Command{
		Name:  "bench",
		Usage: "compare tierq with other queues, checking every message off",
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "row", Destination: &s.rows, DefaultText: "all", Usage: "rows of the plan to measure, or groups of them: " + strings.Join(plan.Names(), ", ")},
			&cli.FloatFlag{Name: "scale", Value: 1, Destination: &s.scale, Validator: plan.Within(0.001, 100.0), Usage: "multiplies the rows' counts of messages and queues"},
			&cli.BoolFlag{Name: "report", Destination: &s.reportOnly, Usage: "measure nothing: print the saved results and draw their chart"},
			&cli.StringSliceFlag{Name: "workload", Value: []string{"steady"}, Destination: &s.workloads, Usage: "what to run in place of the plan: " + strings.Join(namesOf(load.Workloads, workloadName), ", ")},
			&cli.StringSliceFlag{Name: "system", Destination: &s.Systems, DefaultText: "all that can", Usage: "what to run on; in the plan, tierq stands for every tierq-*: " + strings.Join(namesOf(driver.Systems, systemName), ", ")},
			&cli.StringSliceFlag{Name: "body", Value: []string{"json"}, Destination: &s.Bodies, Usage: "json (realistic), text (random characters) or bytes (incompressible)"},
			&cli.IntFlag{Name: "size", Value: 1024, Destination: &s.Size, Validator: plan.Within(load.MinSize, 1<<20), Usage: "bytes in a body"},
			&cli.IntFlag{Name: "batch", Value: 100, Destination: &s.Batch, Validator: plan.Within(1, 1000), Usage: "messages in a call"},
			&cli.BoolFlag{Name: "riding", Destination: &s.Riding, Usage: "let acknowledgements ride on the next receive"},
			&cli.IntFlag{Name: "producers", Value: 8, Destination: &s.Producers, Validator: plan.Within(1, 10_000), Usage: "concurrent senders"},
			&cli.IntFlag{Name: "consumers", Value: 8, Destination: &s.Consumers, Validator: plan.Within(1, 10_000), Usage: "concurrent receivers"},
			&cli.IntFlag{Name: "subscriptions", Value: 10, Destination: &s.Subscriptions, Validator: plan.Within(1, 1000), Usage: "subscriptions of a topic that are consumed, each by --consumers"},
			&cli.IntFlag{Name: "crowd", Value: 1000, Destination: &s.Crowd, Validator: plan.Within(1, 10_000), Usage: "all the subscriptions of the crowd and filtered workloads"},
			&cli.IntFlag{Name: "count", Destination: &s.Count, Validator: plan.Within(1, load.MaxCount), DefaultText: "the workload's own, or by --duration", Usage: "messages in a run"},
			&cli.StringFlag{Name: "memory", Destination: &s.Memory, Usage: "tierq's --memory"},
			&cli.IntFlag{Name: "nodes", Value: driver.Replicas, Destination: &s.Nodes, Validator: plan.Within(driver.Replicas, 32), Usage: "nodes of a tierq cluster, of which the first three are its peers"},
			&cli.DurationFlag{Name: "duration", Value: 20 * time.Second, Destination: &s.Duration, Validator: plan.Within(time.Millisecond, time.Hour), Usage: "how long a steady run sends"},
			&cli.DurationFlag{Name: "patience", Value: time.Minute, Destination: &s.Patience, Validator: plan.Within(time.Second, time.Hour), Usage: "how long to wait for a message before calling it lost"},
			&cli.IntFlag{Name: "runs", Value: 3, Destination: &s.Runs, DefaultText: "3, or 1 for the long rows", Validator: plan.Within(1, 1000), Usage: "runs of each system, taken in turns"},
			&cli.StringFlag{Name: "dir", Value: ".tools/bench-data", Destination: &s.dir, Usage: "where servers keep their data; on a real disk, or fsync costs nothing"},
			&cli.StringFlag{Name: "out", Value: "bench/results.json", Destination: &s.out, Usage: "file that gathers every run's figures; a row replaces its earlier ones"},
			&cli.StringFlag{Name: "chart", Value: "bench/results.svg", Destination: &s.chart, Usage: "file for the chart"},
			&cli.StringFlag{Name: "profile", Destination: &s.profiles, Usage: "folder for CPU profiles of tierq and of the load generator, in ROW/SYSTEM"},
			&cli.StringFlag{Name: "tierq", Value: "bin/tierq", Destination: &s.programs.Tierq, Usage: "the tierq program"},
			&cli.StringFlag{Name: "redis", Value: ".tools/redis/bin/redis-server", Destination: &s.programs.Redis, Usage: "the Redis program, both as a peer and inside tierq"},
			&cli.StringFlag{Name: "cluster-script", Value: "scripts/cluster", Destination: &s.programs.ClusterScript, Usage: "the script that runs a cluster's S3 server"},
			&cli.StringFlag{Name: "nats", Value: ".tools/nats-server", Destination: &s.programs.NATS, Usage: "the NATS program"},
			&cli.StringFlag{Name: "rabbitmq", Value: ".tools/rabbitmq", Destination: &s.programs.RabbitMQ, Usage: "the folder of conda-forge's RabbitMQ"},
		},
		OnUsageError: func(_ context.Context, _ *cli.Command, err error, _ bool) error { return err },
		Action: func(ctx context.Context, cmd *cli.Command) error {
			if cmd.Args().Present() {
				return errors.New("there are no arguments, only flags: see --help")
			}
			s.Settle = min(s.Duration, longestSettle)
			s.stdout, s.progress = cmd.Writer, cmd.ErrWriter
			rows, err := s.chooseRows(cmd.IsSet)
			if err != nil {
				return err
			}
			return s.compare(ctx, rows)
		},
	}
}
