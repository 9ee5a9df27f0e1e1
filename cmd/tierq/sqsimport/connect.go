package sqsimport

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/wire"
)

const (
	// A call is tried for about half a minute, as package client's are.
	maxAttempts  = 12
	longestPause = 4 * time.Second
	tryTimeout   = time.Minute
)

// Source is an SQS endpoint. Nothing else is ever called on its behalf, not even to fetch credentials.
type Source struct {
	Endpoint    string
	Region      string          // for signatures, unless the endpoint is Amazon's and names one
	Credentials aws.Credentials // zero: requests are not signed
}

var (
	amazonHost = regexp.MustCompile(`(?:^|\.)sqs(?:-fips)?\.([a-z0-9-]+)\.(?:(?:vpce\.)?amazonaws\.com(?:\.cn)?|api\.aws)$`)
	queuePath  = regexp.MustCompile(`/(?:[0-9]{12}|queue)/[^/]+/?$`)
)

func (s Source) connect() (*sqs.Client, error) {
	u, err := url.Parse(s.Endpoint)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsAny(s.Endpoint, "@?#"):
		return nil, errors.New("the source must be like https://sqs.eu-west-1.amazonaws.com, without a user or a query")
	case queuePath.MatchString(u.Path):
		return nil, errors.New("the source is a queue's URL: give only its scheme and host, and the queue's name as an argument")
	case (s.Credentials.AccessKeyID == "") != (s.Credentials.SecretAccessKey == ""):
		return nil, errors.New("set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither")
	}
	if found := amazonHost.FindStringSubmatch(u.Hostname()); found != nil {
		s.Region = found[1]
	}
	return s.client(newHTTPClient(client.Options{})), nil
}

func connectTarget(address string, options client.Options) *sqs.Client {
	return Source{Endpoint: address}.client(newHTTPClient(options))
}

func (s Source) client(via *httpClient) *sqs.Client {
	options := sqs.Options{
		BaseEndpoint: &s.Endpoint, Region: cmp.Or(s.Region, "us-east-1"), HTTPClient: via,
		Retryer: retry.NewStandard(func(o *retry.StandardOptions) {
			// The SDK's own limit on retries would end an import that is only being throttled.
			o.MaxAttempts, o.MaxBackoff, o.RateLimiter = maxAttempts, longestPause, ratelimit.None
			o.Retryables = []retry.IsErrorRetryable{retry.IsErrorRetryableFunc(func(err error) aws.Ternary {
				return aws.BoolTernary(via.hasReplied.Load() && isTransient(err))
			})}
		}),
	}
	if s.Credentials.HasKeys() {
		options.Credentials = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return s.Credentials, nil })
	}
	return sqs.New(options)
}

// httpClient makes the SDK's requests.
type httpClient struct {
	http.Client
	token, tenant string
	hasReplied    atomic.Bool // until then nothing is retried, so that a wrong address fails at once
}

func newHTTPClient(options client.Options) *httpClient {
	const idleConnections, idleTimeout = 256, 30 * time.Second
	return &httpClient{token: strings.TrimSpace(options.Token), tenant: options.Tenant, Client: http.Client{
		Timeout: tryTimeout,
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: options.TLS, MaxIdleConnsPerHost: idleConnections, IdleConnTimeout: idleTimeout,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (c *httpClient) Do(request *http.Request) (*http.Response, error) {
	if request.Body != nil { // hides the body's WriteTo, through which the SDK can lose a very quick reply
		request.Body = struct{ io.ReadCloser }{request.Body}
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	if c.tenant != "" {
		request.Header.Set(wire.TenantHeader, c.tenant)
	}
	response, err := c.Client.Do(request)
	if err == nil {
		c.hasReplied.Store(true)
	}
	return response, err
}

func isSameAddress(a, b string) bool {
	return strings.EqualFold(strings.TrimRight(a, "/"), strings.TrimRight(b, "/"))
}
