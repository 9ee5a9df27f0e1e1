package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/test/servertest"
)

func definitionsFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "d.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// applyText returns the command line that applies a file with this text.
func applyText(t *testing.T, text string) string { return "apply --file " + definitionsFile(t, text) }

func TestDefinitions(t *testing.T) {
	const token = "the-operator-of-definitions"
	s := servertest.Start(t, server.Config{RootToken: token})
	t.Setenv("TIERQ_URL", s.URL)
	t.Setenv("TIERQ_TOKEN_FILE", definitionsFile(t, token+"\n"))
	for name, test := range map[string]func(*testing.T, *client.Client){
		"any-order": appliesInAnyOrder, "mistakes": mistakesChangeNothing, "drops": dropsOnlyWhenTold,
		"prefix": keepsToAKeysPrefix, "sns": showsWhatSNSMade, "printed": printedDefinitionsApplyWithNoChange, "tls": obeysRequireTLS,
	} {
		t.Run(name, func(t *testing.T) {
			key := newKey(t, "--scope admin --tenant "+name).Token
			t.Setenv("TIERQ_TENANT", name)
			t.Setenv("KEY", key)
			c, err := client.New(s.URL, client.Options{Token: key})
			require.NoError(t, err)
			defer c.Close()
			test(t, c)
		})
	}
}

func appliesInAnyOrder(t *testing.T, _ *client.Client) {
	line := applyText(t, `
topics:
  news:
    subscriptions: {feed: {dead_letter: {queue: a, max_receives: 1}, filter: {kind: [x]}}}
    sns_subscriptions: {z: {raw: true}, a: {dead_letter_queue: z}}
queues:
  a: {dead_letter: {queue: z, max_receives: 2}}
  z: {dead_letter: {queue: a, max_receives: 3}, schedules: {s: {cron: "@yearly", message: {body: hi}}}}`)
	require.Contains(t, mustRun(t, line+" --dry-run"), "Dry run: 6 to create")
	require.Equal(t, "queues: {}\ntopics: {}\n", mustRun(t, "definitions"))
	require.Contains(t, mustRun(t, line), "6 created")
	mustRun(t, "publish news hello --attribute kind=x")
	require.Equal(t, "hello\n", mustRun(t, "receive feed --max 1"))
	require.Equal(t, "hello\n", mustRun(t, "receive z --max 1"))
	require.Contains(t, mustRun(t, "receive a --max 1"), `"Type":"Notification"`)

	mustRun(t, "queues pause a")
	mustRun(t, "schedules pause z s")
	require.Equal(t, "No changes.\n", mustRun(t, line+" --prune"), "an operator's pauses stay")
}

func mistakesChangeNothing(t *testing.T, c *client.Client) {
	mustRun(t, applyText(t, "queues: {old: {}}\ntopics: {t: {subscriptions: {sub: {}}}}"))
	before := mustRun(t, "definitions")
	for rest, want := range map[string]string{
		"  old:\n    fifo: true": "d.yaml:4: queues.old: fifo cannot change",
		"  b:\n    dead_letter:\n      queue: gone\n      max_receives: 1":                `d.yaml:5: queues.b: dead_letter.queue: there is no queue named "gone"`,
		"  b: {dead_letter: {queue: b, max_receives: 1}}":                                 "must be another queue",
		"  b.fifo: {dead_letter: {queue: a, max_receives: 1}}":                            "must be FIFO",
		"  b: {wait_seconds: 61}\n  c: {partitions: 0}":                                   "d.yaml:4: queues.c: partitions",
		"  b:\n    schedules:\n      s:\n        message: {body: x}\n        cron: often": `d.yaml:7: queues.b: schedule "s": cron`,
		"  sub: {}":                             "declare it there",
		"topics: {t: {subscriptions: {a: {}}}}": "also declared at /queues/a",
		"topics: {t: {subscriptions: {sub: {start: oldest}}}}":       "start cannot change",
		"topics: {t: {sns_subscriptions: {gone: {}}}}":               `there is no queue "gone"`,
		"topics: {t: {sns_subscriptions: {a: {filter: {kind: x}}}}}": "filter",
		"topics: {t: {wait_seconds: 1}}":                             "not a setting of a topic",
	} {
		mustFail(t, applyText(t, "queues:\n  a: {}\n"+rest), exitBadInput, want)
	}
	mustRun(t, "tenants set mistakes --queues 4")
	mustFail(t, applyText(t, "queues:\n  a: {}\n  b: {}"), exitBadInput, "d.yaml:3: queues.b: the tenant has its quota of 4")
	mustFail(t, applyText(t, ""), exitBadInput, "declares nothing")
	_, err := c.Apply(t.Context(), client.Definitions{}, client.ApplyOptions{Prune: true, DropMessages: true})
	require.ErrorContains(t, err, "would delete everything")
	mustFail(t, applyText(t, "queues: {a: {dead_letter: {queue: old, max_receives: 1}}}")+" --prune --yes", exitBadInput, `would delete the queue "old"`)
	require.Equal(t, before, mustRun(t, "definitions"))
}

func dropsOnlyWhenTold(t *testing.T, c *client.Client) {
	mustRun(t, applyText(t, "queues: {a: {history_seconds: 90, wait_seconds: 1}, b: {}}"))
	require.Contains(t, mustRun(t, applyText(t, "queues: {a: {history_seconds: 60}}")), "1 updated", "it has no messages to drop")
	mustRun(t, "send a hello")
	mustRun(t, "send b hello")
	before := mustRun(t, "definitions")
	require.Contains(t, mustRun(t, applyText(t, "queues: {a: {}}")), "No changes.\n\nThe server has more than the file")
	for _, line := range []string{
		applyText(t, "queues: {a: {history_seconds: 59}}"), applyText(t, "queues: {b: {retention_seconds: 600}}"),
		applyText(t, "queues: {a: {}, b: {}}") + " --prune", applyText(t, "queues: {a: {history_seconds: 60}}") + " --prune",
	} {
		mustFail(t, line, exitBadInput, "add --yes")
	}
	onlyA := client.Definitions{Queues: map[string]client.QueueDefinition{"a": {}}}
	_, err := c.Apply(t.Context(), onlyA, client.ApplyOptions{Prune: true})
	require.ErrorContains(t, err, "/queues/a: history_seconds would be shorter")
	require.ErrorContains(t, err, "/queues/b: pruning would delete it")
	require.Equal(t, before, mustRun(t, "definitions"))

	seen, err := c.Apply(t.Context(), onlyA, client.ApplyOptions{Prune: true, DryRun: true})
	require.NoError(t, err)
	mustRun(t, "queues create unseen")
	_, err = c.Apply(t.Context(), onlyA, client.ApplyOptions{Prune: true, DropMessages: true, IfMatch: seen.ETag})
	require.ErrorContains(t, err, "precondition_failed")

	require.Equal(t, `update queue a (drops messages)
  history_seconds: 60 -> 0
  wait_seconds: 1 -> 0
delete queue b (drops messages)
delete queue unseen (drops messages)
0 created, 1 updated, 2 deleted.
`, mustRun(t, applyText(t, "queues: {a: {}}")+" --prune --yes"))
	require.Equal(t, "queues:\n  a: {}\ntopics: {}\n", mustRun(t, "definitions"))
}

func keepsToAKeysPrefix(t *testing.T, c *client.Client) {
	mustRun(t, applyText(t, "queues: {my-a: {}, theirs: {}}\ntopics: {my-t: {subscriptions: {their-sub: {}}}}"))
	t.Setenv("TIERQ_TOKEN", newKey(t, "--tenant prefix --scope admin --prefix my-").Token)
	t.Setenv("TIERQ_TOKEN_FILE", "")
	require.Equal(t, "queues:\n  my-a: {}\ntopics:\n  my-t: {}\n", mustRun(t, "definitions"))
	for _, file := range []string{
		"queues: {theirs: {}}", "queues: {my-a: {dead_letter: {queue: theirs, max_receives: 1}}}",
		"topics: {other: {}}", "topics: {my-t: {sns_subscriptions: {theirs: {}}}}",
	} {
		mustFail(t, applyText(t, file), exitDenied, `start with "my-"`)
	}
	mustFail(t, applyText(t, "queues: {}")+" --prune --yes", exitDenied, "a subscription outside them")
	require.Contains(t, mustRun(t, applyText(t, "topics: {my-t: {}}")+" --prune --yes"), "1 deleted")
	left, err := c.Definitions(t.Context())
	require.NoError(t, err)
	require.Contains(t, left.Queues, "theirs")
	require.Contains(t, left.Topics["my-t"].Subscriptions, "their-sub")
}

// callWithKey makes a request with the key of the test's tenant, and one more header.
func callWithKey(t *testing.T, method, path, body, header, value string) (int, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, os.Getenv("TIERQ_URL")+path, strings.NewReader(body))
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+os.Getenv("KEY"))
	request.Header.Set(header, value)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(reply)
}

func showsWhatSNSMade(t *testing.T, _ *client.Client) {
	const arn = "arn:aws:%s:us-east-1:123456789012:%s"
	mustRun(t, applyText(t, "queues: {q: {}}\ntopics: {t: {}}"))
	for _, form := range []url.Values{
		{"Action": {"SetTopicAttributes"}, "AttributeName": {"DisplayName"}, "AttributeValue": {"News"}},
		{
			"Action": {"Subscribe"}, "Protocol": {"sqs"}, "Endpoint": {fmt.Sprintf(arn, "sqs", "q")},
			"Attributes.entry.1.key": {"FilterPolicy"}, "Attributes.entry.1.value": {`{ "k": [ "\u00e9" ] }`},
		},
	} {
		form.Set("TopicArn", fmt.Sprintf(arn, "sns", "t"))
		status, reply := callWithKey(t, http.MethodPost, "/", form.Encode(), "Content-Type", "application/x-www-form-urlencoded")
		require.Equal(t, http.StatusOK, status, reply)
	}
	warning, printed, _ := strings.Cut(mustRun(t, "definitions"), "\n")
	require.Equal(t, "Left out: /topics/t also has DisplayName, which only SQS or SNS can set", warning)
	require.Contains(t, printed, "# "+warning)
	require.Contains(t, printed, "sns_subscriptions:\n      q:\n        filter:")
	require.Equal(t, "No changes.\n", mustRun(t, applyText(t, printed)+" --prune"))
}

func obeysRequireTLS(t *testing.T, _ *client.Client) {
	mustRun(t, applyText(t, "queues: {secret: {require_tls: true}}"))
	for _, call := range [][3]string{
		{http.MethodGet, "", ""},
		{http.MethodPut, "?dry_run=true", `{"queues": {"secret": {"require_tls": false}}}`},
		{http.MethodPut, "?prune=true&drop_messages=true", `{"queues": {}}`},
	} {
		_, reply := callWithKey(t, call[0], "/v1/definitions"+call[1], call[2], "X-Forwarded-Proto", "http")
		require.Contains(t, reply, "only requests over TLS")
	}
	require.Contains(t, mustRun(t, "definitions"), "require_tls: true")
}

// printedDefinitionsApplyWithNoChange builds a tenant at random, through the routes of single queues and topics.
func printedDefinitionsApplyWithNoChange(t *testing.T, _ *client.Client) {
	random := rand.New(rand.NewPCG(16, 0))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	text := func() string {
		return pick(`"no"`, `"010"`, `"1.10"`, `"null"`, `"<<"`, `"a: b # c"`, `"\u00e9\u2028\n"`, `" * "`, `"2027-01-15"`, `"~"`, `"x"`)
	}
	name := func() string { return pick("a", "no", "010", "1e3", "null", "b.fifo", "c.fifo", "x-y") }
	stored := func() string {
		return pick(`"retention_seconds": 86400.5`, `"history_seconds": 3000000000`, `"partitions": 2`, `"fifo": true`, `"encrypted": true`,
			`"tiers": {"hot_seconds": 0.001, "archive_schedule": "*/5 * * * *"}`, `"quota": {"requests_per_second": 1000000000}`,
			`"content_dedup": true`, `"tags": {`+text()+`: `+text()+`}`)
	}
	delivery := func() string {
		return pick(`"visibility_seconds": 0`, `"paused": true`, `"paused_groups": [`+text()+`]`, `"backoff": {"initial_seconds": 1, "factor": 1.5}`,
			`"dead_letter": {"queue": "`+name()+`", "max_receives": 2}`, `"dead_letter": {"queue": "`+name()+`", "max_receives": 3}`)
	}
	change := func() (path, body string) {
		switch random.IntN(5) {
		case 0:
			return "topics/" + name(), stored()
		case 1:
			return "topics/" + name() + "/subscriptions/s" + name(),
				pick(delivery(), `"start": "2020-01-02T03:04:05.678Z"`, `"filter_scope": "body", "filter": {"z": [`+text()+`, 1.50], "a": {"b": [null]}}`)
		case 2:
			message := pick(`"body": `+text(), `"body": ""`, `"body_base64": "/w==", "delay_seconds": 0`, `"body": "1", "attributes": {"n": `+text()+`}`)
			return pick("queues/", "topics/") + name() + "/schedules/" + name(),
				pick(`"paused": true`, `"missed": "all"`, `"time_zone": "Asia/Tokyo"`) + `, "cron": "@yearly", "message": {"group": "g", ` + message + `}`
		default:
			return "queues/" + name(), pick(stored(), delivery())
		}
	}
	settingsAt := func(paths map[string]bool) map[string]string {
		found := map[string]string{}
		for path := range paths {
			_, reply := callWithKey(t, http.MethodGet, path, "", "Accept", "*/*")
			found[path], _, _ = strings.Cut(reply, `"created_at"`)
		}
		return found
	}
	for range 4 {
		made := map[string]bool{}
		for range 80 {
			path, body := change()
			if status, _ := callWithKey(t, http.MethodPut, "/v1/"+path, "{"+body+"}", "Accept", "*/*"); status == http.StatusOK {
				made["/v1/"+path] = true
			}
		}
		require.Greater(t, len(made), 15)
		printed, want := mustRun(t, "definitions"), settingsAt(made)
		require.Equal(t, "No changes.\n", mustRun(t, applyText(t, printed)+" --prune"), printed)

		empty := applyText(t, "queues: {}") + " --prune --yes"
		mustRun(t, empty)
		mustRun(t, applyText(t, printed))
		require.Equal(t, want, settingsAt(made), printed)
		mustRun(t, empty)
	}
}

func TestServeAppliesDefinitions(t *testing.T) {
	dir := t.TempDir()
	serveWith := func(file string, flags ...string) string {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		address, ended := startServing(ctx, t, append(flags, "--data-dir", dir, "--definitions", definitionsFile(t, file))...)
		printed := mustRun(t, "definitions --url "+address)
		mustRun(t, "send a hello --url "+address)
		stop()
		require.NoError(t, <-ended)
		return strings.Join(strings.Fields(printed), " ")
	}
	require.Equal(t, "queues: a: history_seconds: 60 b: {} topics: {}", serveWith("queues: {a: {history_seconds: 60}, b: {}}"))

	refused := "serve --listen localhost:0 --data-dir " + dir + " --definitions "
	mustFail(t, refused+definitionsFile(t, "queues:\n  a: {colour: red}"), exitFailed, "d.yaml:2: queues.a.colour is an unknown field")
	mustFail(t, refused+definitionsFile(t, "queues:\n  0: {}\n  a: {fifo: true}"), exitFailed, "d.yaml:3: queues.a: fifo cannot change")

	const shorter = "queues: {a: {history_seconds: 1, retention_seconds: 5, wait_seconds: 2}}"
	require.Equal(t, "queues: a: history_seconds: 60 wait_seconds: 2 b: {} topics: {}", serveWith(shorter))
	require.Equal(t, "queues: a: retention_seconds: 5 history_seconds: 1 wait_seconds: 2 topics: {}", serveWith(shorter, "--definitions-prune", "true"))
}
