package sns

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/broker"
)

// defaultActions are those of the default policy. AddPermission takes these and moreActions.
var (
	defaultActions = []string{
		"GetTopicAttributes", "SetTopicAttributes", "AddPermission", "RemovePermission", "DeleteTopic", "Subscribe",
		"ListSubscriptionsByTopic", "Publish",
	}
	moreActions = []string{"Receive", "TagResource", "UntagResource", "ListTagsForResource", "GetDataProtectionPolicy", "PutDataProtectionPolicy"}
)

// defaultPolicy allows only the topic's own account, which is what tierq does.
func defaultPolicy(v view) string {
	return `{"Version":"2008-10-17","Id":"__default_policy_ID","Statement":[{"Sid":"__default_statement_ID","Effect":"Allow",` +
		`"Principal":{"AWS":"*"},"Action":["SNS:` + strings.Join(defaultActions, `","SNS:`) + `"],"Resource":` + encode(v.c.topicARN(v.name)) +
		`,"Condition":{"StringEquals":{"AWS:SourceOwner":"` + v.c.Caller.Account + `"}}}]}`
}

func showPolicy(v view) string { return cmp.Or(v.extras().Policy(), defaultPolicy(v)) }

func addPermission(c *call, topic broker.Handle) (*none, error) {
	p := amazon.Permission{Label: c.Form.Text("Label"), Accounts: c.members("AWSAccountId"), Actions: c.members("ActionName")}
	if err := c.Form.Err(); err != nil {
		return nil, err
	}
	for _, action := range p.Actions {
		if !slices.Contains(defaultActions, action) && !slices.Contains(moreActions, action) {
			return nil, invalid.Errorf("%.100q is not an action on a topic.", action)
		}
	}
	return nil, c.configure(topic, func(v view) error { return p.Add(v.extras(), defaultPolicy(v), "SNS", c.topicARN(v.name)) })
}

func removePermission(c *call, topic broker.Handle) (*none, error) {
	p := amazon.Permission{Label: c.Form.Text("Label")}
	return nil, c.configure(topic, func(v view) error { return p.Remove(v.extras(), defaultPolicy(v)) })
}

// members reads a list of texts.
func (c *call) members(name string) []string { return c.Form.Under(name).Texts("member") }

type dataProtectionResult struct{ DataProtectionPolicy string }

func getDataProtectionPolicy(*call, broker.Handle) (*dataProtectionResult, error) {
	return &dataProtectionResult{}, nil
}

func putDataProtectionPolicy(c *call, _ broker.Handle) (*none, error) {
	return nil, c.checkNoDataProtection()
}

func (c *call) checkNoDataProtection() error {
	if c.Form.Text("DataProtectionPolicy") != "" {
		return invalid.Errorf("DataProtectionPolicy must be empty: tierq does not audit, mask or block sensitive data in messages.")
	}
	return nil
}
