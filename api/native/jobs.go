package native

import (
	"net/http"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/internal/wire"
)

func redrive(c *call, q *broker.Queue, request *wire.RedriveRequest) error {
	job, err := q.Redrive(c.Context(), request.Into, request.Rate)
	if err != nil {
		return err
	}
	c.Header().Set("Location", "/v1/jobs/"+job.ID)
	return c.reply(http.StatusAccepted, wire.JobStarted{Job: job.ID})
}

func listJobs(c *call, _ *wire.Empty) error {
	const typicalJobSize = 512
	jobs, err := c.broker.Jobs(c.Context(), c.tenant)
	if err != nil {
		return err
	}
	jobs = jobs[:min(len(jobs), wire.MaxItems)]
	return c.replyLarge(wire.JobList{Jobs: convert(jobs, showJob)}, typicalJobSize*len(jobs))
}

func getJob(c *call, _ *wire.Empty) error {
	job, err := c.broker.Job(c.Context(), c.tenant, c.param("id"))
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, showJob(job))
}

func cancelJob(c *call, _ *wire.Empty) error {
	if _, err := c.broker.CancelJob(c.Context(), c.tenant, c.param("id")); err != nil {
		return err
	}
	return c.noContent()
}

func showJob(job broker.Job) wire.Job {
	return wire.Job{
		ID:        job.ID,
		Kind:      job.Kind,
		Queue:     job.Queue,
		Into:      job.Into,
		State:     string(job.State),
		Rate:      job.Rate,
		Done:      job.Done,
		Total:     job.Total,
		Error:     job.Error,
		StartedAt: wire.Time(job.StartedAt),
		EndedAt:   wire.Time(job.EndedAt),
	}
}
