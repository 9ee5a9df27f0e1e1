package console

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/client"
)

func urgentAndTimedSends(_ *testing.T, s *testServer, b *browser) {
	s.send(s.create("urgent", client.Settings{}), numbered("m", 3)...)
	b.open("#/queues/urgent")
	b.press("Send")
	b.fill("body", "first")
	b.fill("priority", "9")
	b.fill("deliver_at", "2030-01-02T08:30")
	b.submit("Send", "Sent ")
	b.seeAll(`[aria-label="By priority"] td:not(.gauge)`, "9", "1", "0", "3")
	b.seeAll(".results .aside", "until 2030-01-02 08:30:00.000")
	b.shoot("priorities")
	b.press("2030-01-01")
	b.see("dialog .facts div", "Priority9")
	b.see("dialog .facts div", "Due2030-01-02 08:30:00.000 UTC")
	b.press("Close")
}

func schedulesAreEdited(t *testing.T, s *testServer, b *browser) {
	const rows = "[aria-label=Schedules] tbody tr"
	q := s.create("scheduled", client.Settings{})
	b.open("#/queues/scheduled")
	b.press("New schedule")
	b.fill("name", "report")
	b.fill("cron", "0 9 * * *")
	b.fill("time_zone", "Europe/Nowhere")
	b.fill("body", "make the report")
	b.expect("status of 400")
	b.press("Create")
	b.see(".outcome", "Europe/Nowhere")
	b.fill("time_zone", "Europe/Berlin")
	b.submit("Create", "Saved the schedule report")
	b.see(rows, "2030-01-02 08:00:00")

	b.press("New schedule")
	b.fill("name", "report")
	b.fill("cron", "* * * * *")
	b.press("Create")
	b.see(".outcome", "already a schedule named report")
	b.press("Cancel")

	b.press("Edit schedule")
	b.shoot("schedule-form")
	b.fill("cron", "30 9 * * *")
	b.submit("Save", "Saved the schedule report")
	b.see(rows, "2030-01-02 08:30:00")
	b.see(rows, "make the report")

	binary := client.Schedule{Name: "report", Cron: "0 0 * * *", Message: client.Outgoing{
		Body: []byte{0xff}, Attributes: []client.Attribute{{Name: "n", Type: "Number", Value: "1"}},
	}}
	b.press("Edit schedule")
	_, err := q.PutSchedule(t.Context(), binary)
	require.NoError(t, err)
	b.press("Save")
	b.see(".outcome", "Someone else has changed")
	b.press("Cancel")
	b.reload()
	b.see(rows, "Hex ff")
	b.press("Edit schedule")
	b.fill("cron", "0 1 * * *")
	b.press("Save")
	b.see(rows, "0 1 * * *")
	stored, err := q.Schedule(t.Context(), "report")
	require.NoError(t, err)
	require.Equal(t, binary.Message, stored.Message)

	b.press("Remove")
	b.submit("Remove", "Removed the schedule report")
	b.seeAll(rows)
}

func groupsArePausedAndPurged(t *testing.T, s *testServer, b *browser) {
	const cells = "[aria-label=Groups] td:not(.row-actions)"
	q := s.create("grouped", client.Settings{})
	s.send(q, append(numbered("a/b", 5), numbered("small", 2)...)...)
	b.open("#/queues/grouped")
	b.press("Find the deepest")
	b.seeAll(cells, "a/b", "", "5", "0", "small", "", "2", "0")
	b.pressLabelled("Pause the group a/b")
	b.see(cells, "Paused")
	b.see("h1", "1 group paused")
	b.shoot("groups")
	require.Len(t, s.lease(q, 10), 2)
	b.pressLabelled("Resume the group a/b")
	b.seeAll(cells, "a/b", "", "5", "0", "small", "", "2", "2")

	b.pressLabelled("Purge the group a/b")
	b.fill("confirm", "grouped")
	b.finish("Delete 5 messages", "Deletion")
	b.seeAll(cells, "small", "", "2", "2")

	b.press("Pause a group")
	b.fill("group", "absent")
	b.submit("Pause", "Paused the group absent")
	b.see(cells, "absent")
}

func allQueuesResume(t *testing.T, s *testServer, b *browser) {
	for _, name := range []string{"held-1", "held-2"} {
		require.NoError(t, s.create(name, client.Settings{}).Pause(t.Context()))
	}
	b.open("#/")
	b.press("Resume all")
	b.submit("Resume all", "Resumed 2 queues")
	b.seeAll(actions, "New queue")
	require.False(t, *s.info("held-1").Paused)
}
