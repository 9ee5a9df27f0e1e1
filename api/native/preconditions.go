package native

import (
	"crypto/sha256"
	"fmt"
	"strings"

	json "github.com/goccy/go-json/v2"

	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/queue"
)

// entityTag names a set of settings. It depends only on their values, so every node of a cluster gives the same one.
func entityTag(s queue.Settings) string {
	text, _ := json.Marshal(showSettings(s), json.Deterministic(true)) // settings that are valid always encode
	return fmt.Sprintf(`"%.12x"`, sha256.Sum256(text))
}

// tagReply gives the reply the ETag of some settings, and returns it.
func (c *call) tagReply(s queue.Settings) string {
	tag := entityTag(s)
	c.Header().Set("ETag", tag)
	return tag
}

// checkPreconditions applies If-Match and If-None-Match to a PUT of settings. An edit must call it, so that no other change
// can come between the check and its own.
func (c *call) checkPreconditions(name string, s *queue.Settings, isNew bool) error {
	match, noneMatch := c.Request.Header.Values("If-Match"), c.Request.Header.Values("If-None-Match")
	switch {
	case match != nil && isNew:
		return fault.New(exchange.PreconditionFailed, "%q does not exist, and If-Match does not let it be created", name)
	case match != nil && !listsTag(match, entityTag(*s)):
		return fault.New(exchange.PreconditionFailed, "the settings of %q have changed since they were read: get them again", name)
	case noneMatch != nil && !isNew && listsTag(noneMatch, entityTag(*s)):
		return fault.New(exchange.PreconditionFailed, "%q exists already, and If-None-Match does not let it be changed", name)
	}
	return nil
}

// listsTag takes a weak tag for a strong one, since a proxy that compresses a reply weakens its tag.
func listsTag(header []string, tag string) bool {
	for listed := range strings.SplitSeq(strings.Join(header, ","), ",") {
		listed = strings.TrimPrefix(strings.TrimSpace(listed), "W/")
		if listed == "*" || strings.Trim(listed, `"`) == strings.Trim(tag, `"`) {
			return true
		}
	}
	return false
}
