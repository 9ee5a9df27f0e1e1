package cold

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
	"unsafe"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"

	"github.com/tierq/tierq/message"
)

const (
	// LineFormat is the newest version of a segment's lines. Only a message that NeedsFormat2 gets it.
	LineFormat  = 2
	plainFormat = 1
	timeLayout  = "2006-01-02T15:04:05.000Z"
	// endOfTime is the first instant of the year 10000, which RFC 3339 cannot express.
	endOfTime message.Time = 253402300800000
)

// line is one message as JSON. The names are those of the native API.
type line struct {
	Format           int               `json:"format"`
	Tenant           string            `json:"tenant"`
	Queue            string            `json:"queue"`
	ID               string            `json:"id"`
	Number           message.Seq       `json:"number"`
	SentAt           string            `json:"sent_at"`
	State            string            `json:"state,omitzero"` // only in an export, like DueAt
	DueAt            string            `json:"due_at,omitzero"`
	Group            string            `json:"group,omitzero"`
	DedupID          string            `json:"dedup_id,omitzero"`
	DelaySeconds     float64           `json:"delay_seconds,omitzero"`
	DeliverAt        string            `json:"deliver_at,omitzero"`
	Priority         message.Priority  `json:"priority,omitzero"`
	TTLSeconds       float64           `json:"ttl_seconds,omitzero"`
	Sender           string            `json:"sender,omitzero"`
	Trace            string            `json:"trace,omitzero"`
	Traceparent      string            `json:"traceparent,omitzero"`
	Tracestate       string            `json:"tracestate,omitzero"`
	Attributes       map[string]string `json:"attributes,omitzero"`
	AttributesBase64 map[string][]byte `json:"attributes_base64,omitzero"`
	AttributeTypes   map[string]string `json:"attribute_types,omitzero"`
	Origin           *lineOrigin       `json:"origin,omitzero"`
	StoredID         string            `json:"stored_id,omitzero"`
	FormerIDs        []string          `json:"former_ids,omitzero"`
	CopyOf           []string          `json:"copy_of,omitzero"`
	Redrives         int               `json:"redrives,omitzero"`
	Past             []lineEvent       `json:"past,omitzero"`
	ExpiresAt        string            `json:"expires_at,omitzero"`
	Body             *string           `json:"body,omitzero"`
	BodyBase64       []byte            `json:"body_base64,omitzero"`
	// Exact is an encoded block of the message without its body. It is set only if the fields above would lose something.
	Exact []byte `json:"exact_base64,omitzero"`
}

type lineOrigin struct {
	ID              string `json:"id"`
	Queue           string `json:"queue"`
	SentAt          string `json:"sent_at,omitzero"`
	FirstReceivedAt string `json:"first_received_at,omitzero"`
	ReceiveCount    int    `json:"receive_count"`
	Error           string `json:"error,omitzero"`
}

type lineEvent struct {
	Event message.EventKind `json:"event"`
	At    string            `json:"at,omitzero"`
	Queue string            `json:"queue,omitzero"`
	Count int               `json:"count,omitzero"`
	Error string            `json:"error,omitzero"`
}

// AppendLine appends m to b as a segment holds it: one line of JSON and a newline.
func AppendLine(b []byte, q message.QueueRef, m *message.Message) ([]byte, error) {
	return newLine(q, m).appendTo(b)
}

func (l *line) appendTo(b []byte) ([]byte, error) {
	out := bytes.NewBuffer(b)
	// Invalid UTF-8 can occur only when Exact is set. Allowing it for every line would cost a second pass.
	if err := json.MarshalWrite(out, l, json.Deterministic(true), jsontext.AllowInvalidUTF8(l.Exact != nil)); err != nil {
		return b, fmt.Errorf("encode message %d of queue %s/%s: %w", l.Number, l.Tenant, l.Queue, err)
	}
	return append(out.Bytes(), '\n'), nil
}

func newLine(q message.QueueRef, m *message.Message) *line {
	l := &line{
		Format: plainFormat, Tenant: q.Tenant, Queue: q.Name,
		ID: m.ID(q.ID).String(), Number: m.Seq, SentAt: formatTime(m.SentAt),
		Group: m.Group, DedupID: m.DedupID, Sender: m.Sender, Trace: m.Trace,
		DelaySeconds: toSeconds(m.Delay), TTLSeconds: toSeconds(m.TTL), DeliverAt: formatTime(m.DeliverAt), Priority: m.Priority,
	}
	if l.Traceparent, l.Tracestate = m.TraceContext.Split(); m.NeedsFormat2() {
		l.Format = LineFormat
	}
	if utf8.Valid(m.Body) {
		l.Body = new(string(m.Body))
	} else {
		l.BodyBase64 = m.Body
	}
	for _, a := range m.Attributes {
		a.Name = strings.ToValidUTF8(a.Name, "\ufffd") // two invalid names must not become a duplicate
		if strings.HasPrefix(a.Type, "Binary") || !utf8.ValidString(a.Value) {
			setEntry(&l.AttributesBase64, a.Name, append([]byte{}, a.Value...))
		} else {
			setEntry(&l.Attributes, a.Name, a.Value)
		}
		if a.Type != "" {
			setEntry(&l.AttributeTypes, a.Name, a.Type)
		}
	}
	if o := m.Origin; o != nil {
		l.Origin = &lineOrigin{
			ID: o.ID.String(), Queue: o.Queue, ReceiveCount: o.Receives, Error: o.Error,
			SentAt: formatTime(o.SentAt), FirstReceivedAt: formatTime(o.FirstReceivedAt),
		}
	}
	if m.HasMoved() {
		l.addLineage(q.ID, m)
	}
	if !representable(m) {
		rest := *m
		rest.Body, rest.Encrypted = nil, false
		l.Exact = message.Block{Queue: q.ID, Messages: []message.Message{rest}}.Encode(message.Plain, nil)
	}
	return l
}

// representable reports whether the JSON fields lose nothing of m. The archive must take whatever a block can hold, or one odd
// message would stop the mover.
func representable(m *message.Message) bool {
	for i, a := range m.Attributes {
		if !allText(a.Name, a.Type) || i > 0 && m.Attributes[i-1].Name >= a.Name {
			return false
		}
	}
	if o := m.Origin; o != nil && (!allText(o.Queue, o.Error) || !inCalendar(o.SentAt) || !inCalendar(o.FirstReceivedAt) ||
		o.ID.Seq > math.MaxInt64) {
		return false
	}
	if trace, _ := message.NewTraceContext(m.TraceContext.Split()); trace != m.TraceContext {
		return false
	}
	if slices.ContainsFunc(m.GetLineage().Past, func(e message.Event) bool { return !allText(e.Queue, e.Error) || !inCalendar(e.At) }) {
		return false
	}
	return allText(m.Group, m.DedupID, m.Sender, m.Trace) && inCalendar(m.SentAt) && inCalendar(m.DeliverAt) && inCalendar(m.GetLineage().ExpiresAt)
}

func allText(texts ...string) bool {
	return !slices.ContainsFunc(texts, func(s string) bool { return !utf8.ValidString(s) })
}

func inCalendar(t message.Time) bool { return t >= 0 && t < endOfTime }

func setEntry[V string | []byte](entries *map[string]V, name string, value V) {
	if *entries == nil {
		*entries = make(map[string]V)
	}
	(*entries)[name] = value
}

// ParseLine reads what AppendLine wrote. The result does not refer to data, and
// its body must not be changed.
func ParseLine(data []byte) (message.QueueRef, message.Message, error) {
	return new(line).parse(data)
}

func (l *line) parse(data []byte) (message.QueueRef, message.Message, error) {
	err := json.Unmarshal(data, l)
	if l.Format > LineFormat {
		err = fmt.Errorf("segment format %d: %w", l.Format, message.ErrNewerFormat)
	}
	if err != nil {
		return message.QueueRef{}, message.Message{}, err
	}
	id, idErr := message.ParseID(cmp.Or(l.StoredID, l.ID))
	m, err := l.message()
	if err = errors.Join(idErr, err); err == nil && (l.Format < plainFormat || id.Seq != m.Seq) {
		err = errors.New("the line's format or number is wrong")
	}
	switch {
	case l.Body != nil && *l.Body == "":
		m.Body = []byte{}
	case l.Body != nil:
		m.Body = unsafe.Slice(unsafe.StringData(*l.Body), len(*l.Body)) //nolint:gosec // Bodies are immutable; a copy doubles the garbage.
	case l.BodyBase64 != nil:
		m.Body = l.BodyBase64
	case err == nil:
		err = errors.New("the line has no body")
	}
	return message.QueueRef{ID: id.Queue, Tenant: l.Tenant, Name: l.Queue}, m, err
}

// message decodes all but the body.
func (l *line) message() (message.Message, error) {
	if l.Exact != nil {
		block, err := message.DecodeBlock(l.Exact, nil)
		if err != nil {
			return message.Message{}, fmt.Errorf("exact_base64: %w", err)
		}
		return block.Messages[0], nil
	}
	sentAt, timeErr := parseTime(l.SentAt)
	deliverAt, dueErr := parseTime(l.DeliverAt)
	origin, originErr := l.Origin.origin()
	trace, traceErr := message.NewTraceContext(l.Traceparent, l.Tracestate)
	m := message.Message{
		Seq: l.Number, SentAt: sentAt, Attributes: l.attributes(), Origin: origin,
		Group: l.Group, DedupID: l.DedupID,
		Sender: l.Sender, Trace: l.Trace, TraceContext: trace,
		Delay: fromSeconds(l.DelaySeconds), TTL: fromSeconds(l.TTLSeconds), DeliverAt: deliverAt, Priority: min(l.Priority, message.MaxPriority),
	}
	lineageErr := l.readLineage(&m)
	return m, errors.Join(timeErr, dueErr, traceErr, originErr, lineageErr)
}

func (l *line) attributes() []message.Attribute {
	var all []message.Attribute
	for name, value := range l.Attributes {
		all = append(all, message.Attribute{Name: name, Type: l.AttributeTypes[name], Value: value})
	}
	for name, value := range l.AttributesBase64 {
		all = append(all, message.Attribute{Name: name, Type: l.AttributeTypes[name], Value: string(value)})
	}
	slices.SortFunc(all, func(a, b message.Attribute) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

func (o *lineOrigin) origin() (*message.Origin, error) {
	if o == nil {
		return nil, nil //nolint:nilnil // Most messages have no origin.
	}
	id, idErr := message.ParseID(o.ID)
	sentAt, sentErr := parseTime(o.SentAt)
	receivedAt, receivedErr := parseTime(o.FirstReceivedAt)
	return &message.Origin{
		ID: id, Queue: o.Queue, SentAt: sentAt, FirstReceivedAt: receivedAt,
		Receives: o.ReceiveCount, Error: o.Error,
	}, errors.Join(idErr, sentErr, receivedErr)
}

func formatTime(t message.Time) string {
	if t == 0 {
		return ""
	}
	return t.UTC().Format(timeLayout)
}

func parseTime(s string) (message.Time, error) {
	if s == "" {
		return 0, nil
	}
	t, err := time.Parse(time.RFC3339, s)
	return message.TimeOf(t), err
}

func toSeconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }

func fromSeconds(s float64) time.Duration {
	return time.Duration(math.Round(s*1000)) * time.Millisecond
}

// addLineage adds the fields of format 2, which say where a message has been. holder is the queue that stores it now.
func (l *line) addLineage(holder message.QueueID, m *message.Message) {
	history := m.GetLineage()
	l.Redrives, l.ExpiresAt = history.Redrives, formatTime(history.ExpiresAt)
	l.FormerIDs, l.CopyOf = formatIDs(history.FormerIDs), formatIDs(history.CopyOf)
	for _, e := range history.Past {
		l.Past = append(l.Past, lineEvent{e.Kind, formatTime(e.At), e.Queue, e.Count, e.Error})
	}
	if m.Identity != (message.ID{}) {
		l.StoredID = message.ID{Queue: holder, Seq: m.Seq}.String()
	}
}

func (l *line) readLineage(m *message.Message) error {
	var identityErr error
	if l.StoredID != "" {
		m.Identity, identityErr = message.ParseID(l.ID)
	}
	former, formerErr := parseIDs(l.FormerIDs)
	originals, originalsErr := parseIDs(l.CopyOf)
	expiresAt, timeErr := parseTime(l.ExpiresAt)
	var past []message.Event
	for _, e := range l.Past {
		at, err := parseTime(e.At)
		past, timeErr = append(past, message.Event{Kind: e.Event, At: at, Queue: e.Queue, Count: e.Count, Error: e.Error}), cmp.Or(timeErr, err)
	}
	m.SetLineage(message.Lineage{FormerIDs: former, CopyOf: originals, Redrives: l.Redrives, ExpiresAt: expiresAt, Past: past})
	return errors.Join(identityErr, formerErr, originalsErr, timeErr)
}

func formatIDs(ids []message.ID) (texts []string) {
	for _, id := range ids {
		texts = append(texts, id.String())
	}
	return texts
}

func parseIDs(texts []string) (ids []message.ID, err error) {
	for _, text := range texts {
		id, err := message.ParseID(text)
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}
