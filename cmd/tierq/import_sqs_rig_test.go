package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/awstest"
	"github.com/tierq/tierq/test/servertest"
)

// importSide is the source or the target of an import, with a client for each of its APIs.
type importSide struct {
	*servertest.Server
	native *client.Client
	sqs    *sqs.Client
	env    []string // lets the command in
}

// startImportSide starts a server that needs keys, and makes one for a tenant.
func startImportSide(t *testing.T, tenant string) *importSide {
	s := servertest.Start(t, server.Config{RootToken: "a-root-token-that-is-long-enough"})
	operator, err := client.New(s.URL, client.Options{Token: s.Config.RootToken})
	require.NoError(t, err)
	defer operator.Close()
	key, err := operator.CreateKey(t.Context(), client.KeyRequest{Tenant: tenant, Scopes: []string{"admin"}})
	require.NoError(t, err)
	native, err := client.New(s.URL, client.Options{Token: key.Token, DisableStream: true})
	require.NoError(t, err)
	t.Cleanup(native.Close)
	return &importSide{
		s, native, awstest.Key{ID: key.ID, Secret: key.Secret}.SQS(func() string { return s.URL }),
		[]string{"AWS_ACCESS_KEY_ID=" + key.ID, "AWS_SECRET_ACCESS_KEY=" + key.Secret, "TIERQ_TOKEN=" + key.Token},
	}
}

// create makes a queue from pairs of an attribute's name and value.
func (s *importSide) create(t *testing.T, name string, pairs ...string) {
	t.Helper()
	attributes := map[string]string{"FifoQueue": strconv.FormatBool(strings.HasSuffix(name, ".fifo"))}
	for i := 0; i < len(pairs); i += 2 {
		attributes[pairs[i]] = pairs[i+1]
	}
	_, err := s.sqs.CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: &name, Attributes: attributes})
	require.NoError(t, err)
}

func (s *importSide) attributes(t *testing.T, name string) map[string]string {
	t.Helper()
	reply, err := s.sqs.GetQueueAttributes(t.Context(), &sqs.GetQueueAttributesInput{QueueUrl: &name, AttributeNames: []types.QueueAttributeName{"All"}})
	require.NoError(t, err)
	return reply.Attributes
}

func (s *importSide) linkTo(t *testing.T, name string, maxReceives int) string {
	return fmt.Sprintf(`{"deadLetterTargetArn":%q,"maxReceiveCount":%d}`, s.attributes(t, name)["QueueArn"], maxReceives)
}

func (s *importSide) info(t *testing.T, name string) client.QueueInfo {
	t.Helper()
	info, err := s.native.Queue(name).Info(t.Context())
	require.NoError(t, err)
	return info
}

func (s *importSide) put(t *testing.T, name string, settings client.Settings) {
	t.Helper()
	_, err := s.native.Queue(name).Put(t.Context(), settings)
	require.NoError(t, err)
}

func (s *importSide) send(t *testing.T, name string, messages ...client.Outgoing) []string {
	t.Helper()
	ids, err := s.native.Queue(name).Send(t.Context(), messages...)
	require.NoError(t, err)
	return ids
}

// fill sends numbered messages, and returns each group's bodies.
func (s *importSide) fill(t *testing.T, name string, count, groups int) map[string][]string {
	sent, messages := map[string][]string{}, make([]client.Outgoing, count)
	for i := range messages {
		group := "g" + strconv.Itoa(i%groups)
		messages[i], sent[group] = client.Outgoing{Body: []byte(strconv.Itoa(i)), Group: group}, append(sent[group], strconv.Itoa(i))
	}
	s.send(t, name, messages...)
	return sent
}

// bodies returns each group's bodies in the order in which they are stored.
func (s *importSide) bodies(t *testing.T, name string) map[string][]string {
	t.Helper()
	stored := map[string][]string{}
	for page, err := range s.native.Queue(name).Search(t.Context(), client.BrowseOptions{Oldest: true, Limit: 500}) {
		require.NoError(t, err)
		for _, m := range page.Messages {
			stored[m.Group] = append(stored[m.Group], string(m.Body))
		}
	}
	return stored
}

// via returns another address of the server. For each call, intercept gets the SQS action or the native method and path.
// It may let the server handle the call, and may change the reply, which leaves only when it returns.
func (s *importSide) via(t *testing.T, intercept func(call string, serve func(), reply *httptest.ResponseRecorder)) string {
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the server refuses a short one
		r.Body = io.NopCloser(bytes.NewReader(body))
		call, isSQS := strings.CutPrefix(r.Header.Get("X-Amz-Target"), "AmazonSQS.")
		if !isSQS {
			call = r.Method + " " + r.URL.Path
		}
		reply := httptest.NewRecorder()
		intercept(call, func() { s.Handler().ServeHTTP(reply, r) }, reply)
		for name, values := range reply.Header() {
			w.Header()[name] = values
		}
		w.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(w)
	}))
	t.Cleanup(front.Close)
	return front.URL
}

func isSend(call string) bool {
	return strings.HasPrefix(call, "POST ") && strings.HasSuffix(call, "/messages")
}

func refuseSQS(reply *httptest.ResponseRecorder, status int, code string) {
	reply.Code = status
	fmt.Fprintf(reply.Body, `{"__type":"com.amazonaws.sqs#%s","message":"not now"}`, code)
}

// sqsRig runs imports between two servers. A test may replace the addresses in its own copy.
type sqsRig struct {
	source, target *importSide
	from, to       string
}

type importRun struct {
	*exec.Cmd
	out, remarks bytes.Buffer
}

func (r sqsRig) prepare(t *testing.T, arguments string) *importRun {
	run := &importRun{Cmd: shell(t, "tierq import sqs --from "+r.from+" --url "+r.to+" "+arguments)}
	run.Env = append(run.Env, r.source.env[0], r.source.env[1], r.target.env[2], "AWS_SESSION_TOKEN=", "AWS_EC2_METADATA_DISABLED=true")
	run.Stdout, run.Stderr = &run.out, &run.remarks
	return run
}

// end waits for the command, checks its exit status and returns all that it printed.
func (run *importRun) end(t *testing.T, status int) string {
	t.Helper()
	_ = run.Wait() // the status says more
	printed := run.out.String() + run.remarks.String()
	require.Equal(t, status, run.ProcessState.ExitCode(), printed)
	return printed
}

func (r sqsRig) start(t *testing.T, arguments string) *importRun {
	run := r.prepare(t, arguments)
	require.NoError(t, run.Start())
	return run
}

func (r sqsRig) run(t *testing.T, status int, arguments string) string {
	t.Helper()
	return r.start(t, arguments).end(t, status)
}

func (r sqsRig) report(t *testing.T, status int, arguments string) (report importReport) {
	t.Helper()
	run := r.start(t, arguments+" --yes --json")
	run.end(t, status)
	require.NoError(t, json.Unmarshal(run.out.Bytes(), &report))
	return report
}
