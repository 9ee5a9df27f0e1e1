package native

import (
	"cmp"
	"slices"

	"github.com/goccy/go-json/jsontext"

	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
	"github.com/tierq/tierq/queue/filter"
)

// A topic has the settings of a queue that are about storing messages, and a subscription has those about delivering them.

var (
	scopeNames = []string{filter.Attributes: "attributes", filter.Body: "body"}
	startNames = []string{queue.StartNow: "now", queue.StartOldest: "oldest"}
)

// A candidate is the name of a setting, and whether it is the kind that is being looked for.
type candidate struct {
	name  string
	found bool
}

func firstFound(candidates []candidate) string {
	for _, c := range candidates {
		if c.found {
			return c.name
		}
	}
	return ""
}

// firstDeliverySetting names a setting in the request that a topic does not have, or returns "".
func firstDeliverySetting(in *wire.Settings) string {
	return cmp.Or(firstSubscriptionSetting(in), firstFound([]candidate{
		{"visibility_seconds", in.Visibility != nil},
		{"wait_seconds", in.Wait != nil},
		{"group_max_in_flight", in.GroupMaxInFlight != nil},
		{"paused", in.Paused != nil},
		{"paused_groups", in.PausedGroups != nil},
		{"backoff", in.Backoff.Given},
		{"dead_letter", in.DeadLetter.Given},
	}))
}

// firstSubscriptionSetting names a setting in the request that only a subscription has, or returns "".
func firstSubscriptionSetting(in *wire.Settings) string {
	return firstFound([]candidate{
		{"filter", in.Filter != nil},
		{"filter_scope", in.FilterScope != nil},
		{"start", in.Start != nil},
		{"topic", in.Topic != nil},
	})
}

// checkStorageUnchanged refuses a change to a subscription's settings that are its topic's business.
// A subscription shows them as every queue does, so a request may repeat them.
func checkStorageUnchanged(before, s *queue.Settings) error {
	name := firstFound([]candidate{
		{"dedup_window_seconds", s.DedupWindow != before.DedupWindow},
		{"content_dedup", s.ContentDedup != before.ContentDedup},
		{"dedup_per_group", s.DedupPerGroup != before.DedupPerGroup && (!s.FIFO || s.PartitionCount() == 1)},
		{"max_message_bytes", s.MaxMessageBytes != before.MaxMessageBytes},
		{"encrypted", s.Encrypted != before.Encrypted},
		{"tiers", s.Tiers != before.Tiers},
		{"quota.bytes", s.Quota.Bytes != before.Quota.Bytes},
	})
	if name != "" {
		return invalid("%s is not a setting of a subscription: set it on the topic %q", name, s.Subscription.Topic)
	}
	return nil
}

// applySubscription is applySettings for the topic, the filter and the start.
func applySubscription(s *queue.Subscription, in *wire.Settings) error {
	set(&s.Topic, in.Topic)
	if in.Filter != nil {
		policy := jsontext.Value(in.Filter).Clone()
		if err := policy.Compact(); err != nil || (policy.Kind() != '{' && policy.Kind() != 'n') {
			return invalid("filter must be a JSON object; a filter of null removes it")
		}
		if s.Filter = string(policy); s.Filter == "{}" || s.Filter == "null" {
			s.Filter = ""
		}
	}
	if in.FilterScope != nil {
		scope := slices.Index(scopeNames, *in.FilterScope)
		if scope < 0 {
			return invalid(`filter_scope must be "attributes" or "body", not %.40q`, *in.FilterScope)
		}
		s.FilterScope = filter.Scope(scope)
	}
	return setStart(&s.Start, in.Start)
}

func setStart(setting *message.Time, given *string) error {
	if given == nil {
		return nil
	}
	if start := slices.Index(startNames, *given); start >= 0 {
		*setting = message.Time(start)
		return nil
	}
	at, err := wire.ParseTime(*given)
	if err != nil || at == 0 {
		return invalid(`start must be "now", "oldest", or a time such as 2027-01-15T08:00:00Z, not %.100q`, *given)
	}
	*setting = message.Time(at)
	return nil
}

func showFilter(s queue.Subscription) (policy []byte, scope *string) {
	return []byte(cmp.Or(s.Filter, "{}")), new(scopeNames[s.FilterScope])
}

func showStart(start message.Time) string {
	if start <= queue.StartOldest {
		return startNames[start]
	}
	text, _ := wire.Time(start).MarshalText() // it never fails
	return string(text)
}
