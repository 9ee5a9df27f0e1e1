package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/tierq/tierq/client"
)

func clusterTables(v client.Cluster) [][][]string {
	return [][][]string{sentence(clusterSummary(v)), nodeRows(v), groupRows(v), pinRows(v), shardRows(v)}
}

func clusterSummary(v client.Cluster) string {
	unserved := 0
	for _, s := range v.Shards {
		if !s.Serving {
			unserved++
		}
	}
	text := fmt.Sprintf("Shards in place: %d of %d.", len(v.Shards)-v.MovesLeft, len(v.Shards))
	if unserved > 0 {
		text += fmt.Sprintf(" NOT SERVED: %d.", unserved)
	}
	if v.Held && v.MovesLeft > unserved {
		text += " Rebalancing waits for its window; a drain does not."
	}
	return text
}

func nodeRows(v client.Cluster) [][]string {
	rows := [][]string{{"NODE", "STATE", "SHARDS", "ETCD", "URL"}}
	for _, n := range v.Nodes {
		vote := "-"
		if n.Etcd {
			vote = "voter"
		}
		rows = append(rows, []string{n.Name, nodeState(n), strconv.Itoa(n.Shards), vote, orDash(n.URL)})
	}
	return rows
}

func groupRows(v client.Cluster) [][]string {
	if len(v.RedisGroups) == 0 {
		return nil
	}
	rows := [][]string{{"REDIS GROUP", "PRIMARY", "IN SYNC", "BEHIND"}}
	for _, g := range v.RedisGroups {
		behind := slices.DeleteFunc(slices.Clone(g.Servers), func(node string) bool { return slices.Contains(g.InSync, node) })
		rows = append(rows, []string{g.Name, orDash(g.Primary), orDash(strings.Join(g.InSync, " ")), orDash(strings.Join(behind, " "))})
	}
	return rows
}

func nodeState(n client.ClusterNode) string {
	switch {
	case n.Down:
		return "DOWN"
	case n.URL == "":
		return "stopped"
	case !n.Answering:
		return "NOT ANSWERING"
	case n.Draining && n.Shards > 0:
		return "draining"
	case n.Draining:
		return "drained"
	}
	return "up"
}

// shardRows lists shards in trouble first and moving ones next, since --watch cuts the list off at the bottom of the screen.
func shardRows(v client.Cluster) [][]string {
	if len(v.Shards) == 0 {
		return nil
	}
	rank := func(s client.Shard) int {
		switch {
		case !s.Serving || s.Error != "":
			return 0
		case s.Owner != s.Wanted:
			return 1
		}
		return 2
	}
	rows := [][]string{{"SHARD", "STATE", "OWNER", "MOVING TO", "PARTITIONS", "OUTGOING", "REDIS", "ERROR"}}
	for _, s := range slices.SortedFunc(slices.Values(v.Shards), func(a, b client.Shard) int {
		return cmp.Or(rank(a)-rank(b), len(a.Name)-len(b.Name), cmp.Compare(a.Name, b.Name)) // s2 before s10
	}) {
		state, destination := "serving", ""
		if !s.Serving {
			state = "NOT SERVED"
		}
		if s.Wanted != s.Owner {
			destination = s.Wanted
		}
		rows = append(rows, []string{
			s.Name, state, orDash(s.Owner), orDash(destination), strconv.Itoa(s.Partitions), humanize.Comma(s.Moving), s.RedisGroup, s.Error,
		})
	}
	return rows
}

func pinRows(v client.Cluster) [][]string {
	if len(v.Pins) == 0 {
		return nil
	}
	rows := [][]string{{"PINNED TENANT", "QUEUE", "NODE", "SHARDS"}}
	for _, p := range v.Pins {
		rows = append(rows, []string{p.Tenant, cmp.Or(p.Queue, "(all)"), p.Node, orDash(strings.Join(p.Shards, " "))})
	}
	return rows
}

func placementRows(partitions []client.Partition) [][]string {
	if len(partitions) == 0 {
		return nil
	}
	rows := [][]string{{"PARTITION", "SHARD", "NODE"}}
	for i, p := range partitions {
		rows = append(rows, []string{strconv.Itoa(i), p.Shard, orDash(p.Owner)})
	}
	return rows
}
