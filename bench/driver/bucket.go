package driver

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signing "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/tierq/tierq/bench/process"
)

const (
	bucketPorts  = 8 // scripts/cluster takes this many in a row
	bucketRegion = "us-east-1"
	bucketKey    = "bench" // both the id and the secret
)

// bucketVariables go to the S3 server and to its clients.
var bucketVariables = []string{
	"AWS_ACCESS_KEY_ID=" + bucketKey, "AWS_SECRET_ACCESS_KEY=" + bucketKey, "AWS_REGION=" + bucketRegion, "AWS_EC2_METADATA_DISABLED=true",
}

// startBucket runs SeaweedFS on the ports from first, and returns the value for tierq's cold-url.
func startBucket(ctx context.Context, group *process.Group, script, dir string, first port) (coldURL string, err error) {
	server := command(dir, script, "s3", filepath.Join(dir, "s3"), first.address())
	server.Env = append(server.Env, bucketVariables...)
	for p := first; p < first+bucketPorts; p++ { // SeaweedFS has no flag for where these sockets go
		group.RemoveAfterKill(fmt.Sprintf("/tmp/seaweedfs-*-grpc-%d.sock", p))
	}
	endpoint := "http://" + first.address()
	return "s3://bench/cluster?endpoint=" + endpoint, group.Start(ctx, server, func() error { return createBucket(ctx, endpoint+"/bench") })
}

func createBucket(ctx context.Context, url string) error {
	const payload = "UNSIGNED-PAYLOAD"
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, url, nil)
	if err != nil {
		return err
	}
	request.Header.Set("X-Amz-Content-Sha256", payload)
	key := aws.Credentials{AccessKeyID: bucketKey, SecretAccessKey: bucketKey}
	if err := signing.NewSigner().SignHTTP(ctx, key, request, payload, "s3", bucketRegion, time.Now()); err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusConflict { // after a restart it exists
		return fmt.Errorf("create the bucket: %s", response.Status)
	}
	return nil
}

// freeRun returns the first of count free ports in a row. They lie below the range that Linux
// gives to outgoing connections, so none is taken while a cluster starts.
func freeRun(count int) (first port, err error) {
	for range 100 {
		first, err = port(10_000+rand.IntN(10_000)), nil //nolint:gosec // any port will do
		for p := first; p < first+port(count) && err == nil; p++ {
			var listener net.Listener
			if listener, err = net.Listen("tcp", p.address()); err == nil {
				err = listener.Close()
			}
		}
		if err == nil {
			return first, nil
		}
	}
	return 0, errors.Join(errors.New("find free ports"), err)
}
