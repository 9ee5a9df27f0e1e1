// Package sts serves the one action of Amazon's STS that tools call before they use SQS or SNS: GetCallerIdentity.
//
// Invariant: it tells a caller only who that caller is, and never issues a credential.
package sts

import (
	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/api/exchange"
)

const getCallerIdentity = "GetCallerIdentity"

// New returns the service, for an amazon.Router.
func New() *amazon.Service {
	return &amazon.Service{
		Name: "sts", Version: "2011-06-15", Namespace: "https://sts.amazonaws.com/doc/2011-06-15/",
		Actions: []string{getCallerIdentity}, Serve: serve,
	}
}

type identity struct {
	Arn     string
	UserID  string `xml:"UserId"`
	Account string
}

func serve(c amazon.Call) error {
	exchange.Recycle(c.Body)
	if c.Action != getCallerIdentity {
		return amazon.InvalidAction.Errorf("Of STS, tierq serves only %s, not %.100q. Use a tierq key's id and secret directly.", getCallerIdentity, c.Action)
	}
	if err := c.Begin(true, amazon.AnyScope); err != nil {
		return err
	}
	account, key := c.Caller.Account, c.Caller.KeyID
	return amazon.Reply(&c, &identity{Arn: "arn:aws:iam::" + account + ":user/" + key, UserID: key, Account: account}, 0)
}
