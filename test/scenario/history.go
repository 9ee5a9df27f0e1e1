package scenario

import (
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/tierq/tierq/test/native"
)

// filter returns the step's fields as a query. In from, to and start, the name of a message that has come back stands for its send time.
func (p *player) filter(s step) url.Values {
	q, query := p.queue(s.subject), url.Values{}
	for _, field := range s.fields {
		name, value, _ := strings.Cut(field, "=")
		if at, known := q.sentAt[q.ids[value]]; known && (name == "from" || name == "to" || name == "start") {
			value = at.Format(time.RFC3339Nano)
		}
		query.Set(name, value)
	}
	return query
}

func (p *player) browse(s step) (string, error) {
	q, query := p.queue(s.subject), p.filter(s)
	var words []string
	for {
		page, err := q.Browse(p.t.Context(), query)
		if err != nil {
			return "", err
		}
		for _, m := range page.Messages {
			name, err := p.recognise(q, m)
			if err != nil {
				return "", err
			}
			if m.Tier != p.tier {
				return "", fmt.Errorf("%s is listed as %s", name, m.Tier)
			}
			words = append(words, strings.TrimSuffix(name+":"+m.State, ":ready"))
		}
		if page.Cursor == "" {
			return sentence(words, "none"), nil
		}
		words = append(words, "|")
		query.Set("cursor", page.Cursor)
	}
}

func (p *player) export(s step) (string, error) {
	q := p.queue(s.subject)
	messages, err := q.Export(p.t.Context(), p.filter(s))
	names := make([]string, len(messages))
	for i := 0; i < len(messages) && err == nil; i++ {
		names[i], err = p.recognise(q, messages[i])
	}
	return sentence(names, "none"), err
}

func (p *player) replay(s step) (string, error) {
	request, query := s.request(p.prefix), p.filter(s)
	for _, bound := range []string{"from", "to"} {
		if query.Has(bound) {
			request[bound] = query.Get(bound)
		}
	}
	if query.Has("dry_run") {
		count, err := p.queue(s.subject).CountReplay(p.t.Context(), request)
		return fmt.Sprint(count), err
	}
	return outcome(p.queue(s.subject).RunJob(p.t.Context(), "replays", request))
}

func outcome(job native.Job, err error) (string, error) {
	return strings.TrimSpace(fmt.Sprintf("%s %d %s", job.State, job.Done, job.Error)), err
}
