package bucket

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const (
	amazonEndpoint = "s3.amazonaws.com"
	defaultRegion  = "us-east-1"
	defaultTimeout = 15 * time.Second
	// attempts rides out a dropped connection. Callers retry through an outage.
	attempts        = 3
	idleConnections = 16
)

// connect makes a client without calling the bucket.
func connect(l Location) (*minio.Core, *http.Transport, error) {
	transport := newTransport(cmp.Or(l.Timeout, defaultTimeout))
	keys, err := findCredentials(l, transport)
	if err != nil {
		return nil, nil, err
	}
	client, err := minio.NewCore(cmp.Or(l.Endpoint, amazonEndpoint), &minio.Options{
		Creds: keys, Secure: !l.Insecure, Transport: transport, MaxRetries: attempts,
		Region: cmp.Or(l.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), defaultRegion),
	})
	return client, transport, err
}

func findCredentials(l Location, transport http.RoundTripper) (*credentials.Credentials, error) {
	if l.Instance {
		return credentials.New(&credentials.IAM{Client: &http.Client{Transport: transport}}), nil
	}
	keys := credentials.NewChainCredentials([]credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}})
	found, err := keys.GetWithContext(&credentials.CredContext{Client: &http.Client{Transport: transport}})
	if err != nil || found.AccessKeyID == "" || found.SecretAccessKey == "" {
		return nil, errors.Join(err, errors.New("there are no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "+
			"fill in ~/.aws/credentials, or add credentials=instance to the URL to use this machine's role"))
	}
	return keys, nil
}

// newTransport limits silence rather than whole requests, which may be of any length.
func newTransport(timeout time.Duration) *http.Transport {
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return watchedConn{conn, timeout}, nil
		},
		IdleConnTimeout:     timeout / 2,
		MaxIdleConnsPerHost: idleConnections,
		DisableCompression:  true, // segments are gzip, and must arrive as stored
	}
}

// watchedConn fails once nothing has moved either way for its timeout.
type watchedConn struct {
	net.Conn
	timeout time.Duration
}

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.timeout)) // fails only once closed, as the read then does
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.timeout))
	return c.Conn.Write(p)
}
