package scenario

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/native"
)

func (p *player) send(s step) (string, error) {
	ctx, q, fields := p.t.Context(), p.queue(s.subject), s.request(p.prefix)
	if key, ok := fields["key"].(string); ok {
		ctx = native.WithIdempotencyKey(ctx, key)
		delete(fields, "key")
	}
	messages, err := outgoing(s.names, fields)
	if err != nil {
		return "", err
	}
	ids, err := q.Send(ctx, messages...)
	if err != nil {
		return "", err
	}
	require.Len(p.t, ids, len(messages))
	var duplicates []string
	for i, name := range s.names {
		if first, seen := q.names[ids[i]]; seen {
			duplicates = append(duplicates, name+"="+first)
			continue
		}
		q.ids[name], q.names[ids[i]], p.sent[name] = ids[i], name, messages[i].Content
	}
	return sentence(duplicates, "ok"), nil
}

// outgoing makes a message with the given fields for each name.
func outgoing(names []string, fields native.Fields) ([]native.Outgoing, error) {
	encoded, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	var template native.Outgoing
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&template); err != nil {
		return nil, err
	}
	messages := make([]native.Outgoing, len(names))
	for i, name := range names {
		if messages[i] = template; template.Body == "" && template.Binary == nil {
			messages[i].Body = name
		}
	}
	return messages, nil
}

// recognise names a message that came back, and checks that it is unchanged.
// One that the server moved here from another queue has a new id, so its body names it.
func (p *player) recognise(q *queue, m native.Message) (string, error) {
	name, known := q.names[m.ID]
	if !known {
		name = m.Body
		q.ids[name], q.names[m.ID] = m.ID, name
	}
	if len(m.Attributes) == 0 {
		m.Attributes = nil
	}
	if !reflect.DeepEqual(p.sent[name], m.Content) {
		return "", fmt.Errorf("%s was sent as %+v and came back as %+v", name, p.sent[name], m.Content)
	}
	if before, seen := q.sentAt[m.ID]; m.SentAt.IsZero() || (seen && !before.Equal(m.SentAt)) {
		return "", fmt.Errorf("sent_at of %s was %v and is now %v", name, before, m.SentAt)
	}
	q.sentAt[m.ID] = m.SentAt
	return name, nil
}

// owner resolves "a" or "other/a" to the queue that knows the message, and its name there.
func (p *player) owner(s step, word string) (*queue, string) {
	if other, name, ok := strings.Cut(word, "/"); ok {
		return p.queue(other), name
	}
	return p.queue(s.subject), word
}

func (p *player) id(s step) string {
	require.Len(p.t, s.names, 1, "line %d", s.line)
	q, name := p.owner(s, s.names[0])
	if id, ok := q.ids[name]; ok {
		return id
	}
	return name
}

func (p *player) get(s step) (string, error) {
	q := p.queue(s.subject)
	m, err := q.Get(p.t.Context(), p.id(s))
	if err != nil {
		return "", err
	}
	name, err := p.recognise(q, m)
	return fmt.Sprintf("%s %s %s", name, m.State, m.Tier), err
}

func (p *player) remove(s step) (string, error) {
	return "ok", p.queue(s.subject).Remove(p.t.Context(), p.id(s))
}
