package sns

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/goccy/go-json/jsontext"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// An archive is the topic's history, and a replay rewinds a forwarder.

const (
	archivePolicy = "ArchivePolicy"
	archiveStart  = "BeginningArchiveTime"
	replayPolicy  = "ReplayPolicy"

	day        = 24 * time.Hour
	timeLayout = "2006-01-02T15:04:05.000Z"
)

type archive struct {
	Days jsontext.Value `json:"MessageRetentionPeriod"` // a number, or a string that holds one
}

func (a archive) days() string { return strings.Trim(string(a.Days), `"`) }

func historyDays(v view) int { return int((v.History + day - 1) / day) }

// showArchivePolicy gives the policy as the client wrote it, unless the native API has changed the history since.
func showArchivePolicy(v view) string {
	if !v.FIFO || v.History == 0 {
		return ""
	}
	days, text := strconv.Itoa(historyDays(v)), v.extras().Get(archivePolicy)
	if given, err := readObject[archive](archivePolicy, text, ""); err == nil && given.days() == days {
		return text
	}
	return encode(archive{jsontext.Value(days)})
}

func setArchivePolicy(v view, name, value string) error {
	const maxDays = 365
	if isEmptyObject(value) {
		v.History = 0
		v.extras().Set(name, "")
		v.extras().Set(archiveStart, "")
		return nil
	}
	given, err := readObject[archive](name, value, "a MessageRetentionPeriod")
	if err != nil {
		return err
	}
	// A client may write back the value that it read, even if the native API set that above SNS's range.
	days, err := amazon.ParseCount(name+"'s MessageRetentionPeriod", given.days(), 1, max(maxDays, historyDays(v)))
	if v.History == 0 {
		v.extras().Set(archiveStart, time.Now().UTC().Format(timeLayout))
	}
	v.History = time.Duration(days) * day
	return cmp.Or(err, v.extras().SetJSON(name, value))
}

// archiveBeginning is the earliest time from which the archive is complete. Times in this layout sort as texts.
func archiveBeginning(v view, createdAt message.Time) string {
	return max(v.extras().Get(archiveStart), createdAt.UTC().Format(timeLayout), time.Now().Add(-v.History).UTC().Format(timeLayout))
}

type replay struct {
	PointType                  string
	StartingPoint, EndingPoint string
}

func setReplayPolicy(v view, name, value string) error {
	s := &v.Subscription
	if isEmptyObject(value) {
		s.Forward.End = 0
		return v.extras().SetJSON(name, "")
	}
	given, err := readObject[replay](name, value, "a PointType, a StartingPoint and perhaps an EndingPoint")
	if err != nil {
		return err
	}
	topic, err := v.c.Broker.Topic(v.c.Caller.Tenant, s.Topic)
	if err != nil {
		return err
	}
	now := time.Now()
	start, startErr := time.Parse(time.RFC3339, given.StartingPoint)
	end, endErr := time.Parse(time.RFC3339, cmp.Or(given.EndingPoint, given.StartingPoint))
	switch {
	case topic.Settings().History == 0:
		return amazon.BadValue(name, "the topic keeps no messages to replay, since it has no "+archivePolicy)
	case given.PointType != "Timestamp":
		return amazon.BadValue(name, "its PointType must be Timestamp")
	case startErr != nil || endErr != nil:
		return amazon.BadValue(name, "its StartingPoint and EndingPoint must be times such as 2030-01-02T03:04:05.678Z")
	case start.After(now) || end.Before(start):
		return amazon.BadValue(name, "its StartingPoint must not be in the future, or after its EndingPoint")
	}
	s.Start, s.Forward.End = max(message.TimeOf(start), queue.StartOldest), 0
	if given.EndingPoint != "" {
		s.Forward.End = max(message.TimeOf(end), 0) + 1 // the EndingPoint itself is included
	}
	s.Forward.RewoundAt = max(message.TimeOf(now), s.Forward.RewoundAt+1)
	return v.extras().SetJSON(name, value)
}
