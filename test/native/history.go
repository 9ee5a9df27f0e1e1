package native

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
)

// Page is the answer to a browse.
type Page struct {
	Messages []Message `json:"messages"`
	Cursor   string    `json:"cursor"`
}

// Browse lists a page of messages.
func (q Queue) Browse(ctx context.Context, query url.Values) (Page, error) {
	var reply Page
	err := q.Call(ctx, http.MethodGet, "/messages?"+query.Encode(), nil, &reply)
	return reply, err
}

// Export returns the message of each line.
func (q Queue) Export(ctx context.Context, query url.Values) (messages []Message, err error) {
	var reply []byte
	if err := q.Call(ctx, http.MethodGet, "/export?"+query.Encode(), nil, &reply); err != nil {
		return nil, err
	}
	for line := range bytes.Lines(reply) {
		var m Message
		if err := json.Unmarshal(line, &m); err != nil {
			return nil, err
		}
		messages = append(messages, m)
	}
	return messages, nil
}

// Replay starts a replay and waits for its end.
func (q Queue) Replay(ctx context.Context, request Fields) (Job, error) {
	return q.runJob(ctx, "/replays", request)
}

// CountReplay makes a request that has dry_run.
func (q Queue) CountReplay(ctx context.Context, request Fields) (int, error) {
	var reply struct {
		Messages int `json:"messages"`
	}
	err := q.Call(ctx, http.MethodPost, "/replays", request, &reply)
	return reply.Messages, err
}
