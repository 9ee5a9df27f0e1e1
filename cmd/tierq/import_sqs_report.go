package main

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/cmd/tierq/sqsimport"
)

// importReport sums the queues of an import. It leaves out the messages of those that are only linked.
type importReport struct {
	Complete bool               `json:"complete"` // nothing failed, and the source counts no message
	Moved    int64              `json:"moved"`
	Refused  int64              `json:"refused"`
	Source   sqsimport.Counts   `json:"source"`
	Queues   []*sqsimport.Queue `json:"queues"`
}

func reportOf(queues []*sqsimport.Queue) importReport {
	r := importReport{Complete: true, Queues: queues}
	for _, q := range queues {
		if q.Linked {
			continue
		}
		r.Moved += q.Moved
		r.Refused += int64(len(q.Refused))
		r.Source.Visible += q.Source.Visible
		r.Source.InFlight += q.Source.InFlight
		r.Source.Delayed += q.Source.Delayed
		r.Complete = r.Complete && q.Error == "" && len(q.Refused) == 0 && q.Source.Total() == 0
	}
	return r
}

func countCells(c sqsimport.Counts) []string {
	return []string{humanize.Comma(c.Visible), humanize.Comma(c.InFlight), humanize.Comma(c.Delayed)}
}

func planTables(importer *sqsimport.Importer, queues []*sqsimport.Queue) [][][]string {
	rows, notes := [][]string{{"QUEUE", "IN TIERQ", "TO MOVE", "IN FLIGHT", "DELAYED"}}, importNotes(queues)
	for _, q := range queues {
		state, counts := "new", countCells(q.Source)
		if q.Existed {
			state = "exists"
		}
		if q.Linked {
			counts = []string{"-", "-", "-"}
		}
		if importer.WillRaise(q) {
			notes = append(notes, []string{q.Name + ": its maxReceiveCount at the source will be 1000 during the import, unless you give --keep-redrive"})
		}
		rows = append(rows, append([]string{q.Name, state}, counts...))
	}
	return [][][]string{rows, notes}
}

func importNotes(queues []*sqsimport.Queue) (lines [][]string) {
	const shownRefusals = 10
	for _, q := range queues {
		add := func(format string, args ...any) {
			lines = append(lines, []string{q.Name + ": " + fmt.Sprintf(format, args...)})
		}
		if q.Linked {
			add("it is included only as a dead-letter queue; name it too to move its messages")
		}
		for _, note := range q.Notes {
			add("%s", note)
		}
		for _, r := range q.Refused[:min(len(q.Refused), shownRefusals)] {
			add("tierq refused the message %s: %s", r.ID, r.Reason)
		}
		if more := len(q.Refused) - shownRefusals; more > 0 {
			add("and %d more, which --json lists", more)
		}
		if q.Error != "" {
			add("stopped: %s", q.Error)
		}
	}
	return lines
}

func showImported(command *cli.Command, queues []*sqsimport.Queue) error {
	r := reportOf(queues)
	rows := [][]string{{"QUEUE", "IN TIERQ", "MOVED", "LEFT VISIBLE", "LEFT IN FLIGHT", "LEFT DELAYED"}}
	for _, q := range queues {
		state := "created"
		if q.Existed {
			state = "existed"
		}
		rows = append(rows, append([]string{q.Name, state, humanize.Comma(q.Moved)}, countCells(q.Source)...))
	}
	outcome := "The source counts no more."
	if left := r.Source; left.Total() > 0 {
		outcome = fmt.Sprintf("The source still counts %d visible, %d in flight and %d delayed. Run the import again for those, or use --follow.",
			left.Visible, left.InFlight, left.Delayed)
	} else if !r.Complete {
		outcome = "The import is not complete."
	}
	return show(command, r, rows, importNotes(queues), sentence("Moved", showMessages(r.Moved)+".", outcome))
}
