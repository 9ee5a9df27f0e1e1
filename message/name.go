package message

import "strings"

// Kind says what a QueueRef names. Each kind has names of its own, so a topic and a queue may share one.
type Kind uint8

// The kinds. A subscription that users consume is a KindQueue.
const (
	KindQueue     Kind = iota
	KindTopic          // stored as NAME+topic
	KindForwarder      // a subscription that the server empties into a queue; stored as TOPIC+NAME
)

// No user's name can contain kindMark. It sorts before every character that one can, so stored names sort as users' names do.
// A stored name starts with the user's name, so a key's prefix covers the same names of every kind.
const kindMark, topicSuffix = "+", "+topic"

// TopicName is the stored name of a topic.
func TopicName(name string) string { return name + topicSuffix }

// ForwarderName is the stored name of one of a topic's forwarders.
func ForwarderName(topic, name string) string { return topic + kindMark + name }

// SplitName returns the kind of a stored name, and the name by which users know it.
func SplitName(stored string) (kind Kind, name string) {
	if topic, ok := strings.CutSuffix(stored, topicSuffix); ok {
		return KindTopic, topic
	}
	if _, forwarder, ok := strings.Cut(stored, kindMark); ok {
		return KindForwarder, forwarder
	}
	return KindQueue, stored
}

// KindOf returns the kind of a stored name.
func KindOf(stored string) Kind {
	kind, _ := SplitName(stored)
	return kind
}

// Kind says whether the reference is to a queue, a topic or a forwarder.
func (q QueueRef) Kind() Kind { return KindOf(q.Name) }

// ShortName is the name by which users know the queue, topic or forwarder.
func (q QueueRef) ShortName() string {
	_, name := SplitName(q.Name)
	return name
}

func (k Kind) String() string { return [...]string{"queue", "topic", "subscription"}[k] }
