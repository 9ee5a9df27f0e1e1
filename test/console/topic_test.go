package console

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/server"
)

const (
	actionLabels = ".heading .actions button"
	subscribers  = "[aria-label=Subscriptions] td:first-child a"
)

func (s *testServer) topic(name string) *client.Topic {
	s.t.Helper()
	topic := s.api.Topic(name)
	_, err := topic.Put(s.t.Context(), client.Settings{})
	require.NoError(s.t, err)
	return topic
}

// subscribe takes a filter policy, which may be empty.
func (s *testServer) subscribe(topic *client.Topic, name, filter string) *client.Queue {
	s.t.Helper()
	var settings client.Settings
	if filter != "" {
		settings.Filter = []byte(filter)
	}
	_, err := topic.Subscribe(s.t.Context(), name, settings)
	require.NoError(s.t, err)
	return s.api.Queue(name)
}

func (s *testServer) publish(topic *client.Topic, messages ...client.Outgoing) {
	s.t.Helper()
	_, err := topic.Publish(s.t.Context(), messages...)
	require.NoError(s.t, err)
}

func TestATopicFromCreationToDeletion(t *testing.T) {
	s := start(t, server.Config{})
	s.send(s.create("orders", client.Settings{}), numbered("in the namesake", 1)...)
	b := s.browse("#/topics")
	b.see(".empty", "No topics yet")
	b.press("New topic")
	b.fill("name", "orders")
	require.NotContains(t, b.text("dialog"), "Lease")
	b.submit("Create", "Created orders")
	b.see(".empty", "No subscriptions yet")
	b.press("Publish")
	b.fill("body", "unheard")
	b.submit("Publish", "Published ")
	b.seeAll("[data-key=Dropped] dd", "1")
	b.see(".banner", "Messages are being dropped")

	b.press("Subscribe")
	b.fill("name", "billing")
	b.fill("filter", `{"region": ["<b>eu"]`)
	b.press("Create")
	b.see(".outcome", "Filter policy: this is not JSON")
	b.fill("filter", `{"region": ["<b>eu"]}`)
	b.submit("Create", "Created billing")
	b.see(".heading p", "A subscription of the topic orders")
	b.seeAll(actionLabels, "Pause", "Replay", "Edit", "Purge", "Delete")
	b.press("Edit")
	b.fill("visibility_seconds", "1m")
	require.NotContains(t, b.text("dialog"), "Tiers")
	b.submit("Save", "Saved billing")
	require.JSONEq(t, `{"region": ["<b>eu"]}`, string(s.info("billing").Filter))

	b.press("orders")
	b.see("[aria-label=Subscriptions] code", `{"region":["<b>eu"]}`)
	b.press("Publish")
	b.fill("body", "heard")
	b.fill("attributes", "region=<b>eu")
	b.submit("Publish", "Published ")
	b.seeAll("[aria-label=Messages] "+bodies, "heard")
	b.press("Move")
	b.fill("to", "cold")
	b.submit("Move", "Moved orders to cold")
	b.see("[aria-label=Messages] td", "Cold")
	b.press("2030-01-01")
	b.seeAll("dialog footer button", "Close")
	b.press("Close")
	b.press("Edit")
	b.fill("history_seconds", "1d")
	b.submit("Save", "Saved orders")
	b.see("[aria-label=Settings] dd", "1d")
	b.press("Replay")
	b.fill("into", "billing")
	b.submit("Replay ", "The replay has started")
	b.see(`[aria-label="Latest jobs"] a[href="#/topics/orders"]`, "orders")

	b.press("Delete")
	b.see("dialog", "With it goes every subscription: billing.")
	b.fill("confirm", "orders")
	b.submit("Delete", "Deleted orders")
	b.see(".empty", "No topics yet")
	require.EqualValues(t, 1, s.info("orders").Stats.Ready)
	require.Zero(t, *s.info("orders").History)
}

func TestAForgottenSubscriptionIsNamedAmongAThousand(t *testing.T) {
	s := start(t, server.Config{})
	topic := s.topic("orders")
	s.subscribe(topic, "trial", "")
	s.publish(topic, numbered("m", 40)...)
	s.info("trial")
	s.Advance(48 * time.Hour)
	var subscribing errgroup.Group
	subscribing.SetLimit(50)
	for i := range 999 {
		subscribing.Go(func() error {
			_, err := topic.Subscribe(t.Context(), fmt.Sprintf("store-%03d", i), client.Settings{})
			return err
		})
	}
	require.NoError(t, subscribing.Wait())

	b := s.browse("")
	b.see(".banner", "The subscription trial looks forgotten")
	b.visit("#/topics/orders?order=oldest")
	b.see(".banner", "(40 messages) of the topic orders")
	b.see(".pager", "1–25 of 1,000")
	require.Equal(t, "trial", b.texts(subscribers)[0])
	b.fill("search", "998")
	b.seeAll(subscribers, "store-998")
	b.press("Delete")
	b.see("dialog", "store-019 and 980 more.")
}
