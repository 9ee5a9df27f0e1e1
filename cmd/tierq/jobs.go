package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/await"
)

// progressPoll is how often the server is asked how far it has come.
const progressPoll = 200 * time.Millisecond

func jobsCommand() *cli.Command {
	return &cli.Command{
		Name: "jobs", Usage: "follow and cancel redrives, replays, deletions, erasures and encryptions", Flags: queueFlags(), Action: remote(listJobs),
		Commands: []*cli.Command{
			{Name: "list", Usage: "list the latest jobs, newest first", Action: remote(listJobs)},
			{Name: "show", Usage: "show a job's progress", ArgsUsage: "ID", Action: remote(showJob)},
			{Name: "wait", Usage: "wait for a job to end", ArgsUsage: "ID", Action: remoteUntimed(waitForJob)},
			{Name: "cancel", Usage: "stop a job; what it has done stays done", ArgsUsage: "ID", Action: remote(cancelJob)},
		},
	}
}

func listJobs(ctx context.Context, command *cli.Command, c *client.Client) error {
	jobs, err := c.Jobs(ctx)
	if err != nil {
		return err
	}
	return show(command, map[string][]client.Job{"jobs": jobs}, jobRows(jobs...))
}

func showJob(ctx context.Context, command *cli.Command, c *client.Client) error {
	job, err := c.Job(ctx, command.Args().First())
	if err != nil {
		return err
	}
	return show(command, job, jobRows(job))
}

func waitForJob(ctx context.Context, command *cli.Command, c *client.Client) error {
	job, err := awaitJob(ctx, command, c, command.Args().First())
	if err != nil {
		return err
	}
	return show(command, job, jobRows(job))
}

func cancelJob(ctx context.Context, command *cli.Command, c *client.Client) error {
	if err := c.CancelJob(ctx, command.Args().First()); err != nil {
		return err
	}
	return showJob(ctx, command, c)
}

func jobRows(jobs ...client.Job) [][]string {
	rows := [][]string{{"ID", "KIND", "QUEUE", "INTO", "STATE", "DONE", "TOTAL", "STARTED", "ERROR"}}
	for _, j := range jobs {
		if j.Topic {
			j.Queue += " (topic)"
		}
		rows = append(rows, []string{
			j.ID, j.Kind, j.Queue, orDash(j.Into), j.State, humanize.Comma(j.Done), humanize.Comma(j.Total), showTime(j.StartedAt), outcomeOf(j),
		})
	}
	return rows
}

// outcomeOf says why a job failed, and which messages it left behind, or what it is waiting for.
func outcomeOf(j client.Job) string {
	if j.Waiting != "" {
		return "waiting: " + j.Waiting
	}
	if left := valueOf(j.Left).Detail; left != j.Error {
		return strings.TrimSuffix(strings.TrimPrefix(j.Error+"; "+left, "; "), "; ")
	}
	return j.Error
}

func noWaitFlag() cli.Flag {
	return boolFlag("no-wait", "print the job's id without waiting for it to end")
}

// followJob waits for the job that a command has started, unless --no-wait is set, and then prints its summary.
func followJob(ctx context.Context, command *cli.Command, c *client.Client, id string, summary func(client.Job) string) error {
	if command.Bool("no-wait") {
		return show(command, map[string]string{"job": id}, sentence(id))
	}
	job, err := awaitJob(ctx, command, c, id)
	if err != nil {
		return err
	}
	if job.Left != nil {
		tell(command, "tierq: "+job.Left.Detail)
	}
	return show(command, job, sentence(summary(job)))
}

// awaitJob shows a job's progress until it ends. It returns an error unless the job's state is done.
func awaitJob(ctx context.Context, command *cli.Command, c *client.Client, id string) (client.Job, error) {
	bars := newProgressBars(command)
	defer bars.clear()
	for total := int64(unknownTotal); ; await.Pause(ctx, progressPoll, nil) {
		job, err := c.Job(ctx, id)
		switch {
		case client.CodeOf(err) == "job_not_found":
			return job, err
		case err != nil:
			return job, fmt.Errorf("%w\nJob %s goes on: \"tierq jobs wait %[2]s\" follows it, and \"tierq jobs cancel %[2]s\" stops it", explain(err), id)
		case job.State == "done":
			return job, nil
		case job.State == "cancelled":
			return job, fmt.Errorf("job %s was cancelled after %s", id, showMessages(job.Done))
		case job.State != "running":
			return job, fmt.Errorf("job %s %s after %s: %s", id, job.State, showMessages(job.Done), outcomeOf(job))
		case job.Total != total:
			total = job.Total
			bars.startMessages(printable(job.Kind), total)
		}
		bars.set(job.Done)
	}
}
