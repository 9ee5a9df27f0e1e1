package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/tierq/tierq/client"
)

const (
	tierBarWidth  = 30
	queueBarWidth = 12
)

var (
	tierNames  = [3]string{"hot", "warm", "cold"}
	tierShades = [3]string{"█", "▒", "░"} // tell the tiers apart without colour
)

func eachTier(t client.Tiers) [3]client.TierStats { return [3]client.TierStats{t.Hot, t.Warm, t.Cold} }

func sumTiers(t client.Tiers) client.TierStats {
	return client.TierStats{Messages: t.Hot.Messages + t.Warm.Messages + t.Cold.Messages, Bytes: t.Hot.Bytes + t.Warm.Bytes + t.Cold.Bytes}
}

func queueTables(q *client.QueueFigures) [][][]string {
	return [][][]string{tierRows(q.Tiers), historyNote(q.History), figureRows("QUEUE", *q), priorityRows(q.ByPriority)}
}

func priorityRows(depths client.PriorityDepths) (rows [][]string) {
	for priority, depth := range slices.Backward(depths[:]) {
		if depth > 0 {
			rows = append(rows, []string{fmt.Sprint("priority ", priority), showMessages(depth)})
		}
	}
	return rows
}

func overviewTables(o *client.Overview) [][][]string {
	tables := [][][]string{serverRows(o.Server), tierRows(o.Totals.Tiers), historyNote(o.Totals.History)}
	if len(o.Tenants) > 1 {
		var tenants []client.QueueFigures
		for _, t := range o.Tenants {
			tenants = append(tenants, client.QueueFigures{Name: t.Name, Figures: t.Figures})
		}
		tables = append(tables, figureRows("TENANT", tenants...))
	}
	if len(o.Queues) == 0 {
		return append(tables, sentence(noQueues))
	}
	tables = append(tables, figureRows("QUEUE", o.Queues...))
	if more := o.Matched - len(o.Queues); more > 0 {
		tables = append(tables, sentence("And", humanize.Comma(int64(more)), "more: use --search, --sort or --limit."))
	}
	return tables
}

func serverRows(s *client.ServerFigures) [][]string {
	if s == nil {
		return nil
	}
	rows := [][]string{
		{"disk", showSize(s.Disk.FreeBytes) + " free of " + showSize(s.Disk.TotalBytes) + ", reserve " + showSize(s.Disk.ReserveBytes)},
		{"mover", "lag " + showSeconds(client.Seconds(math.Round(float64(s.Mover.Lag)))) + ", next archive " + showTime(s.Mover.NextArchiveAt)},
		{"last archive", showArchiveRun(s.Mover.LastArchive)},
	}
	if s.Node != "" {
		rows = append([][]string{{"node", s.Node}}, rows...)
	}
	return append(rows, []string{"last backup", showTime(s.LastBackupAt)})
}

func tierRows(tiers client.Tiers) [][]string {
	rows, total := [][]string{{"TIER", "MESSAGES", "BYTES", "SHARE OF MESSAGES"}}, sumTiers(tiers)
	for i, tier := range eachTier(tiers) {
		share := float64(tier.Messages) / float64(max(total.Messages, 1))
		bar := fmt.Sprintf("%3.0f%% %s", 100*share, strings.Repeat(tierShades[i], cells(tier.Messages, total.Messages, tierBarWidth)))
		rows = append(rows, []string{tierNames[i], humanize.Comma(tier.Messages), showSize(tier.Bytes), bar})
	}
	return append(rows, []string{"total", humanize.Comma(total.Messages), showSize(total.Bytes), ""})
}

// historyNote explains a tier that has bytes and no messages.
func historyNote(count int64) [][]string {
	if count == 0 {
		return nil
	}
	return sentence("History counts under BYTES only:", showMessages(count)+".")
}

func figureRows(title string, queues ...client.QueueFigures) [][]string {
	rate := func(r float64) string { return humanize.Commaf(math.Round(r*10) / 10) }
	rows := [][]string{{title, "READY", "IN FLIGHT", "DELAYED", "OLDEST", "SENT/S", "ACKED/S", "STORED", "TIERS", "NOTES"}}
	for _, q := range queues {
		rows = append(rows, []string{
			q.Name, humanize.Comma(q.Ready), humanize.Comma(q.InFlight), humanize.Comma(q.Delayed), showAge(q.OldestReady),
			rate(q.SendRate), rate(q.AckRate), showSize(sumTiers(q.Tiers).Bytes), orDash(tierBar(q.Tiers)), queueNotes(q),
		})
	}
	return rows
}

// cells is how many characters of a bar a part takes. Even one message gets one.
func cells(part, total int64, width int) int {
	if part <= 0 || total <= 0 {
		return 0
	}
	return max(1, int(math.Round(float64(width)*float64(part)/float64(total))))
}

// tierBar draws the tiers in one bar. The widest absorbs the rounding error, so that all bars have the same length.
func tierBar(tiers client.Tiers) string {
	total := sumTiers(tiers).Messages
	if total <= 0 {
		return ""
	}
	widths, spare := make([]int, len(tierNames)), queueBarWidth
	for i, tier := range eachTier(tiers) {
		widths[i] = cells(tier.Messages, total, queueBarWidth)
		spare -= widths[i]
	}
	widths[slices.Index(widths, slices.Max(widths))] += spare
	var bar strings.Builder
	for i, width := range widths {
		bar.WriteString(strings.Repeat(tierShades[i], max(width, 0)))
	}
	return bar.String()
}

func missingDeadLetterQueue(name string) string { return "dead-letter queue " + name + " is MISSING" }

func queueNotes(q client.QueueFigures) string {
	var notes []string
	note := func(applies bool, text string) {
		if applies {
			notes = append(notes, text)
		}
	}
	note(q.Damaged > 0, humanize.Comma(q.Damaged)+" DAMAGED")
	note(q.Paused, "paused")
	note(q.Stale, "figures incomplete")
	note(valueOf(q.Subscription).Forgotten, "FORGOTTEN")
	note(q.Subscription != nil, "fed by "+valueOf(q.Subscription).Topic)
	note(q.FIFO, "fifo")
	note(q.IsDeadLetter, "dead letters")
	note(q.DeadLetterQueue != "" && !q.DeadLetterMissing, "fails to "+q.DeadLetterQueue)
	note(q.DeadLetterMissing, missingDeadLetterQueue(q.DeadLetterQueue))
	note(q.History > 0, humanize.Comma(q.History)+" in history")
	return strings.Join(notes, ", ")
}
