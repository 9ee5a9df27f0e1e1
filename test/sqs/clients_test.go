package sqs

import (
	"encoding/json"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/awstest"
	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/native"
)

// Debian's packages, whatever else comes first on the PATH.
const (
	python = "/usr/bin/python3"
	awsCLI = "/usr/bin/aws"
)

// command prepares a client program that holds the user's key.
func (u user) command(program string, args ...string) *exec.Cmd {
	return awstest.Command(u.t, u.server.URL(), u.key, program, args...)
}

// The scripts make their own assertions. Those for SQS put their messages in each tier in turn.
func TestScripts(t *testing.T) {
	script := func(program, name string) func(*testing.T, user) {
		return func(t *testing.T, u user) {
			awstest.Succeed(t, u.command(program, filepath.Join("testdata", name)))
		}
	}
	tenantTests{
		"boto3":          script(python, "python/query_protocol.py"),
		"JavaScript":     script("node", "js/consumer.js"),
		"boto3 SNS":      script(python, "python/topics.py"),
		"JavaScript SNS": script("node", "js/topics.js"),
	}.run(t)
}

func TestCelery(t *testing.T) {
	t.Parallel()
	s := stage{user: startServer(t).newTenant(t)}
	limited := s.server.newUser(t, s.tenant, "", "send", "consume")
	celery := func(args ...string) *exec.Cmd {
		return limited.command(python, append([]string{"testdata/python/tasks.py"}, args...)...)
	}
	// Tasks that were waiting in each tier before any worker ran.
	var queues []queue
	for _, s.tier = range native.Tiers {
		queues = append(queues, s.queue(s.tier, attrs{"VisibilityTimeout": "1800"})) // as Celery asks
	}
	results := s.create("results", nil)
	awstest.Succeed(t, celery("enqueue"))
	for _, q := range queues {
		q.settle()
	}

	var log strings.Builder
	worker := celery("work")
	worker.Stdout, worker.Stderr = &log, &log
	require.NoError(t, worker.Start())
	defer func() {
		_ = worker.Process.Kill() // it has no children, and may have died already
		_ = worker.Wait()
		if t.Failed() {
			t.Logf("log of the worker:\n%s", &log)
		}
	}()

	var want, got []string
	for _, tier := range native.Tiers {
		want = append(want, tier+": 2 + 3 = 5", tier+": done after 2 retries", tier+": not early")
	}
	for range want {
		m := results.next()
		got = append(got, *m.Body)
		results.delete(m)
	}
	require.ElementsMatch(t, want, got)
	for _, q := range queues {
		daemontest.Await(t, "the worker to delete its tasks", func() bool { return q.counts() == native.Counts{} })
	}
	require.Zero(t, results.counts(), "no task ran twice")
}

func TestAWSCLI(t *testing.T) {
	t.Parallel()
	s := stage{user: startServer(t).newTenant(t), tier: "cold"}
	cli := func(args ...string) *exec.Cmd {
		return s.command(awsCLI, append([]string{"--endpoint-url", s.server.URL(), "--output", "json", "sqs"}, args...)...)
	}
	var created sqs.CreateQueueOutput
	require.NoError(t, json.Unmarshal(awstest.Succeed(t, cli("create-queue", "--queue-name", "orders", "--attributes", "VisibilityTimeout=600")), &created))
	q := s.queue("orders", attrs{"VisibilityTimeout": "600"})
	require.Equal(t, q.url, created.QueueUrl)

	const body = "a+b & <c> = 100% é"
	awstest.Succeed(t, cli("send-message", "--queue-url", *q.url, "--message-body", body, "--message-attributes", "Foo={DataType=String,StringValue=Bar}"))
	q.settle()
	var received sqs.ReceiveMessageOutput
	require.NoError(t, json.Unmarshal(awstest.Succeed(t, cli("receive-message", "--queue-url", *q.url, "--message-attribute-names", "All")), &received))
	require.Equal(t, []string{body}, bodies(received.Messages))
	require.Equal(t, new("ae7155c6026991b6d54b11589678bf9c"), received.Messages[0].MD5OfMessageAttributes)
	awstest.Succeed(t, cli("delete-message", "--queue-url", *q.url, "--receipt-handle", *received.Messages[0].ReceiptHandle))
	require.Zero(t, q.counts())

	_, err := cli("get-queue-url", "--queue-name", "absent").Output()
	exit, ok := errors.AsType[*exec.ExitError](err)
	require.True(t, ok, err)
	require.Contains(t, string(exit.Stderr), noSuchQueue.Code)
}
