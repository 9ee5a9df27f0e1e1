package sqs

import (
	"cmp"
	"net/url"
	"path"
	"strings"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/broker/fault"
)

const noQueueMessage = "The specified queue does not exist."

var errNoQueue = noSuchQueue.Errorf(noQueueMessage)

func (c *call) urlOf(name string) string { return c.BaseURL() + "/" + c.Caller.Account + "/" + name }

func (c *call) arnOf(name string) string { return c.ARN("sqs", name) }

// queueAt finds a queue by the last two parts of its URL's path, so the host in the URL does not matter.
func (c *call) queueAt(address string) (queueHandle, error) {
	parsed, err := url.Parse(strings.TrimSpace(address))
	if err != nil {
		return nil, invalidAddress.Errorf("%.200q is not a queue's URL.", address)
	}
	rest, name := path.Split(strings.TrimRight(cmp.Or(parsed.Path, parsed.Opaque), "/"))
	_, account := path.Split(strings.TrimRight(rest, "/"))
	return c.queueIn(account, name)
}

// queueIn finds a queue that the caller may use for this operation. Programs hard-code account numbers from Amazon and
// from other servers, so any number that is not another tenant's is taken to mean the caller's own account.
func (c *call) queueIn(account, name string) (queueHandle, error) {
	if name == "" {
		return nil, errNoQueue
	}
	if c.IsAnothersAccount(c.Caller, account) {
		return nil, noSuchQueue.Errorf("The specified queue does not exist for this key, whose account is %s.", c.Caller.Account)
	}
	if err := c.Allow(name); err != nil {
		return nil, err
	}
	q, err := c.Broker.Queue(c.Caller.Tenant, name)
	if code := fault.CodeOf(err); code == fault.NoQueue || code == fault.Invalid {
		return nil, errNoQueue
	}
	return q, err
}

// queueByARN finds a queue by its ARN. It reports a missing queue as an error of the given kind.
func (c *call) queueByARN(parameter, arn string, absent amazon.Kind) (queueHandle, error) {
	if arn == "" {
		return nil, amazon.Missing(parameter)
	}
	account, name, ok := amazon.ParseQueueARN(arn)
	if !ok {
		return nil, amazon.InvalidParameter.Errorf("%s must be a queue's ARN, not %.200q.", parameter, arn)
	}
	q, err := c.queueIn(account, name)
	if amazon.KindOf(err) == noSuchQueue {
		return nil, absent.Errorf("The queue that %s names does not exist.", parameter)
	}
	return q, err
}
