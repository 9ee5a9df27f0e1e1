package awstest

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/sns"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/smithy-go"
	transport "github.com/aws/smithy-go/endpoints"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/daemontest"
)

// Direct ignores any proxy in the environment.
var Direct = &http.Client{Timeout: daemontest.Timeout, Transport: &http.Transport{}}

// Credentials is the key as the Go SDK takes it.
func (k Key) Credentials() aws.Credentials {
	return aws.Credentials{AccessKeyID: k.ID, SecretAccessKey: k.Secret}
}

// Retrieve makes the key an aws.CredentialsProvider.
func (k Key) Retrieve(context.Context) (aws.Credentials, error) { return k.Credentials(), nil }

// SQS returns a client that calls the given address, and never retries.
func (k Key) SQS(address func() string) *sqs.Client {
	return sqs.New(sqs.Options{
		Region: Region, EndpointResolverV2: endpoint[sqs.EndpointParameters](address),
		HTTPClient: Direct, Retryer: aws.NopRetryer{}, Credentials: k,
	})
}

// SNS returns a client that calls the given address, and never retries.
func (k Key) SNS(address func() string) *sns.Client {
	return sns.New(sns.Options{
		Region: Region, EndpointResolverV2: endpoint[sns.EndpointParameters](address),
		HTTPClient: Direct, Retryer: aws.NopRetryer{}, Credentials: k,
	})
}

// endpoint lets a client follow a server across restarts.
type endpoint[Parameters any] func() string

func (e endpoint[Parameters]) ResolveEndpoint(context.Context, Parameters) (transport.Endpoint, error) {
	parsed, err := url.Parse(e())
	if err != nil {
		return transport.Endpoint{}, err
	}
	return transport.Endpoint{URI: *parsed}, nil
}

// Refusal is an error as the SDK reports it.
type Refusal struct {
	Status int
	Code   string // the Query protocol's, which reaches a JSON client in the x-amzn-query-error header
}

// Refused asserts that err is the refusal, and returns its message.
func Refused(t *testing.T, want Refusal, err error) string {
	t.Helper()
	response, ok := errors.AsType[*awshttp.ResponseError](err)
	require.True(t, ok, "want %v, got %v", want, err)
	api, ok := errors.AsType[smithy.APIError](err)
	require.True(t, ok, "want %v, got %v", want, err)
	require.Equal(t, want, Refusal{response.HTTPStatusCode(), api.ErrorCode()}, err)
	require.NotEmpty(t, response.ServiceRequestID())
	require.NotEmpty(t, api.ErrorMessage())
	return api.ErrorMessage()
}
