package sqsimport

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/tierq/tierq/client"
)

// ErrMismatch means that a queue which tierq already has cannot take the messages of the source's.
var ErrMismatch = errors.New("rename or change that queue, or leave it out")

// SourceError is a failed call to the source.
type SourceError struct {
	Status int // of the HTTP reply; zero if there was none
	err    error
}

func (e *SourceError) Error() string {
	call := "a call"
	if failed, ok := errors.AsType[*smithy.OperationError](e.err); ok {
		call = failed.Operation()
	}
	return fmt.Sprintf("%s at the source failed: %s", call, reasonOf(e.err))
}

func (e *SourceError) Unwrap() error { return e.err }

// IsTransient reports whether the same call might succeed later.
func (e *SourceError) IsTransient() bool { return isTransient(e.err) }

// IsMissingQueue reports whether the source has no such queue.
func (e *SourceError) IsMissingQueue() bool { return isMissingQueue(e.err) }

func sourceError(err error) error {
	if err == nil {
		return nil
	}
	return &SourceError{statusOf(err), err}
}

// targetError gives a refusal by tierq's SQS API the type that its native API's have.
func targetError(err error) error {
	if refused, ok := errors.AsType[smithy.APIError](err); ok {
		return &client.Error{Status: statusOf(err), Code: refused.ErrorCode(), Detail: refused.ErrorMessage()}
	}
	return err
}

func statusOf(err error) int {
	if reply, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		return reply.HTTPStatusCode()
	}
	return 0
}

// reasonOf leaves out the SDK's layers of context.
func reasonOf(err error) string {
	if refused, ok := errors.AsType[smithy.APIError](err); ok {
		return fmt.Sprintf("%.500s (%s)", refused.ErrorMessage(), refused.ErrorCode())
	} else if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err.Error()
	}
	return err.Error()
}

func isMissingQueue(err error) bool {
	_, missing := errors.AsType[*types.QueueDoesNotExist](err)
	refused, ok := errors.AsType[smithy.APIError](err)
	return missing || ok && refused.ErrorCode() == "AWS.SimpleQueueService.NonExistentQueue"
}

// isRefusal reports whether tierq refused a call for what it carried.
func isRefusal(err error) bool {
	refused, ok := errors.AsType[*client.Error](err)
	return ok && (refused.Status == http.StatusBadRequest || refused.Status == http.StatusRequestEntityTooLarge)
}

// unusable is the refusal of a message that cannot even be sent.
func unusable(err error) error {
	return &client.Error{Status: http.StatusBadRequest, Code: "invalid", Detail: err.Error()}
}

var transientErrors = append(retry.IsErrorRetryables{retry.RetryableErrorCode{
	Codes: map[string]struct{}{"KmsThrottled": {}, "KMS.ThrottlingException": {}},
}}, retry.DefaultRetryables...)

// isTransient reports whether a call to either server might succeed later.
func isTransient(err error) bool {
	if refused, ok := errors.AsType[*client.Error](err); ok {
		return refused.Status == http.StatusTooManyRequests || refused.Status >= http.StatusInternalServerError
	}
	// The SDK would give up on a reply that was cut short.
	return errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) || transientErrors.IsErrorRetryable(err).Bool()
}
