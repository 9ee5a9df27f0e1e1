package amazon

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/broker/fault"
)

// Kind is one of Amazon's errors, with the name that each protocol gives it.
type Kind struct {
	Shape  string // JSON's __type; if empty, the service's ShapePrefix and the Code
	Code   string // Query's Code
	Status int
}

const commonShape = "com.amazon.coral.service#"

// These are the errors that several services have. Service.Kinds renames those that one spells in its own way.
var (
	InvalidParameter = Kind{commonShape + "InvalidParameterValueException", "InvalidParameterValue", http.StatusBadRequest}
	MissingParameter = Kind{commonShape + "MissingRequiredParameterException", "MissingParameter", http.StatusBadRequest}
	Malformed        = Kind{commonShape + "SerializationException", "MalformedInput", http.StatusBadRequest}
	InvalidAction    = Kind{commonShape + "UnknownOperationException", "InvalidAction", http.StatusBadRequest}
	AccessDenied     = Kind{commonShape + "AccessDeniedException", "AccessDenied", http.StatusForbidden}
	InternalFailure  = Kind{commonShape + "InternalFailure", "InternalFailure", http.StatusInternalServerError}

	InvalidAttributeValue   = Kind{"", "InvalidAttributeValue", http.StatusBadRequest}
	InvalidMessageAttribute = Kind{"", "ParameterValueInvalid", http.StatusBadRequest}
	InvalidPolicy           = Kind{"", "InvalidPolicy", http.StatusBadRequest} // each service renames it
	OverLimit               = Kind{"", "OverLimit", http.StatusForbidden}
	Throttled               = Kind{"", "RequestThrottled", http.StatusForbidden}

	EmptyBatch     = Kind{"", "EmptyBatchRequest", http.StatusBadRequest}
	TooManyEntries = Kind{"", "TooManyEntriesInBatchRequest", http.StatusBadRequest}
	IDsNotDistinct = Kind{"", "BatchEntryIdsNotDistinct", http.StatusBadRequest}
	BatchTooLong   = Kind{"", "BatchRequestTooLong", http.StatusBadRequest}
	InvalidEntryID = Kind{"", "InvalidBatchEntryId", http.StatusBadRequest}
)

var (
	missingAction = Kind{commonShape + "MissingActionException", "MissingAction", http.StatusBadRequest}
	unavailable   = Kind{commonShape + "ServiceUnavailableException", "ServiceUnavailable", http.StatusServiceUnavailable}
)

// kindOfCode translates the errors of the broker and of package exchange. Every retryable
// error becomes Throttled or a 5xx, since those are what SDKs retry.
var kindOfCode = map[fault.Code]Kind{
	fault.Invalid:        InvalidParameter,
	fault.TooLarge:       InvalidParameter,
	fault.Conflict:       InvalidParameter,
	fault.OverQuota:      Throttled,
	fault.Overloaded:     unavailable,
	fault.DiskFull:       unavailable,
	fault.Unavailable:    unavailable,
	fault.UnknownOutcome: unavailable,
	exchange.Timeout:     unavailable,
	exchange.Forbidden:   AccessDenied,
	exchange.NoTenant:    AccessDenied,
	exchange.LocalOnly:   AccessDenied,
	exchange.TLSRequired: AccessDenied,

	exchange.BadEncoding:         {commonShape + "UnsupportedMediaTypeException", "UnsupportedMediaType", http.StatusUnsupportedMediaType},
	exchange.Unauthenticated:     {commonShape + "MissingAuthenticationTokenException", "MissingAuthenticationToken", http.StatusForbidden},
	exchange.UnknownKey:          {commonShape + "UnrecognizedClientException", "InvalidClientTokenId", http.StatusForbidden},
	exchange.ExpiredKey:          {commonShape + "UnrecognizedClientException", "InvalidClientTokenId", http.StatusForbidden},
	exchange.BadSignature:        {commonShape + "InvalidSignatureException", "SignatureDoesNotMatch", http.StatusForbidden},
	exchange.IncompleteSignature: {commonShape + "IncompleteSignatureException", "IncompleteSignature", http.StatusBadRequest},
}

// apiError is an error in Amazon's own terms.
type apiError struct {
	Kind
	message string
}

func (f *apiError) Error() string { return f.Code + ": " + f.message }

// Errorf returns an error of this kind. The client sees its text.
func (k Kind) Errorf(format string, args ...any) error {
	return &apiError{k, fmt.Sprintf(format, args...)}
}

// KindOf returns the kind of an error from Errorf, and the zero Kind for any other.
func KindOf(err error) Kind {
	if f, ok := errors.AsType[*apiError](err); ok {
		return f.Kind
	}
	return Kind{}
}

// Missing refuses a request that lacks a parameter.
func Missing(parameter string) error {
	return MissingParameter.Errorf("The request must contain the parameter %s.", parameter)
}

func (k Kind) party() string {
	if k.Status >= http.StatusInternalServerError {
		return "Receiver"
	}
	return "Sender"
}

func (s *Service) spell(k Kind) Kind { return cmp.Or(s.Kinds[k], k) }

func (s *Service) writeError(x *exchange.Exchange, f *apiError) {
	f = &apiError{s.spell(f.Kind), f.message}
	// A client that has gone cannot be told more.
	if id := requestID(x); isJSONProtocol(x.Request) && s.TargetPrefix != "" {
		x.Header().Set("X-Amzn-Query-Error", f.Code+";"+f.party())
		_ = x.Write(f.Status, jsonType, jsonError(cmp.Or(f.Shape, s.ShapePrefix+f.Code), f.message))
	} else {
		_ = x.Write(f.Status, xmlType, xmlError(f, s.Namespace, id))
	}
}
