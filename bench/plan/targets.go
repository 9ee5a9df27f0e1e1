package plan

import "slices"

const (
	rate    = "messages/s"
	filled  = "filled/s"
	drained = "drained/s"
	sendP99 = "send p99 ms"
	peak    = "peak MiB"
	disk    = "disk bytes/message"
	// sameRate and linearCost say how much noise "the same" allows.
	sameRate   = 0.9
	linearCost = 1.5
)

// source names one median in the results.
type source struct{ row, body, system, metric string }

// target holds a figure to a bound: limit × a reference + offset, or limit alone without references.
// Of several references the hardest counts.
type target struct {
	name       string
	of         source
	atMost     bool
	limit      float64
	offset     float64
	references []source
	continued  bool // the target before it has shown the extent of their runs
}

func atLeast(name string, of source, times float64, references ...source) target {
	return target{name: name, of: of, limit: times, references: references}
}

func atMost(name string, of source, limit float64, references ...source) target {
	return target{name: name, of: of, atMost: true, limit: limit, references: references}
}

// on returns the same figure of each of systems.
func (s source) on(systems ...string) []source {
	var all []source
	for _, s.system = range systems {
		all = append(all, s)
	}
	return all
}

func (s source) in(row string) source {
	s.row = row
	return s
}

func targets() []target {
	return slices.Concat(redisTargets(), peerTargets(), depthTargets(), topicTargets(), clusterTargets(), encryptionTargets())
}

// againstRedis are the multiples of Redis's rate that tierq must reach, and those that it aims for.
var againstRedis = []struct {
	name, row, system, metric string
	floor, goal               float64
}{
	{"batch 100, Go client", "batch-100", tierqGo, rate, 1.5, 2},
	{"batch 100, JSON", "batch-100", tierqJSON, rate, 1, 1.5},
	{"batch 10, Go client", "batch-10", tierqGo, rate, 1.2, 2},
	{"batch 10, SQS", "batch-10", tierqSQS, rate, 0.6, 1},
	{"batch 10, SQS through the SDK, signed", "batch-10", tierqSDK, rate, 0.6, 1},
	{"batch 1", "batch-1", tierqGo, rate, 1, 1.5},
	{"batch 1, one producer and one consumer", "one-to-one", tierqGo, rate, 1, 1.5},
	{"256 KiB, batch 4", "large-bodies", tierqGo, rate, 1.1, 2},
	{"fill 2 million", "fill-drain", tierqGo, filled, 2, 3},
	{"drain them", "fill-drain", tierqGo, drained, 1.3, 2},
}

func redisTargets() []target {
	var separate, ridden []target
	floorAndGoal := func(name string, of source, floor, goal float64) []target {
		return []target{atLeast(name+": floor", of, floor, of.on(redis)...), atLeast(name+": goal", of, goal, of.on(redis)...)}
	}
	for _, t := range againstRedis {
		of := source{t.row, "json", t.system, t.metric}
		separate = append(separate, floorAndGoal(t.name, of, t.floor, t.goal)...)
		if t.system != tierqSQS && t.system != tierqSDK && t.metric != filled {
			ridden = append(ridden, floorAndGoal(t.name+", riding", of.in(ridingName(t.row)), t.floor, t.goal)...)
		}
	}
	fill, fromMemory := source{"fill-drain", "json", tierqGo, filled}, source{"fill-drain", "json", redis, drained}
	return slices.Concat(separate, []target{
		atLeast("fill beside slow consumers", fill.in("slow-consumers"), 0.9, fill),
		atLeast("drain from cold", source{"cold-drain", "json", tierqGo, drained}, 1, fromMemory),
	}, ridden, []target{
		atLeast("drain from cold, riding", source{"cold-drain", "json", tierqGo, "riding " + drained}, 1, fromMemory.in(ridingName("fill-drain"))),
	})
}

func peerTargets() []target {
	client, plain := source{"batch-100", "json", tierqGo, rate}, source{"batch-100", "json", tierqJSON, rate}
	latency, sqs := source{"batch-100", "json", tierqGo, sendP99}, source{"batch-10", "json", tierqSQS, rate}
	random := source{"incompressible", "bytes", tierqGo, rate}
	idle := atMost("idle queue, send to waiting consumer", source{"idle", "json", tierqGo, "delivery p99 ms"}, 3, source{"idle", "json", tierqGo, "fsync p50 ms"})
	idle.offset = 1
	return []target{
		atLeast("batch 100, Go client", client, 5, client.on(rabbitMQ)...),
		atMost("batch 100, Go client", latency, 1, latency.on(redis, rabbitMQ)...),
		atLeast("batch 100, JSON", plain, 3, plain.on(rabbitMQ)...),
		atLeast("batch 10, SQS", sqs, 2, sqs.on(rabbitMQ)...),
		atLeast("batch 100, incompressible", random, 2, random.on(redis)...),
		atLeast("FIFO, 10,000 groups, dedup ids", plain.in("fifo"), 0.5, plain),
		idle,
	}
}

func topicTargets() []target {
	const deliveries = "deliveries/s"
	of := func(row, metric string) source { return source{row, "json", tierqGo, metric} }
	beside := func(name, row, phase string) target {
		return atLeast(name, of(row, phase+" "+deliveries), 0.8, of(row, "alone "+deliveries))
	}
	large, small := of("fan-out-100", deliveries), of("fan-out-10", deliveries)
	return []target{
		atLeast("fan-out, batch 100", large, 2, large.on(redis)...),
		atLeast("fan-out, batch 10", small, 2, small.on(redis)...),
		atMost("disk, topic", of("topic-disk", "topic bytes/message"), 1.2, of("topic-disk", "queue bytes/message")),
		atMost("disk, topic with groups", of("topic-disk", "grouped topic bytes/message"), 1.2, of("topic-disk", "grouped queue bytes/message")),
		beside("fan-out beside idle subscriptions", "crowd", "crowded"),
		beside("fan-out beside a backlog in cold", "behind", "lagging"),
		beside("fan-out beside its drain", "behind", "draining"),
		atMost("memory, idle subscriptions", of("crowd", peak), 512),
		atMost("memory, filtered subscriptions", of("filtered", peak), 512),
		atMost("memory, a subscription far behind", of("behind", peak), 512),
	}
}

func clusterTargets() (all []target) {
	for _, t := range []struct{ name, system string }{{"three nodes", tierqCluster}, {"three nodes, three partitions", tierqPartitioned}} {
		large, small := source{"cluster-100", "json", t.system, rate}, source{"cluster-10", "json", t.system, rate}
		all = append(all,
			atLeast(t.name+", batch 100", large, 2, large.on(rabbitMQCluster, natsCluster)...),
			atLeast(t.name+", batch 10", small, 1, small.on(rabbitMQCluster, natsCluster)...))
	}
	return all
}

func encryptionTargets() []target {
	near := func(name, row, metric string) target {
		of := source{encryptedName(row), "json", tierqEncrypted, metric}
		return atLeast("encrypted, "+name, of, 0.9, of.on(tierqGo)...)
	}
	return []target{
		near("batch 100", "batch-100", rate), near("batch 10", "batch-10", rate),
		near("fill", "fill-drain", filled), near("drain", "fill-drain", drained), near("drain from cold", "cold-drain", drained),
	}
}

func depthTargets() []target {
	deep := func(metric string) source { return source{"backlog-10m", "json", tierqGo, metric} }
	level := func(metric string) target {
		return atLeast("deep backlog against shallow", deep(metric), sameRate, deep(metric).in("backlog-1m"))
	}
	search := func(name, row string) target {
		return atLeast(name, deep("cold searched/s").in(row), 2, deep("zcat and grep searched/s").in(row))
	}
	plain := func(row, metric string) source { return source{row, "json", tierqJSON, metric} }
	return []target{
		atMost("memory, shallow backlog", deep(peak).in("backlog-1m"), 512),
		atMost("memory, deep backlog", deep(peak), 512),
		atMost("memory, delayed messages", plain("delayed", peak), 512),
		atMost("memory, queues with a waiting poll each", plain("polls", peak), 512),
		atMost("memory, deep backlog, `--memory 160MiB`", deep(peak).in("small-memory"), 160),
		level(filled), level("warm drained/s"), level("cold drained/s"),
		atMost("disk, deep backlog", deep(disk), 0.5, deep(disk).in("peers-1m").on(redis, rabbitMQ, natsUnsynced)...),
		atMost("restart after a kill, deep backlog", deep("restart s"), 3),
		atMost("look-up by id, deep backlog", deep("warm look-up p99 ms"), 1),
		atMost("look-up by id, deep backlog", deep("cold look-up p99 ms"), 5),
		search("search, shallow archive", "search-1m"), search("search, deep archive", "search-10m"),
		atMost("memory, search", deep(peak).in("search-10m"), 512),
		atMost("archive size", plain("archive", "size ÷ gzip -6"), 1.15),
		atMost("archive cost", plain("archive", "batch 5 ms"), linearCost, plain("archive", "batch 1 ms")),
	}
}
