package sqs

import (
	"net/http"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/broker/fault"
)

const (
	sqsShape   = "com.amazonaws.sqs#"
	legacyCode = "AWS.SimpleQueueService."
)

func legacyKind(name string) amazon.Kind {
	return amazon.Kind{Shape: sqsShape + name, Code: legacyCode + name, Status: http.StatusBadRequest}
}

var (
	noSuchQueue = amazon.Kind{Shape: sqsShape + "QueueDoesNotExist", Code: legacyCode + "NonExistentQueue", Status: http.StatusBadRequest}
	nameExists  = amazon.Kind{Shape: sqsShape + "QueueNameExists", Code: "QueueAlreadyExists", Status: http.StatusBadRequest}

	invalidAttributeName = amazon.Kind{Code: "InvalidAttributeName", Status: http.StatusBadRequest}
	invalidContents      = amazon.Kind{Code: "InvalidMessageContents", Status: http.StatusBadRequest}
	invalidReceipt       = amazon.Kind{Code: "ReceiptHandleIsInvalid", Status: http.StatusNotFound}
	noSuchResource       = amazon.Kind{Code: "ResourceNotFoundException", Status: http.StatusNotFound}
	invalidAddress       = amazon.Kind{Code: "InvalidAddress", Status: http.StatusNotFound}
)

// kinds has SQS's own names for the errors that it shares with other services.
var kinds = map[amazon.Kind]amazon.Kind{
	amazon.EmptyBatch:     legacyKind(amazon.EmptyBatch.Code),
	amazon.TooManyEntries: legacyKind(amazon.TooManyEntries.Code),
	amazon.IDsNotDistinct: legacyKind(amazon.IDsNotDistinct.Code),
	amazon.BatchTooLong:   legacyKind(amazon.BatchTooLong.Code),
	amazon.InvalidEntryID: legacyKind(amazon.InvalidEntryID.Code),

	amazon.InvalidMessageAttribute: amazon.InvalidParameter,
	amazon.InvalidPolicy:           amazon.InvalidAttributeValue,
}

var kindOfCode = map[fault.Code]amazon.Kind{fault.NoQueue: noSuchQueue, fault.NoJob: noSuchResource, fault.InFlightLimit: amazon.OverLimit}

// terms has SQS's words for the broker's errors.
var terms = amazon.Terms{
	Messages: map[fault.Code]string{
		fault.NoQueue:       noQueueMessage,
		fault.NoJob:         noTaskMessage,
		fault.InFlightLimit: "The queue has as many messages in flight as it may. Delete some, or wait for their visibility timeouts to end.",
	},
	Names: map[string]string{
		"delay_seconds":            "DelaySeconds",
		"retention_seconds":        "MessageRetentionPeriod",
		"visibility_seconds":       "VisibilityTimeout",
		"wait_seconds":             "WaitTimeSeconds",
		"max_message_bytes":        "MaximumMessageSize",
		"dedup_id":                 "MessageDeduplicationId",
		"dedup_per_group":          "DeduplicationScope",
		"dead_letter.queue":        targetARN,
		"dead_letter.max_receives": "maxReceiveCount",
		"job":                      "task",
	},
}
