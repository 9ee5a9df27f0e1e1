package native

import (
	"strings"

	"github.com/tierq/tierq/broker/scan"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// repeatable are the query parameters that may be given more than once.
var repeatable = []string{"attribute", "id", "queue"}

func (c *call) queryFilter() (scan.Filter, error) {
	get := func(name string) wire.Criterion { return wire.Criterion(c.query.Get(name)) }
	return readFilter(wire.Filter{
		From: get("from"), To: get("to"), Group: get("group"), State: get("state"),
		Contains: get("contains"), Attributes: c.query["attribute"], IDs: c.query["id"], Through: get("through"),
	})
}

func readFilter(in wire.Filter) (scan.Filter, error) {
	from, err := wire.ParseTime(string(in.From))
	if err != nil {
		return scan.Filter{}, invalid("from %v", err)
	}
	to, err := wire.ParseTime(string(in.To))
	if err != nil {
		return scan.Filter{}, invalid("to %v", err)
	}
	f := scan.Filter{
		From: message.Time(from), To: message.Time(to), Group: string(in.Group), State: queue.State(in.State), Contains: string(in.Contains),
	}
	for _, text := range in.Attributes {
		name, value, ok := strings.Cut(text, ":")
		if !ok || name == "" {
			return f, invalid("attribute must be NAME:VALUE, not %.100q", text)
		}
		f.Attributes = append(f.Attributes, message.Attribute{Name: name, Value: value})
	}
	if f.IDs, err = readIDs(in.IDs); err != nil {
		return f, err
	}
	if f.Through, err = f.ParseTallies(string(in.Through)); err != nil {
		return f, invalid("through %v", err)
	}
	return f, nil
}

func readIDs(texts []string) (ids []message.ID, err error) {
	for i, text := range texts {
		id, err := message.ParseID(text)
		if err != nil {
			return nil, invalid("ids[%d]: %.100q is not a message id, which is a UUID", i, text)
		}
		ids = append(ids, id)
	}
	return ids, nil
}
