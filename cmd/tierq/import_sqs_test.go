package main

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/cmd/tierq/sqsimport"
)

func TestImportSQS(t *testing.T) {
	r := sqsRig{source: startImportSide(t, "default"), target: startImportSide(t, "acme")}
	r.from, r.to = r.source.URL, r.target.URL
	// These mostly wait for empty polls, so they all run at once.
	var cases sync.WaitGroup
	for name, test := range map[string]func(*testing.T, sqsRig){
		"settings": importCarriesSettings, "messages": importCarriesMessages, "refusals": importLeavesRefusedMessages,
		"guards": importRefusesMistakes, "follow": importFollowsThroughFailures, "denial": importStopsWhereItIsDenied,
	} {
		cases.Go(func() { t.Run(name, func(t *testing.T) { test(t, r) }) })
	}
	cases.Wait()
	// These move the clocks.
	t.Run("kills", func(t *testing.T) { importSurvivesKills(t, r) })
	t.Run("lapse", func(t *testing.T) { importKeepsOrderAfterALapse(t, r) })
}

func importCarriesSettings(t *testing.T, r sqsRig) {
	r.source.create(t, "dead.fifo", "KmsMasterKeyId", "alias/aws/sqs")
	r.source.create(t, "set-a.fifo", "RedrivePolicy", r.source.linkTo(t, "dead.fifo", 3), "VisibilityTimeout", "77", "DelaySeconds", "5",
		"MessageRetentionPeriod", "7200", "ContentBasedDeduplication", "true", "DeduplicationScope", "messageGroup",
		"FifoThroughputLimit", "perMessageGroupId", "MaximumMessageSize", "2048", "ReceiveMessageWaitTimeSeconds", "9", "SqsManagedSseEnabled", "true")
	r.source.put(t, "set-a.fifo", client.Settings{Tags: map[string]string{"team": "billing"}})
	_, err := r.source.sqs.SetQueueAttributes(t.Context(), &sqs.SetQueueAttributesInput{
		QueueUrl: new("dead.fifo"), Attributes: map[string]string{"RedriveAllowPolicy": `{"redrivePermission":"denyAll"}`},
	})
	require.NoError(t, err)
	r.source.fill(t, "dead.fifo", 1, 1)
	r.source.put(t, "set-b", client.Settings{Delay: new(client.Seconds(5000)), Visibility: new(client.Seconds(11))})
	r.source.create(t, "set-c", "VisibilityTimeout", "40")
	r.target.create(t, "set-c", "VisibilityTimeout", "50")
	r.source.fill(t, "set-c", 3, 1)

	plan := r.run(t, 0, "--prefix set- --dry-run")
	require.Regexp(t, `set-c +exists +3 `, plan)
	require.Contains(t, plan, "set-c: VisibilityTimeout stays 50 in tierq, and is 40 at the source")
	require.Contains(t, r.run(t, exitBadInput, "--prefix set-"), "add --yes")
	_, err = r.target.native.Queue("set-b").Info(t.Context())
	require.Equal(t, "queue_not_found", client.CodeOf(err))
	require.Contains(t, r.run(t, 0, "--prefix set- --queues-only"), "set-b: DelaySeconds was not carried over")
	require.Zero(t, r.source.info(t, "set-c").Stats.Totals.Received)

	report := r.report(t, 0, "--prefix set-")
	require.True(t, report.Complete)
	require.EqualValues(t, 3, report.Moved)
	require.Empty(t, report.Queues[1].Notes, "a queue that an import made has no differences")
	for _, name := range []string{"set-a.fifo", "dead.fifo"} {
		require.Equal(t, r.source.info(t, name).Settings, r.target.info(t, name).Settings)
		require.True(t, *r.target.info(t, name).Encrypted)
	}
	require.Equal(t, r.target.linkTo(t, "dead.fifo", 3), r.target.attributes(t, "set-a.fifo")["RedrivePolicy"])
	require.Contains(t, r.target.attributes(t, "dead.fifo")["RedriveAllowPolicy"], "denyAll")
	require.Zero(t, r.source.info(t, "dead.fifo").Stats.Totals.Received, "it was not chosen")
	b := r.target.attributes(t, "set-b")
	require.Equal(t, []string{"11", "0"}, []string{b["VisibilityTimeout"], b["MessageRetentionPeriod"]})
	require.Equal(t, "50", r.target.attributes(t, "set-c")["VisibilityTimeout"])
}

func importCarriesMessages(t *testing.T, r sqsRig) {
	r.source.create(t, "msg")
	attributes := map[string]types.MessageAttributeValue{
		"text": {DataType: new("String"), StringValue: new("çà")}, "n": {DataType: new("Number.int"), StringValue: new("007")},
		"png": {DataType: new("Binary.png"), BinaryValue: []byte{0, 255}}, "tierq.priority": {DataType: new("Number"), StringValue: new("9")},
	}
	sent, err := r.source.sqs.SendMessage(t.Context(), &sqs.SendMessageInput{
		QueueUrl: new("msg"), MessageBody: new("first"), MessageGroupId: new("g"), MessageAttributes: attributes,
		MessageSystemAttributes: map[string]types.MessageSystemAttributeValue{"AWSTraceHeader": {DataType: new("String"), StringValue: new("Root=1")}},
	})
	require.NoError(t, err)
	r.source.send(t, "msg", client.Outgoing{Body: []byte{0, 255}}, client.Outgoing{Body: []byte("later"), Delay: new(time.Hour)})

	// The target's delay and content-based deduplication must not apply to what has been through the source's.
	r.source.create(t, "msg.fifo", "ContentBasedDeduplication", "true")
	r.source.send(t, "msg.fifo", client.Outgoing{Body: []byte("held"), Group: "h"})
	_, _, err = r.source.native.Queue("msg.fifo").Receive(t.Context(), client.ReceiveOptions{})
	require.NoError(t, err)
	r.source.send(t, "msg.fifo", client.Outgoing{Body: []byte("x"), Group: "g", DedupID: "1"}, client.Outgoing{Body: []byte("x"), Group: "g", DedupID: "2"})
	r.source.put(t, "msg.fifo", client.Settings{Delay: new(client.Seconds(900))})

	var cut sync.Once
	r.from = r.source.via(t, func(call string, serve func(), reply *httptest.ResponseRecorder) {
		if serve(); call == "ReceiveMessage" && strings.Contains(reply.Body.String(), `"Body":"x"`) {
			cut.Do(func() { reply.Body.Truncate(20) }) // the retry must get the same messages
		}
	})
	require.Contains(t, r.run(t, 0, "msg msg.fifo --yes --wait 0s"), "Moved 4 messages. The source still counts 0 visible, 1 in flight and 1 delayed.")
	require.EqualValues(t, 2, r.target.info(t, "msg.fifo").Stats.Ready)
	require.Equal(t, map[string][]string{"g": {"first"}, "": {"\x00\xff"}}, r.target.bodies(t, "msg"))
	require.EqualValues(t, 1, r.target.info(t, "msg").Stats.ByPriority[9])
	got, err := r.target.sqs.ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{
		QueueUrl: new("msg"), MessageAttributeNames: []string{"All"}, MessageSystemAttributeNames: []types.MessageSystemAttributeName{"All"},
	})
	require.NoError(t, err)
	require.Equal(t, attributes, got.Messages[0].MessageAttributes)
	require.Equal(t, sent.MD5OfMessageAttributes, got.Messages[0].MD5OfMessageAttributes)
	require.Equal(t, "Root=1", got.Messages[0].Attributes["AWSTraceHeader"])
}

func importLeavesRefusedMessages(t *testing.T, r sqsRig) {
	large, ids := strings.Repeat("x", 2000), map[string]string{}
	for _, name := range []string{"big", "big.fifo"} {
		r.source.create(t, name)
		r.target.create(t, name, "MaximumMessageSize", "1024")
		ids[name] = r.source.send(t, name, client.Outgoing{Body: []byte("1"), Group: "a"}, client.Outgoing{Body: []byte(large), Group: "a"},
			client.Outgoing{Body: []byte("3"), Group: "a"}, client.Outgoing{Body: []byte("4"), Group: "b"})[1]
	}
	report := r.report(t, exitFailed, "--prefix big")
	require.False(t, report.Complete)
	for _, q := range report.Queues {
		require.Len(t, q.Refused, 1)
		require.Equal(t, ids[q.Name], q.Refused[0].ID)
		require.Contains(t, q.Refused[0].Reason, "at most 1024")
		require.EqualValues(t, 4, r.source.info(t, q.Name).Stats.Totals.Received, "each is received once")
	}
	require.Equal(t, sqsimport.Counts{Visible: 3}, report.Source)
	require.Equal(t, map[string][]string{"a": {large}}, r.source.bodies(t, "big"))
	require.Equal(t, map[string][]string{"a": {"1"}, "b": {"4"}}, r.target.bodies(t, "big.fifo"))

	r.target.put(t, "big.fifo", client.Settings{MaxMessageBytes: new(4096)})
	require.True(t, r.report(t, 0, "big.fifo").Complete)
	require.Equal(t, []string{"1", large, "3"}, r.target.bodies(t, "big.fifo")["a"])
}

func importRefusesMistakes(t *testing.T, r sqsRig) {
	r.source.create(t, "kind")
	r.source.fill(t, "kind", 1, 1)
	r.target.put(t, "kind", client.Settings{FIFO: new(true)})
	require.Contains(t, r.run(t, exitBadInput, "kind --yes"), "FIFO on one server")
	r.source.create(t, "secret", "SqsManagedSseEnabled", "true")
	r.target.create(t, "secret")
	require.Contains(t, r.run(t, exitBadInput, "secret --yes"), "encrypted at the source but not in tierq")
	require.Contains(t, r.run(t, exitNotFound, "kind absent --yes"), "queue absent")
	require.Contains(t, r.run(t, exitNotFound, "--prefix absent --yes"), "no queue to import")
	require.Contains(t, r.run(t, exitBadInput, "--prefix '' --yes"), "not empty")

	alias := r.source.via(t, func(_ string, serve func(), _ *httptest.ResponseRecorder) { serve() })
	for _, to := range []string{r.from + "/", alias} {
		require.Contains(t, sqsRig{r.source, r.source, r.from, to}.run(t, exitBadInput, "kind --yes"), "the same server")
	}
	require.Contains(t, sqsRig{r.target, r.target, r.from, r.to}.run(t, exitDenied, "kind --yes"), "at the source failed")
	require.Contains(t, sqsRig{r.source, r.target, r.from + "/000000000000/kind", r.to}.run(t, exitBadInput, "--yes"), "a queue's URL")
	require.Zero(t, r.source.info(t, "kind").Stats.Totals.Received)
}

func importStopsWhereItIsDenied(t *testing.T, r sqsRig) {
	r.source.create(t, "deny-dead")
	r.source.create(t, "deny", "RedrivePolicy", r.source.linkTo(t, "deny-dead", 5))
	sent := r.source.fill(t, "deny", 3, 1)
	r.from = r.source.via(t, func(call string, serve func(), reply *httptest.ResponseRecorder) {
		if call == "SetQueueAttributes" {
			refuseSQS(reply, http.StatusForbidden, "AccessDenied")
		} else {
			serve()
		}
	})
	require.Contains(t, r.run(t, exitDenied, "deny --yes"), "--keep-redrive")
	r.to = r.target.via(t, func(call string, serve func(), reply *httptest.ResponseRecorder) {
		if reply.Code = http.StatusForbidden; !isSend(call) {
			serve()
		}
	})
	require.Equal(t, sqsimport.Counts{Visible: 3}, r.report(t, exitDenied, "deny --keep-redrive").Source)
	require.Equal(t, sent, r.source.bodies(t, "deny"))
	require.Empty(t, r.source.info(t, "deny").Tags)
}

func importFollowsThroughFailures(t *testing.T, r sqsRig) {
	r.source.create(t, "live-dead.fifo")
	r.source.create(t, "live.fifo", "RedrivePolicy", r.source.linkTo(t, "live-dead.fifo", 2))
	before := r.source.info(t, "live.fifo").Settings
	var receives, sends atomic.Int64
	extended, polled := make(chan struct{}), make(chan struct{})
	noteExtension := sync.OnceFunc(func() { close(extended) })
	r.from = r.source.via(t, func(call string, serve func(), reply *httptest.ResponseRecorder) {
		switch {
		case call == "ChangeMessageVisibilityBatch":
			noteExtension()
		case call != "ReceiveMessage":
		case receives.Add(1) == 1:
			refuseSQS(reply, http.StatusForbidden, "RequestThrottled")
			return
		case receives.Load() == 4: // a run that does not follow would have ended
			close(polled)
		}
		serve()
	})
	r.to = r.target.via(t, func(call string, serve func(), reply *httptest.ResponseRecorder) {
		if serve(); isSend(call) && sends.Add(1) == 1 { // the first is slow, and its confirmation is lost
			<-extended
			reply.Code = http.StatusBadGateway
		}
	})
	defer noteExtension()
	run := r.start(t, "live.fifo --follow --yes --visibility 1s --concurrency 1")
	<-polled
	sent := r.source.fill(t, "live.fifo", 25, 2)
	require.Eventually(t, func() bool { return r.source.info(t, "live.fifo").Stats.Totals.Acknowledged == 25 }, time.Minute, 50*time.Millisecond)
	require.NoError(t, run.Process.Signal(os.Interrupt))
	require.Contains(t, run.end(t, 0), "Moved 25 messages.")
	require.Equal(t, sent, r.target.bodies(t, "live.fifo"))
	require.Equal(t, before, r.source.info(t, "live.fifo").Settings)
}

func importSurvivesKills(t *testing.T, r sqsRig) {
	const seed, kills = 16, 12
	random, sent, settings := rand.New(rand.NewPCG(seed, seed)), map[string]map[string][]string{}, map[string]client.Settings{}
	for _, suffix := range []string{"", ".fifo"} {
		name := "kill" + suffix
		r.source.create(t, "kill-dead"+suffix)
		r.source.create(t, name, "RedrivePolicy", r.source.linkTo(t, "kill-dead"+suffix, 1), "VisibilityTimeout", "44")
		sent[name], settings[name] = r.source.fill(t, name, 600, 3), r.source.info(t, name).Settings
	}
	for round := range kills {
		var run *importRun
		var calls atomic.Int64
		var serving sync.RWMutex
		started, killed := make(chan struct{}), make(chan struct{})
		fatal, isServed := int64(1+random.IntN(24)), random.IntN(3) > 0
		// The run dies at the call numbered fatal, before or after the server has acted on it. No later call is served.
		intercept := func(call string, serve func(), _ *httptest.ResponseRecorder) {
			<-started
			serving.RLock()
			defer serving.RUnlock()
			if strings.HasPrefix(strings.ToUpper(call), "GET") || strings.HasPrefix(call, "List") {
				serve()
				return
			}
			number := calls.Add(1)
			if number < fatal || number == fatal && isServed {
				serve()
			}
			if number == fatal {
				_ = run.Process.Kill() // the status shows whether it worked
				close(killed)
			} else if number > fatal {
				<-killed
			}
		}
		run = sqsRig{r.source, r.target, r.source.via(t, intercept), r.target.via(t, intercept)}.start(t, "--prefix kill --yes --concurrency 6")
		close(started)
		run.end(t, -1)
		serving.Lock() // waits for the dead run's calls
		r.source.Advance(time.Minute)
		r.target.Advance(time.Duration(round%2) * time.Hour) // beyond the deduplication window
		serving.Unlock()
	}
	require.Less(t, r.source.info(t, "kill").Stats.Totals.Acknowledged+r.source.info(t, "kill.fifo").Stats.Totals.Acknowledged, int64(1200))
	require.Positive(t, r.target.info(t, "kill").Stats.Ready+r.target.info(t, "kill.fifo").Stats.Ready)
	require.True(t, r.report(t, 0, "--prefix kill").Complete)

	require.Equal(t, sent["kill.fifo"], r.target.bodies(t, "kill.fifo"))
	for group, bodies := range sent["kill"] {
		require.ElementsMatch(t, bodies, r.target.bodies(t, "kill")[group])
	}
	for name, before := range settings {
		require.Zero(t, r.source.info(t, name).Stats.Totals.DeadLettered)
		require.Equal(t, before, r.source.info(t, name).Settings)
		require.Equal(t, before, r.target.info(t, name).Settings)
	}
}

func importKeepsOrderAfterALapse(t *testing.T, r sqsRig) {
	r.source.create(t, "slow.fifo")
	sent := r.source.fill(t, "slow.fifo", 35, 1)
	slow, stuck, resume := r, make(chan struct{}), make(chan struct{})
	noteStuck, release := sync.OnceFunc(func() { close(stuck) }), sync.OnceFunc(func() { close(resume) })
	defer release()
	slow.to = r.target.via(t, func(call string, serve func(), _ *httptest.ResponseRecorder) {
		if isSend(call) {
			noteStuck()
			<-resume
		}
		serve()
	})
	overtaken := slow.start(t, "slow.fifo --yes --concurrency 1")
	<-stuck
	r.source.Advance(time.Minute)
	other := r.start(t, "slow.fifo --yes")
	require.Eventually(t, func() bool { return r.target.info(t, "slow.fifo").Stats.Ready == 35 }, time.Minute, 50*time.Millisecond)
	release()
	overtaken.end(t, 0)
	other.end(t, 0)
	require.Equal(t, sent, r.target.bodies(t, "slow.fifo"))
}
