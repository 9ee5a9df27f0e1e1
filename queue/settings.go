package queue

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/tierq/tierq/message"
)

// The limits of settings, and of the same values given with a call.
const (
	MaxMessageBytes = 1 << 20
	MaxWait         = time.Minute
	MaxVisibility   = 7 * day
	MaxDelay        = 366 * day
	MaxRetention    = 100 * 366 * day
	MaxDedupWindow  = 7 * day
	MaxInFlight     = 120_000
	MaxPartitions   = 64
	MaxPausedGroups = 1000

	day = 24 * time.Hour
)

// Settings is everything that a user can set on a queue.
type Settings struct {
	FIFO            bool               `cbor:"1,keyasint,omitempty"`
	Visibility      time.Duration      `cbor:"2,keyasint,omitempty"`
	Retention       time.Duration      `cbor:"3,keyasint,omitempty"` // zero: until acknowledged
	History         time.Duration      `cbor:"4,keyasint,omitempty"`
	Delay           time.Duration      `cbor:"5,keyasint,omitempty"`
	Wait            time.Duration      `cbor:"6,keyasint,omitempty"`
	DedupWindow     time.Duration      `cbor:"7,keyasint,omitempty"`
	MaxMessageBytes int                `cbor:"8,keyasint,omitempty"`
	ContentDedup    bool               `cbor:"9,keyasint,omitempty"`
	DedupPerGroup   bool               `cbor:"10,keyasint,omitempty"`
	Paused          bool               `cbor:"11,keyasint,omitempty"`
	GroupCap        int                `cbor:"12,keyasint,omitempty"` // in flight per group, on a standard queue; zero: no cap
	Backoff         Backoff            `cbor:"13,keyasint,omitempty"`
	DeadLetter      DeadLetter         `cbor:"14,keyasint,omitempty"`
	Tiers           message.TierPolicy `cbor:"15,keyasint,omitempty"`
	Tags            map[string]string  `cbor:"16,keyasint,omitempty"`
	Extra           map[string]string  `cbor:"17,keyasint,omitempty"` // what other APIs keep; no delivery rule reads it
	Quota           Quota              `cbor:"18,keyasint,omitempty"`
	Partitions      int                `cbor:"19,keyasint,omitempty"` // in a cluster; zero: one
	Subscription    Subscription       `cbor:"20,keyasint,omitzero"`
	Topic           bool               `cbor:"21,keyasint,omitempty"` // it is a topic, which its name decides
	PausedGroups    []string           `cbor:"22,keyasint,omitempty"` // sorted
	RequireTLS      bool               `cbor:"25,keyasint,omitempty"` // the APIs refuse requests that are not secure; no delivery rule reads it
	Schedules       []Schedule         `cbor:"30,keyasint,omitempty"` // by name
	Encrypted       bool               `cbor:"23,keyasint,omitempty"` // its new messages are marked as message.Message.Encrypted
	// HashKey is a secret in the hashes of groups and deduplication ids, so that nobody can confirm a guess from the stored ones.
	// Only a queue that is created encrypted has one, since the hashes cannot change afterwards.
	HashKey string `cbor:"24,keyasint,omitempty"`
}

// PartitionCount is how many partitions a cluster gives the queue.
func (s Settings) PartitionCount() int { return max(1, s.Partitions) }

// Quota limits a queue. A zero field is no limit.
type Quota struct {
	Bytes int64   `cbor:"1,keyasint,omitempty"` // stored, in all tiers
	Rate  float64 `cbor:"2,keyasint,omitempty"` // sends and receives a second
}

// Backoff is the wait before a failed message is delivered again. The zero value is no wait.
type Backoff struct {
	Initial time.Duration `cbor:"1,keyasint,omitempty"`
	Max     time.Duration `cbor:"2,keyasint,omitempty"` // zero: MaxDelay
	Factor  float64       `cbor:"3,keyasint,omitempty"` // zero: 2
}

// DeadLetter says where a message goes once it has used its receives. The zero value is nowhere.
type DeadLetter struct {
	Queue       string `cbor:"1,keyasint,omitempty"`
	MaxReceives int    `cbor:"2,keyasint,omitempty"`
}

// DefaultSettings are those of a queue that is given none.
func DefaultSettings() Settings {
	return Settings{Visibility: 30 * time.Second, DedupWindow: 5 * time.Minute, MaxMessageBytes: MaxMessageBytes}
}

// Clone returns a copy that shares no map or slice with s.
func (s Settings) Clone() Settings {
	s.Tags, s.Extra, s.PausedGroups = maps.Clone(s.Tags), maps.Clone(s.Extra), slices.Clone(s.PausedGroups)
	s.Schedules = slices.Clone(s.Schedules)
	return s
}

// Equal reports whether the two would behave and read back alike.
func (s Settings) Equal(t Settings) bool {
	if !maps.Equal(s.Tags, t.Tags) || !maps.Equal(s.Extra, t.Extra) || !slices.Equal(s.PausedGroups, t.PausedGroups) {
		return false
	}
	s.Tags, s.Extra, s.PausedGroups = t.Tags, t.Extra, t.PausedGroups
	s.Partitions, t.Partitions = s.PartitionCount(), t.PartitionCount()
	if len(s.Schedules)+len(t.Schedules) == 0 {
		s.Schedules = t.Schedules
	}
	return reflect.DeepEqual(s, t)
}

// Validate names every setting that is out of range.
func (s Settings) Validate() error {
	const maxReceives = 1000
	errs := []error{
		CheckDuration("visibility_seconds", s.Visibility, 0, MaxVisibility),
		CheckDuration("history_seconds", s.History, 0, MaxRetention),
		CheckDuration("retention_seconds", s.Retention, 0, MaxRetention),
		CheckDuration("delay_seconds", s.Delay, 0, MaxDelay),
		CheckDuration("wait_seconds", s.Wait, 0, MaxWait),
		CheckDuration("dedup_window_seconds", s.DedupWindow, time.Second, MaxDedupWindow),
		CheckCount("max_message_bytes", s.MaxMessageBytes, 1, MaxMessageBytes),
		CheckCount("group_max_in_flight", s.GroupCap, 0, MaxInFlight),
		CheckCount("partitions", s.Partitions, 0, MaxPartitions),
		s.Backoff.validate(),
		s.Quota.validate(),
		validateTags(s.Tags),
		validatePausedGroups(s.PausedGroups),
		validateSchedules(s.Schedules),
		s.Subscription.validate(),
	}
	if s.Retention > 0 && s.Retention < time.Second {
		errs = append(errs, errors.New("retention_seconds must be at least 1, or 0 to keep messages until they are acknowledged"))
	}
	if s.FIFO && s.GroupCap > 0 {
		errs = append(errs, errors.New("group_max_in_flight is for standard queues: a FIFO queue locks each group"))
	}
	if s.DeadLetter != (DeadLetter{}) {
		errs = append(errs, CheckCount("dead_letter.max_receives", s.DeadLetter.MaxReceives, 1, maxReceives))
	}
	return errors.Join(errs...)
}

// CheckDuration returns an error if the named value is outside low through high.
func CheckDuration(name string, d, low, high time.Duration) error {
	if d < low || d > high {
		return fmt.Errorf("%s must be from %.0f to %.0f, not %.15g", name, low.Seconds(), high.Seconds(), d.Seconds())
	}
	return nil
}

// CheckCount returns an error if the named value is outside low through high.
func CheckCount(name string, n, low, high int) error {
	if n < low || n > high {
		return fmt.Errorf("%s must be from %d to %d, not %d", name, low, high, n)
	}
	return nil
}

func validateTags(tags map[string]string) error {
	const maxTags, maxKey, maxValue = 50, 128, 256
	if len(tags) > maxTags {
		return fmt.Errorf("a queue has at most %d tags, not %d", maxTags, len(tags))
	}
	for key, value := range tags {
		if key == "" || utf8.RuneCountInString(key) > maxKey || utf8.RuneCountInString(value) > maxValue {
			return fmt.Errorf("tag %.40q: a key has 1 to %d characters and a value at most %d", key, maxKey, maxValue)
		}
	}
	return nil
}

func validatePausedGroups(names []string) error {
	for _, name := range names {
		if name == "" {
			return errors.New("a paused group needs a name")
		}
		if err := CheckLabel("a paused group", name); err != nil {
			return err
		}
	}
	return CheckCount("the number of paused groups", len(names), 0, MaxPausedGroups)
}

// PauseGroup stops or resumes the delivery of one group's messages.
func (s *Settings) PauseGroup(name string, paused bool) {
	switch i, found := slices.BinarySearch(s.PausedGroups, name); {
	case paused && !found:
		s.PausedGroups = slices.Insert(s.PausedGroups, i, name)
	case !paused && found:
		s.PausedGroups = slices.Delete(s.PausedGroups, i, i+1)
	}
}

func (q Quota) validate() error {
	const minRate, maxRate = 0.001, 1e9
	if q.Bytes < 0 {
		return errors.New("quota.bytes must not be negative")
	}
	if q.Rate != 0 && !(q.Rate >= minRate && q.Rate <= maxRate) {
		return fmt.Errorf("quota.requests_per_second must be 0, or from %g to %.0f", minRate, maxRate)
	}
	return nil
}

func (b Backoff) validate() error {
	const maxFactor = 100
	switch {
	case b.Factor != 0 && !(b.Factor >= 1 && b.Factor <= maxFactor):
		return fmt.Errorf("backoff.factor must be from 1 to %d, not %g", maxFactor, b.Factor)
	case b.Initial == 0 && b != Backoff{}:
		return errors.New("backoff needs an initial_seconds above 0")
	case b.Max != 0:
		if err := CheckDuration("backoff.max_seconds", b.Max, b.Initial, MaxDelay); err != nil {
			return err
		}
	}
	return CheckDuration("backoff.initial_seconds", b.Initial, 0, MaxDelay)
}

// after is the wait that follows a message's nth receive.
func (b Backoff) after(receives int) time.Duration {
	if b.Initial == 0 {
		return 0
	}
	factor, limit := cmp.Or(b.Factor, 2), cmp.Or(b.Max, MaxDelay)
	return time.Duration(min(float64(b.Initial)*math.Pow(factor, float64(receives-1)), float64(limit)))
}

// jittered lengthens the wait after the nth receive by a fraction, from 0 to 1, of a quarter, so that messages that failed
// together do not return together. Near Max the wait is shortened first, to stay within Max, if Initial leaves room.
func (b Backoff) jittered(receives int, fraction float64) time.Duration {
	const spread = 1.25
	least := float64(b.after(receives))
	if lowered := float64(b.Max) / spread; lowered >= float64(b.Initial) {
		least = min(least, lowered)
	}
	return time.Duration(least * (1 + (spread-1)*fraction))
}

// Longest is the most that a message waits after its nth receive fails.
func (b Backoff) Longest(receives int) time.Duration { return b.jittered(receives, 1) }

func (d DeadLetter) exhausted(receives int) bool {
	return d.MaxReceives > 0 && receives >= d.MaxReceives
}
