package sqs

import (
	"encoding/base64"

	json "github.com/goccy/go-json/v2"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/jobs"
)

const (
	maxMoveRate    = 500
	maxListedTasks = 10
	noTaskMessage  = "The task does not exist."
)

var taskStatuses = map[jobs.State]string{
	jobs.Running: "RUNNING", jobs.Done: "COMPLETED", jobs.Cancelled: "CANCELLED", jobs.Failed: "FAILED",
}

// taskHandle is the content of a TaskHandle, which clients see as JSON in base64.
type taskHandle struct {
	ID     string `json:"taskId"`
	Source string `json:"sourceArn"`
}

func (c *call) handleOf(j jobs.Job) string {
	text, _ := amazon.AppendJSON(nil, &taskHandle{j.ID, c.arnOf(j.Queue)}) // strings always encode
	return base64.StdEncoding.EncodeToString(text)
}

type startTaskRequest struct {
	SourceArn, DestinationArn    string
	MaxNumberOfMessagesPerSecond *number
}

func (r *startTaskRequest) read(f amazon.Form) {
	*r = startTaskRequest{f.Text("SourceArn"), f.Text("DestinationArn"), readNumber(f, "MaxNumberOfMessagesPerSecond")}
}

type taskHandleField struct{ TaskHandle string }

func (h *taskHandleField) read(f amazon.Form) { h.TaskHandle = f.Text("TaskHandle") }

func startMoveTask(c *call, r *startTaskRequest) (*taskHandleField, error) {
	rate, err := r.MaxNumberOfMessagesPerSecond.within("MaxNumberOfMessagesPerSecond", 1, maxMoveRate, 0)
	if err != nil {
		return nil, err
	}
	q, err := c.queueByARN("SourceArn", r.SourceArn, noSuchResource)
	if err != nil {
		return nil, err
	}
	var into string
	switch {
	case len(c.sourcesOf(q, "")) == 0:
		return nil, amazon.InvalidParameter.Errorf("Source queue must be configured as a Dead Letter Queue.")
	case r.DestinationArn != "":
		destination, err := c.queueByARN("DestinationArn", r.DestinationArn, noSuchResource)
		if err != nil {
			return nil, err
		}
		if into = destination.Ref().Name; into == q.Ref().Name || destination.Settings().FIFO != q.Settings().FIFO {
			return nil, amazon.InvalidParameter.Errorf("DestinationArn must name another queue of the same type as the source: both FIFO, or both standard.")
		}
	case c.Caller.Prefix != "":
		return nil, amazon.AccessDenied.Errorf("Dead letters could go back to a queue outside this key's prefix: give a DestinationArn.")
	}
	job, err := q.Redrive(c.Context(), jobs.RedriveRequest{Into: into, Rate: rate})
	if fault.CodeOf(err) == fault.Conflict {
		return nil, amazon.InvalidParameter.Errorf("There is already a task running. A source queue can have only one active task at a time.")
	}
	return &taskHandleField{c.handleOf(job)}, c.Audited("redrive queue", q.Ref().Name, err)
}

type listTasksRequest struct {
	SourceArn  string
	MaxResults *number
}

func (r *listTasksRequest) read(f amazon.Form) {
	*r = listTasksRequest{f.Text("SourceArn"), readNumber(f, "MaxResults")}
}

type task struct {
	TaskHandle                        string `json:",omitzero" xml:",omitempty"`
	Status, SourceArn                 string
	DestinationArn                    string `json:",omitzero" xml:",omitempty"`
	MaxNumberOfMessagesPerSecond      int    `json:",omitzero" xml:",omitempty"`
	ApproximateNumberOfMessagesMoved  int64
	ApproximateNumberOfMessagesToMove int64
	FailureReason                     string `json:",omitzero" xml:",omitempty"`
	StartedTimestamp                  int64
}

type tasksResult struct {
	Results []task `json:",omitzero" xml:"ListMessageMoveTasksResultEntry"`
}

func listMoveTasks(c *call, r *listTasksRequest) (*tasksResult, error) {
	limit, err := r.MaxResults.within("MaxResults", 1, maxListedTasks, 1)
	if err != nil {
		return nil, err
	}
	q, err := c.queueByARN("SourceArn", r.SourceArn, noSuchResource)
	if err != nil {
		return nil, err
	}
	list, err := c.Broker.Jobs(c.Context(), c.Caller.Tenant)
	result := new(tasksResult)
	for _, j := range list {
		if j.Kind == jobs.KindRedrive && j.QueueID == q.Ref().ID && len(result.Results) < limit {
			result.Results = append(result.Results, c.showTask(j))
		}
	}
	return result, err
}

func (c *call) showTask(j jobs.Job) task {
	t := task{
		Status: taskStatuses[j.State], SourceArn: c.arnOf(j.Queue), MaxNumberOfMessagesPerSecond: j.Rate,
		ApproximateNumberOfMessagesMoved: j.Done, ApproximateNumberOfMessagesToMove: j.Total,
		FailureReason: terms.Explain(fault.Code(j.ErrorCode), j.Error), StartedTimestamp: int64(j.StartedAt),
	}
	if j.State == jobs.Running {
		t.TaskHandle = c.handleOf(j)
	}
	if j.Into != "" {
		t.DestinationArn = c.arnOf(j.Into)
	}
	if fault.Code(j.ErrorCode) == fault.NoQueue {
		t.FailureReason = noSuchQueue.Code
	}
	return t
}

type cancelResult struct{ ApproximateNumberOfMessagesMoved int64 }

func cancelMoveTask(c *call, r *taskHandleField) (*cancelResult, error) {
	if r.TaskHandle == "" {
		return nil, amazon.Missing("TaskHandle")
	}
	var handle taskHandle
	text, err := base64.StdEncoding.DecodeString(r.TaskHandle)
	if err != nil || json.Unmarshal(text, &handle) != nil || handle.Source == "" {
		return nil, amazon.InvalidParameter.Errorf("TaskHandle is not one that this server gave.")
	}
	q, err := c.queueByARN("TaskHandle", handle.Source, noSuchResource)
	if err != nil {
		return nil, err
	}
	switch job, err := c.Broker.Job(c.Context(), c.Caller.Tenant, handle.ID); {
	case err != nil && fault.CodeOf(err) != fault.NoJob:
		return nil, err
	case job.Kind != jobs.KindRedrive || job.QueueID != q.Ref().ID:
		return nil, noSuchResource.Errorf(noTaskMessage)
	case job.State != jobs.Running:
		return nil, amazon.InvalidParameter.Errorf("Only a task that is running can be cancelled.")
	}
	job, err := c.Broker.CancelJob(c.Context(), c.Caller.Tenant, handle.ID)
	return &cancelResult{job.Done}, c.Audited("cancel job", handle.ID, err)
}
