package console

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
)

// finish starts the job of the open dialog, and waits until it is done.
func (b *browser) finish(label, job string) {
	b.t.Helper()
	b.submit(label, "has started")
	b.await(`['Done', %s].every(text => document.querySelector(%s)?.textContent.includes(text))`, job, latestJobs+" tbody tr")
}

func actionsKeepToTheirCount(t *testing.T, s *testServer, b *browser) {
	s.create("copies", client.Settings{})
	q := s.create("counted", client.Settings{History: new(client.Seconds(86400))})
	acknowledge := func(count int) {
		_, err := q.Ack(t.Context(), s.lease(q, count)...)
		require.NoError(t, err)
	}
	s.send(q, numbered("old", 40)...)
	acknowledge(30)
	b.open("#/queues/counted")
	b.press("Replay")
	b.see(".tally", "With no filter, this takes 40 messages")
	require.Empty(t, evaluate[string](b, `document.querySelector('[name=into]').value`), "a replay into the queue itself is never the default")
	b.press("Which messages")
	b.fill("state", "acknowledged")
	b.see(".tally", "The filter selects 30 messages")
	s.send(q, numbered("new", 10)...)
	acknowledge(20)
	b.fill("into", "copies")
	b.finish("Replay 30 messages", "Replay")
	require.EqualValues(t, 30, s.info("copies").Stats.Ready)

	b.open("#/queues/copies?contains=old+2")
	b.press("Delete all")
	b.see(".tally", "The filter selects 11 messages")
	b.shoot("deletion")
	b.fill("contains", "nothing")
	b.see(".tally", "No message is selected")
	b.seeAll("dialog :disabled", "Delete")
	b.fill("contains", "old 3")
	b.press("Delete 2 messages")
	b.see(".outcome", "Nothing was changed")
	b.fill("confirm", "copies")
	b.finish("Delete 2 messages", "Deletion")
	require.EqualValues(t, 28, s.info("copies").Stats.Ready)
}

func tickedMessagesAreActedOn(t *testing.T, s *testServer, b *browser) {
	s.create("ticked-dead", client.Settings{})
	q := s.create("ticked", diesInto("ticked-dead"))
	s.send(q, numbered("m", 4)...)
	s.fail(q, 4, "timed out")
	s.Advance(0)
	b.open("#/queues/ticked-dead?order=oldest")
	b.seeAll(bodies, "m 1", "m 2", "m 3", "m 4")
	ids := evaluate[[]string](b, `[...document.querySelectorAll('.results tbody tr')].map(row => row.dataset.key)`)
	b.pressLabelled("Tick all on this page")
	b.pressLabelled("Tick " + ids[1])
	b.pressLabelled("Tick " + ids[3])
	b.seeAll(".selection b", "2 ticked")
	require.Len(t, b.texts(".tick :checked"), 2)

	b.shoot("ticked")
	b.press("Export ticked")
	lines := strings.Split(strings.TrimSpace(b.download("Export 2 messages", "ticked-dead.jsonl")), "\n")
	require.Len(t, lines, 2)
	require.Contains(t, lines[1], `"m 3"`)
	b.await(`!document.querySelector('dialog')`)

	b.press("Redrive ticked")
	b.finish("Redrive 2 messages", "Redrive")
	b.seeAll(bodies, "m 2", "m 4")
	require.Empty(t, b.texts(".tick :checked"))
	require.EqualValues(t, 2, s.info("ticked").Stats.Ready)

	b.pressLabelled("Tick " + ids[3])
	b.press("Delete ticked")
	b.finish("Delete 1 message", "Deletion")
	b.seeAll(bodies, "m 2")
}
