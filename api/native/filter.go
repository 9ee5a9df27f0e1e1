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
	return readFilter(wire.Filter{
		From: c.query.Get("from"), To: c.query.Get("to"), Group: c.query.Get("group"), State: c.query.Get("state"),
		Contains: c.query.Get("contains"), Attributes: c.query["attribute"], IDs: c.query["id"], Through: c.query.Get("through"),
	})
}

func readFilter(in wire.Filter) (scan.Filter, error) {
	from, err := wire.ParseTime(in.From)
	if err != nil {
		return scan.Filter{}, invalid("from %v", err)
	}
	to, err := wire.ParseTime(in.To)
	if err != nil {
		return scan.Filter{}, invalid("to %v", err)
	}
	f := scan.Filter{From: message.Time(from), To: message.Time(to), Group: in.Group, State: queue.State(in.State), Contains: in.Contains}
	for _, text := range in.Attributes {
		name, value, ok := strings.Cut(text, ":")
		if !ok || name == "" {
			return f, invalid("attribute must be NAME:VALUE, not %.100q", text)
		}
		f.Attributes = append(f.Attributes, message.Attribute{Name: name, Value: value})
	}
	if f.Through, err = scan.ParseTallies(in.Through); err != nil {
		return f, invalid("through %v", err)
	}
	if in.IDs != nil && len(in.IDs) == 0 { // a list that came out empty must not select everything
		return f, invalid("ids is empty: give at least one id, or leave it out")
	}
	f.IDs, err = readIDs(in.IDs)
	return f, err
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
