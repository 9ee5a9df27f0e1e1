package native

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/queue"
)

// applySettings changes the settings that the request gives, and leaves the others as they are.
func applySettings(s *queue.Settings, in *wire.Settings) error {
	if in.Partitions != nil { // checked here because stored settings accept zero, which means one partition
		if err := queue.CheckCount("partitions", *in.Partitions, 1, queue.MaxPartitions); err != nil {
			return invalid("%v", err)
		}
	}
	set(&s.FIFO, in.FIFO)
	set(&s.Partitions, in.Partitions)
	set(&s.ContentDedup, in.ContentDedup)
	set(&s.DedupPerGroup, in.DedupPerGroup)
	set(&s.MaxMessageBytes, in.MaxMessageBytes)
	set(&s.RequireTLS, in.RequireTLS)
	set(&s.Encrypted, in.Encrypted)
	set(&s.GroupCap, in.GroupMaxInFlight)
	set(&s.Paused, in.Paused)
	set(&s.Tiers.HotBytes, in.Tiers.HotBytes)
	set(&s.Tiers.WarmBytes, in.Tiers.WarmBytes)
	set(&s.Tiers.ArchiveSchedule, in.Tiers.ArchiveSchedule)
	set(&s.Quota.Bytes, in.Quota.Bytes)
	set(&s.Quota.Rate, in.Quota.Rate)
	if in.PausedGroups != nil {
		s.PausedGroups = slices.Compact(slices.Sorted(slices.Values(in.PausedGroups)))
	}
	if in.Tags != nil {
		s.Tags = in.Tags
	}
	return cmp.Or(
		setDuration(&s.Visibility, "visibility_seconds", in.Visibility),
		setDuration(&s.Retention, "retention_seconds", in.Retention),
		setDuration(&s.History, "history_seconds", in.History),
		setDuration(&s.Delay, "delay_seconds", in.Delay),
		setDuration(&s.Wait, "wait_seconds", in.Wait),
		setDuration(&s.DedupWindow, "dedup_window_seconds", in.DedupWindow),
		setDuration(&s.Tiers.HotAge, "tiers.hot_seconds", in.Tiers.HotAge),
		setDuration(&s.Tiers.WarmAge, "tiers.warm_seconds", in.Tiers.WarmAge),
		setBackoff(&s.Backoff, in.Backoff),
		setDeadLetter(&s.DeadLetter, in.DeadLetter),
		applySubscription(&s.Subscription, in),
	)
}

func set[T any](setting, given *T) {
	if given != nil {
		*setting = *given
	}
}

func setDuration(setting *time.Duration, field string, given *wire.Seconds) error {
	d, err := optionalDuration(field, given)
	set(setting, d)
	return err
}

func setBackoff(setting *queue.Backoff, in wire.Removable[wire.Backoff]) error {
	if in.Given {
		*setting = queue.Backoff{}
	}
	if in.Value == nil {
		return nil
	}
	if in.Value.Initial == 0 {
		return invalid("backoff.initial_seconds must be above 0; a backoff of null removes it")
	}
	setting.Factor = in.Value.Factor
	return cmp.Or(
		setDuration(&setting.Initial, "backoff.initial_seconds", &in.Value.Initial),
		setDuration(&setting.Max, "backoff.max_seconds", &in.Value.Max),
	)
}

func setDeadLetter(setting *queue.DeadLetter, in wire.Removable[wire.DeadLetter]) error {
	switch {
	case !in.Given:
	case in.Value == nil:
		*setting = queue.DeadLetter{}
	case in.Value.Queue == "":
		return invalid("dead_letter.queue is missing; a dead_letter of null removes it")
	default:
		*setting = queue.DeadLetter(*in.Value)
	}
	return nil
}

func seconds(d time.Duration) *wire.Seconds { return new(wire.SecondsOf(d)) }

// showStorageSettings shows the settings that a topic has too.
func showStorageSettings(s queue.Settings) wire.Settings {
	shown := wire.Settings{
		FIFO:            &s.FIFO,
		Partitions:      new(s.PartitionCount()),
		Retention:       seconds(s.Retention),
		History:         seconds(s.History),
		Delay:           seconds(s.Delay),
		DedupWindow:     seconds(s.DedupWindow),
		RequireTLS:      &s.RequireTLS,
		ContentDedup:    &s.ContentDedup,
		DedupPerGroup:   &s.DedupPerGroup,
		MaxMessageBytes: &s.MaxMessageBytes,
		Encrypted:       &s.Encrypted,
		Tiers: wire.TierPolicy{
			HotAge:          seconds(s.Tiers.HotAge),
			HotBytes:        &s.Tiers.HotBytes,
			WarmAge:         seconds(s.Tiers.WarmAge),
			WarmBytes:       &s.Tiers.WarmBytes,
			ArchiveSchedule: &s.Tiers.ArchiveSchedule,
		},
		Quota: wire.QueueQuota{Bytes: &s.Quota.Bytes, Rate: &s.Quota.Rate},
		Tags:  map[string]string{},
	}
	maps.Copy(shown.Tags, s.Tags)
	return shown
}

func showSettings(s queue.Settings) wire.Settings {
	shown := showStorageSettings(s)
	shown.Visibility, shown.Wait, shown.GroupMaxInFlight, shown.Paused = seconds(s.Visibility), seconds(s.Wait), &s.GroupCap, &s.Paused
	shown.Backoff.Given, shown.DeadLetter.Given = true, true
	if len(s.PausedGroups) > 0 {
		shown.PausedGroups = s.PausedGroups
	}
	if sub := s.Subscription; sub.Topic != "" {
		shown.Topic, shown.Start, shown.Encrypted = &sub.Topic, new(showStart(sub.Start)), nil
		shown.Filter, shown.FilterScope = showFilter(sub)
	}
	if b := s.Backoff; b != (queue.Backoff{}) {
		shown.Backoff.Value = &wire.Backoff{Initial: wire.SecondsOf(b.Initial), Max: wire.SecondsOf(b.Max), Factor: b.Factor}
	}
	if s.DeadLetter != (queue.DeadLetter{}) {
		shown.DeadLetter.Value = new(wire.DeadLetter(s.DeadLetter))
	}
	return shown
}
