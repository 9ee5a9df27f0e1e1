package identity

import (
	"net/http"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/native"
)

func (s *fixture) topic(name string) native.Queue {
	s.t.Helper()
	topic := s.Client.Topic(s.prefix + name)
	settings := native.Fields{"partitions": s.Partitions, "tiers": native.ManualMoves(), "history_seconds": 3600}
	require.NoError(s.t, topic.Put(s.t.Context(), settings))
	return topic
}

func (s *fixture) subscribe(topic native.Queue, name string, settings native.Fields) native.Queue {
	s.t.Helper()
	require.NoError(s.t, topic.Subscribe(s.t.Context(), s.prefix+name, settings))
	return s.Client.Queue(s.prefix + name)
}

func erasureCoversATopic(s *fixture, byGroup bool) {
	topic, dead := s.topic("m"), s.queue("dead", native.Fields{})
	idle, failing := s.subscribe(topic, "a", native.Fields{}), s.subscribe(topic, "z", deadLettersTo(dead))
	redriven := s.subscribe(topic, "redriven", deadLettersTo(dead))
	victim := s.send(topic, inGroup("victim"), inGroup("spared"))[0]
	s.fail(redriven, dead)
	s.done(dead, "redrives", native.Fields{}, 2)
	s.fail(failing, dead)

	request := native.Fields{"ids": []string{victim}}
	if byGroup {
		request = native.Fields{"group": "victim"}
	}
	err := idle.Call(s.t.Context(), http.MethodPost, "/erasures", request, nil)
	require.Equal(s.t, "invalid_request", native.Code(err))
	require.ErrorContains(s.t, err, `the topic "`+topic.Name+`"`)

	s.done(topic, "erasures", request, 3) // the published message, the redriven one and the dead letter
	late := s.subscribe(topic, "late", native.Fields{"start": "oldest"})
	s.requireOnlySpared(5, topic, idle, failing, redriven, dead, late)
}

func erasureFromATopicsDeadLetters(s *fixture) {
	topic, dead := s.topic("m"), s.queue("dead", native.Fields{})
	idle, failing := s.subscribe(topic, "idle", native.Fields{}), s.subscribe(topic, "failing", deadLettersTo(dead))
	ids := s.send(topic, inGroup("by-id"), inGroup("by-group"), inGroup("spared"))
	s.fail(failing, dead)
	s.done(dead, "erasures", native.Fields{"ids": ids[:1]}, 2)
	s.done(dead, "erasures", native.Fields{"group": "by-group"}, 2)
	s.requireOnlySpared(3, topic, idle, failing, dead)
}
