package native

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/broker/jobs"
	"github.com/tierq/tierq/broker/scan"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
)

func redrive[Q broker.Redriver](c *call, q Q, request *wire.RedriveRequest) error {
	if request.Into == "" && c.caller.Prefix != "" {
		return fault.New(exchange.Forbidden, "a key that is limited to a prefix must give into, since messages may have come from outside it")
	}
	if err := c.caller.Allow(auth.Admin, request.Into); err != nil {
		return err
	}
	filter, err := readFilter(request.Filter)
	if err != nil {
		return err
	}
	job, err := q.Redrive(c.Context(), jobs.RedriveRequest{Filter: filter, Into: request.Into, IntoID: c.currentID(request.Into), Rate: request.Rate})
	return c.replyStarted(job, c.audited("redrive queue", q.Ref().Name, err))
}

func replay[Q broker.JobStarter](c *call, q Q, request *wire.ReplayRequest) error {
	if err := c.caller.Allow(auth.Admin, request.Into); err != nil {
		return err
	}
	filter, err := readFilter(request.Filter)
	if err != nil {
		return err
	}
	want := jobs.ReplayRequest{Filter: filter, Into: request.Into, IntoID: c.currentID(request.Into), Rate: request.Rate}
	if request.DryRun {
		messages, err := q.CountReplay(c.Context(), want)
		return c.replyOK(wire.ReplayCount{Messages: messages}, err)
	}
	job, err := q.Replay(c.Context(), want)
	return c.replyStarted(job, c.audited("replay "+q.Ref().Kind().String(), q.Ref().ShortName()+" into "+request.Into, err))
}

func deleteSelected[Q broker.JobStarter](c *call, q Q, request *wire.DeletionRequest) error {
	filter, err := readFilter(request.Filter)
	if err != nil {
		return err
	}
	job, err := q.RemoveSelected(c.Context(), jobs.DeletionRequest{Filter: filter, Rate: request.Rate})
	if job.StartedAt != 0 { // the job has started, even if the caller has since disconnected
		c.Audit(c.caller, "delete messages", q.Ref().Name+", job "+job.ID)
	}
	return c.replyStarted(job, err)
}

// countedKinds gives the kind of job for each action that a count can be for. An export takes all that is selected.
var countedKinds = map[string]string{"": "", "export": "", "redrive": jobs.KindRedrive, "replay": jobs.KindReplay, "deletion": jobs.KindDeletion}

func count(c *call, q broker.Handle, request *wire.CountRequest) error {
	const bytesPerHit = 16
	kind, known := countedKinds[request.For]
	if !known {
		return invalid("for must be redrive, replay, deletion or export, not %.100q", request.For)
	}
	filter, err := readFilter(request.Filter)
	if err != nil {
		return err
	}
	cursor, err := filter.ParseTallies(request.Cursor)
	if err != nil {
		return invalid("cursor %v", err)
	}
	if err := c.Reserve(scan.TalliedAtOnce * bytesPerHit); err != nil {
		return err
	}
	if filter.Searches() { // a count shows no body, but tells what bodies contain
		c.auditAction("search", q)
	}
	counted, err := q.Count(c.Context(), jobs.CountRequest{Filter: filter, Kind: kind, Cursor: cursor})
	reply := wire.CountReply{
		Count: counted.Tallies.Count() - cursor.Count(), Through: counted.Tallies.String(), Progress: wire.Progress(counted.Progress),
	}
	if !counted.Tallies.Ended() {
		reply.Cursor = reply.Through
	}
	return c.replyOK(reply, err)
}

func erase[Q broker.JobStarter](c *call, q Q, request *wire.EraseRequest) error {
	if err := c.caller.Allow(auth.Admin, q.Settings().DeadLetter.Queue); err != nil {
		return err
	}
	ids, err := readIDs(request.IDs)
	if err != nil {
		return err
	}
	// A group's name is often the very data to erase, so the audit log never includes it.
	what := "a group"
	if len(ids) > 0 {
		what = fmt.Sprint(len(ids), " by id")
	}
	job, err := q.Erase(c.Context(), jobs.EraseRequest{IDs: ids, Group: request.Group, Prefix: c.caller.Prefix})
	if job.StartedAt != 0 { // the job has started, even if the caller has since disconnected
		c.Audit(c.caller, "erase messages", fmt.Sprintf("%s: %s, job %s", q.Ref().ShortName(), what, job.ID))
	}
	return c.replyStarted(job, err)
}

func (c *call) replyStarted(job jobs.Job, err error) error {
	if err != nil {
		return err
	}
	c.Header().Set("Location", "/v1/jobs/"+job.ID)
	return c.reply(http.StatusAccepted, wire.JobStarted{Job: job.ID})
}

func listJobs(c *call, _ *wire.Empty) error {
	const typicalJobSize = 512
	list, err := c.Broker.Jobs(c.Context(), c.caller.Tenant)
	if err != nil {
		return err
	}
	list = slices.DeleteFunc(list, c.isHidden)
	list = list[:min(len(list), wire.MaxItems)]
	return c.replyLarge(wire.JobList{Jobs: convert(list, c.showJob)}, typicalJobSize*len(list))
}

func getJob(c *call, _ *wire.Empty) error {
	job, err := c.job()
	return c.replyOK(c.showJob(job), err)
}

func cancelJob(c *call, _ *wire.Empty) error {
	job, err := c.job()
	if err != nil {
		return err
	}
	c.Audit(c.caller, "cancel job", job.ID)
	_, err = c.Broker.CancelJob(c.Context(), c.caller.Tenant, job.ID)
	return c.noContent(err)
}

// job finds the job that the path names. A job that the caller may not see is reported as one that does not exist.
func (c *call) job() (jobs.Job, error) {
	job, err := c.Broker.Job(c.Context(), c.caller.Tenant, c.param("id"))
	if fault.CodeOf(err) == fault.NoJob || (err == nil && c.isHidden(job)) {
		return jobs.Job{}, jobs.NotFound(c.param("id"))
	}
	return job, err
}

func (c *call) isHidden(job jobs.Job) bool {
	return !c.caller.CanSee(job.Queue) || (job.Into != "" && !c.caller.CanSee(job.Into))
}

// currentID returns the id of the queue or topic that has a stored name now, or zero.
func (c *call) currentID(stored string) message.QueueID {
	find := c.Broker.Queue
	if message.KindOf(stored) == message.KindTopic {
		find = c.Broker.Topic
	}
	if q, err := find(c.caller.Tenant, shortName(stored)); err == nil {
		return q.Ref().ID
	}
	return 0
}

func (c *call) showJob(job jobs.Job) wire.Job {
	return wire.Job{
		ID:        job.ID,
		Kind:      job.Kind,
		Queue:     shortName(job.Queue),
		Topic:     message.KindOf(job.Queue) == message.KindTopic,
		Into:      job.Into,
		State:     string(job.State),
		Rate:      job.Rate,
		Done:      job.Done,
		Total:     job.Total,
		Waiting:   job.Waiting,
		Error:     job.Error,
		Left:      showLeft(job.Left),
		StartedAt: wire.Time(job.StartedAt),
		EndedAt:   wire.Time(job.EndedAt),

		QueueDeleted: c.currentID(job.Queue) != job.QueueID,
		IntoDeleted:  job.IntoID != 0 && c.currentID(job.Into) != job.IntoID,
	}
}

func showLeft(list []jobs.Left) *wire.Left {
	if len(list) == 0 {
		return nil
	}
	left := &wire.Left{Detail: jobs.DescribeLeft(list)}
	for _, l := range list {
		left.Count += l.Count
		left.Reasons = append(left.Reasons, wire.LeftReason{Code: string(l.Reason), Queue: l.Queue, Count: l.Count, IDs: convert(l.IDs, message.ID.String)})
	}
	return left
}
