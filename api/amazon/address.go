package amazon

import (
	"encoding/base64"
	"strings"
)

// BaseURL is the address at which the caller reaches the server, without a slash at the end.
func (c *Call) BaseURL() string {
	switch {
	case c.PublicURL != "":
		return c.PublicURL
	case c.Request.TLS != nil || c.Request.Header.Get("X-Forwarded-Proto") == "https":
		return "https://" + c.Request.Host
	}
	return "http://" + c.Request.Host
}

// ARN names a resource of the caller's account.
func (c *Call) ARN(service, resource string) string {
	return "arn:aws:" + service + ":" + c.Region + ":" + c.Caller.Account + ":" + resource
}

// ParseARN reads an ARN of the given service. It ignores the AWS partition and the region, because a server has only one of each.
func ParseARN(service, arn string) (account, resource string, ok bool) {
	parts := strings.SplitN(arn, ":", 6)
	if len(parts) != 6 || parts[0] != "arn" || parts[2] != service || parts[5] == "" || !IsText(arn) {
		return "", "", false
	}
	return parts[4], parts[5], true
}

// ParseQueueARN reads the ARN of an SQS queue.
func ParseQueueARN(arn string) (account, name string, ok bool) {
	account, name, ok = ParseARN("sqs", arn)
	return account, name, ok && !strings.Contains(name, ":")
}

// PageToken is the NextToken of a page that ends with the named item.
func PageToken(last string) string { return base64.RawURLEncoding.EncodeToString([]byte(last)) }

// ReadPageToken undoes PageToken. check says what is wrong with a name that no item can have.
func ReadPageToken(token string, check func(string) error) (string, error) {
	last, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || len(last) > 0 && check(string(last)) != nil {
		return "", InvalidParameter.Errorf("NextToken is not one that this server gave.")
	}
	return string(last), nil
}
