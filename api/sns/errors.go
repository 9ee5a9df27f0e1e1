package sns

import (
	"net/http"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/broker/fault"
)

var (
	invalid           = amazon.Kind{Code: "InvalidParameter", Status: http.StatusBadRequest}
	invalidState      = amazon.Kind{Code: "InvalidState", Status: http.StatusBadRequest}
	validationError   = amazon.Kind{Code: "ValidationError", Status: http.StatusBadRequest}
	tooManyTags       = amazon.Kind{Code: "TagLimitExceeded", Status: http.StatusBadRequest}
	topicLimit        = amazon.Kind{Code: "TopicLimitExceeded", Status: http.StatusForbidden}
	subscriptionLimit = amazon.Kind{Code: "SubscriptionLimitExceeded", Status: http.StatusForbidden}
	notFound          = amazon.Kind{Code: "NotFound", Status: http.StatusNotFound}
	noSuchResource    = amazon.Kind{Code: "ResourceNotFound", Status: http.StatusNotFound}
)

// kinds has SNS's own names for the errors that it shares with other services.
var kinds = map[amazon.Kind]amazon.Kind{
	amazon.InvalidParameter:      invalid,
	amazon.MissingParameter:      invalid,
	amazon.InvalidAttributeValue: invalid,
	amazon.InvalidPolicy:         validationError,
	amazon.OverLimit:             invalid,
	amazon.AccessDenied:          {Code: "AuthorizationError", Status: http.StatusForbidden},
	amazon.Throttled:             {Code: "Throttled", Status: http.StatusTooManyRequests},
	amazon.InternalFailure:       {Code: "InternalError", Status: http.StatusInternalServerError},
}

var terms = amazon.Terms{Names: map[string]string{
	"max_message_bytes": maxMessageSize,
	"dedup_id":          "MessageDeduplicationId",
	"dedup_per_group":   throughputScope,
}}

const noTopicMessage = "Topic does not exist."

var (
	errNoTopic        = notFound.Errorf(noTopicMessage)
	errNoSubscription = notFound.Errorf("Subscription does not exist.")
)

func isNotFound(err error) bool {
	return amazon.KindOf(err) == notFound || fault.CodeOf(err) == fault.NoQueue
}

// unlessNotFound makes a deletion succeed if there was nothing to delete.
func unlessNotFound(err error) error {
	if isNotFound(err) {
		return nil
	}
	return err
}

// asLimit gives a quota's refusal to create something the kind that SNS has for it, which SDKs do not retry.
func asLimit(limit amazon.Kind, err error) error {
	if fault.CodeOf(err) == fault.OverQuota {
		return limit.Errorf("%s", terms.Explain(fault.OverQuota, err.Error()))
	}
	return err
}
