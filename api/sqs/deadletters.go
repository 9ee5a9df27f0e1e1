package sqs

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/queue"
)

// targetARN is the key in Settings.Extra that keeps the dead-letter queue's ARN as the client wrote it, if tierq's spelling differs.
const targetARN = "deadLetterTargetArn"

type redrive struct {
	Target      string         `json:"deadLetterTargetArn"`
	MaxReceives jsontext.Value `json:"maxReceiveCount"` // a number, or a string that holds one
}

func showRedrivePolicy(v view) string {
	if v.DeadLetter.Queue == "" {
		return ""
	}
	arn := v.extras().Get(targetARN)
	if _, name, _ := amazon.ParseQueueARN(arn); name != v.DeadLetter.Queue {
		arn = v.c.arnOf(v.DeadLetter.Queue)
	}
	text, _ := amazon.AppendJSON(nil, &redrive{arn, jsontext.Value(decimal(v.DeadLetter.MaxReceives))}) // a string and a number always encode
	return string(text)
}

func setRedrivePolicy(v view, name, value string) error {
	const maxReceives = 1000
	v.extras().Set(targetARN, "")
	if value == "" {
		v.DeadLetter = queue.DeadLetter{}
		return nil
	}
	var given redrive
	if err := json.Unmarshal([]byte(value), &given, json.RejectUnknownMembers(true)); err != nil || given.Target == "" {
		return amazon.InvalidParameter.Errorf("%s must be a JSON object with deadLetterTargetArn and maxReceiveCount.", name)
	}
	count, err := strconv.Atoi(strings.Trim(string(given.MaxReceives), `"`))
	if err != nil || count < 1 || count > maxReceives {
		return amazon.InvalidParameter.Errorf("The maxReceiveCount of %s must be an integer from 1 to %d.", name, maxReceives)
	}
	target, err := v.c.queueByARN(targetARN, given.Target, amazon.InvalidParameter)
	if err != nil {
		return err
	}
	targetName := target.Ref().Name
	if targetName != v.DeadLetter.Queue {
		if err := checkDeadLetterTarget(v, view{v.c, targetName, new(target.Settings())}); err != nil {
			return err
		}
	}
	if given.Target != v.c.arnOf(targetName) {
		v.extras().Set(targetARN, given.Target)
	}
	v.DeadLetter = queue.DeadLetter{Queue: targetName, MaxReceives: count}
	return nil
}

// checkDeadLetterTarget says in SQS's terms why the broker would refuse the target.
func checkDeadLetterTarget(source, target view) error {
	switch {
	case target.name == source.name:
		return amazon.InvalidParameter.Errorf("A queue cannot be its own dead-letter queue.")
	case target.FIFO != source.FIFO:
		return amazon.InvalidParameter.Errorf("Dead-letter queue must be the same type of queue as the source: both FIFO, or both standard.")
	case !broker.AdmitsDeadLetters(target.Settings, source.name):
		return amazon.InvalidParameter.Errorf("The %s of %s does not let this queue use it for dead letters.", redriveAllow, target.name)
	}
	return nil
}

func setRedriveAllow(v view, name, value string) error {
	const maxSources = 10
	var given broker.RedriveAllowPolicy
	switch err := json.Unmarshal([]byte(value), &given, json.RejectUnknownMembers(true)); {
	case value == "":
	case err != nil || !slices.Contains([]string{"allowAll", "denyAll", "byQueue"}, given.Permission):
		return amazon.BadValue(name, "it must be a JSON object whose redrivePermission is allowAll, denyAll or byQueue")
	case (given.Permission == "byQueue") != (len(given.Sources) > 0) || len(given.Sources) > maxSources:
		return amazon.BadValue(name, "byQueue needs 1 to 10 sourceQueueArns, and the other permissions take none")
	}
	for _, arn := range given.Sources {
		if account, _, ok := amazon.ParseQueueARN(arn); !ok || v.c.IsAnothersAccount(v.c.Caller, account) {
			return amazon.BadValue(name, "each of sourceQueueArns must be the ARN of a queue of this account")
		}
	}
	return v.extras().SetJSON(name, value)
}

// sourcesOf lists the queues that send their dead letters to q and whose names sort after the given one.
func (c *call) sourcesOf(q broker.Describer, after string) []broker.Handle {
	return slices.DeleteFunc(c.Broker.Queues(c.Caller.Tenant, "", after, math.MaxInt), func(source broker.Handle) bool {
		return source.Settings().DeadLetter.Queue != q.Ref().Name
	})
}

type sourcesRequest struct {
	queueAddress
	paging
}

func (r *sourcesRequest) read(f amazon.Form) { r.paging.read(f) }

type sourcesResult struct {
	URLs      []string `json:"queueUrls" xml:"QueueUrl"` // required, so it is sent even when empty
	NextToken string   `json:",omitzero" xml:",omitempty"`
}

func listDeadLetterSourceQueues[Q broker.Describer](c *call, q Q, r *sourcesRequest) (*sourcesResult, error) {
	urls, next, err := c.page(r.paging, func(after string, _ int) []broker.Handle {
		return slices.DeleteFunc(c.sourcesOf(q, after), func(source broker.Handle) bool { return !c.Caller.CanSee(source.Ref().Name) })
	})
	return &sourcesResult{urls, next}, err
}
