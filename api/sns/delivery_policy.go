package sns

import "github.com/goccy/go-json/jsontext"

// A delivery policy is about HTTP endpoints, which tierq does not have. It is stored so that it reads back as it does from SNS.

const (
	deliveryPolicy     = "DeliveryPolicy"
	defaultRetryPolicy = `{"minDelayTarget":20,"maxDelayTarget":20,"numRetries":3,"numMaxDelayRetries":0,` +
		`"numNoDelayRetries":0,"numMinDelayRetries":0,"backoffFunction":"linear"}`
	defaultRequestPolicy = `{"headerContentType":"text/plain; charset=UTF-8"}`
)

type topicDeliveryPolicy struct {
	HTTP struct {
		Retry            jsontext.Value `json:"defaultHealthyRetryPolicy,omitzero"`
		DisableOverrides bool           `json:"disableSubscriptionOverrides"`
		Throttle         jsontext.Value `json:"defaultThrottlePolicy,omitzero"`
		Request          jsontext.Value `json:"defaultRequestPolicy,omitzero"`
	} `json:"http"`
}

type subscriptionDeliveryPolicy struct {
	Retry       *jsontext.Value `json:"healthyRetryPolicy"`
	SicklyRetry *jsontext.Value `json:"sicklyRetryPolicy"`
	Throttle    *jsontext.Value `json:"throttlePolicy"`
	Request     *jsontext.Value `json:"requestPolicy"`
	Guaranteed  bool            `json:"guaranteed"`
}

func setTopicDeliveryPolicy(v view, name, value string) error {
	return storeObject[topicDeliveryPolicy](v, name, value, "the member http, which holds the default policies")
}

func setSubscriptionDeliveryPolicy(v view, name, value string) error {
	return storeObject[subscriptionDeliveryPolicy](v, name, value, "a healthyRetryPolicy, a throttlePolicy and a requestPolicy at most")
}

// storeObject stores an attribute as its type encodes it.
func storeObject[T any](v view, name, value, members string) error {
	if isEmptyObject(value) {
		return v.extras().SetJSON(name, "")
	}
	object, err := readObject[T](name, value, members)
	if err != nil {
		return err
	}
	return v.extras().SetJSON(name, encode(object))
}

func effectiveDeliveryPolicy(v view) string {
	policy, _ := readObject[topicDeliveryPolicy](deliveryPolicy, v.extras().Get(deliveryPolicy), "") // an absent one has only defaults
	if policy.HTTP.Retry == nil {
		policy.HTTP.Retry = jsontext.Value(defaultRetryPolicy)
	}
	if policy.HTTP.Request == nil {
		policy.HTTP.Request = jsontext.Value(defaultRequestPolicy)
	}
	return encode(policy)
}
