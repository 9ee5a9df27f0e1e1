package main

import (
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/server/config"
)

// settingFlags adds the flags of the settings that a queue, a topic and a subscription all have.
func settingFlags(own ...cli.Flag) []cli.Flag {
	return append(own,
		textFlag("retention", "drop a message this `DURATION` after it was sent; 0 keeps it until acknowledged"),
		textFlag("history", "keep an acknowledged message until this `DURATION` after it was sent"),
		textFlag("delay", "hold back a send that names no delay for this `DURATION`"),
		textFlag("quota-rate", "allow this `NUMBER` of sends and receives a second; 0 is no limit"),
		boolFlag("require-tls", "refuse requests that come without TLS; --require-tls=false turns it off"),
		&cli.StringSliceFlag{Name: "tag", Usage: "add or change a label, given as `NAME=VALUE`"},
		&cli.StringSliceFlag{Name: "untag", Usage: "remove the label with this `NAME`"},
		yesFlag(),
	)
}

// storageFlags are for a queue or a topic.
func storageFlags() []cli.Flag {
	return []cli.Flag{
		boolFlag("fifo", "keep order within each group; fixed at creation"),
		textFlag("partitions", "in a cluster, spread the messages over this `NUMBER` of shards, 1 to 64; fixed at creation"),
		textFlag("dedup-window", "remember dedup ids for this `DURATION`"),
		boolFlag("content-dedup", "deduplicate by body; --content-dedup=false turns it off"),
		boolFlag("dedup-per-group", "give each group its own dedup ids"),
		textFlag("max-message-bytes", "refuse a message over this `SIZE`"),
		boolFlag("encrypted", "encrypt the messages in every tier, and convert those already stored"),
		textFlag("hot-age", "move messages out of Redis after this `DURATION`; 0 takes the server's"),
		textFlag("hot-bytes", "keep at most this `SIZE` in Redis"),
		textFlag("warm-age", "archive messages older than this `DURATION`"),
		textFlag("warm-bytes", "keep at most this `SIZE` in RocksDB"),
		textFlag("archive-schedule", "archive on this cron `SCHEDULE`, in UTC"),
		textFlag("quota-bytes", "refuse sends beyond this `SIZE` of stored messages; 0 is no limit"),
	}
}

// deliveryFlags are for a queue or a subscription.
func deliveryFlags() []cli.Flag {
	return []cli.Flag{
		textFlag("visibility", "lease a received message for this `DURATION`"),
		textFlag("wait", "let a receive that names no wait last this `DURATION`"),
		textFlag("group-max-in-flight", "lease at most this `NUMBER` of a group's messages; 0 is no limit"),
		boolFlag("paused", "take sends, deliver nothing"),
		textFlag("backoff", "wait this `DURATION` before the first retry; 0 removes the back-off"),
		textFlag("backoff-max", "wait at most this `DURATION` before a retry"),
		textFlag("backoff-factor", "multiply the wait by this `NUMBER` each time"),
		textFlag("dead-letter", "move a message that keeps failing to this `QUEUE`; \"\" removes that"),
		textFlag("max-receives", "move it after this `NUMBER` of receives"),
	}
}

func queueSettingFlags() []cli.Flag {
	return settingFlags(append(storageFlags(), deliveryFlags()...)...)
}

// readSettings returns the changes that the flags ask for. The API replaces the back-off, the dead-letter setting and the tags as
// a whole, so those start from current.
func readSettings(command *cli.Command, current client.Settings) (client.Settings, error) {
	r := &flagReader{Command: command}
	seconds := func(name string) *client.Seconds { return optional(r, name, parseSeconds) }
	size := func(name string) *int64 { return optional(r, name, config.ParseSize) }
	s := client.Settings{
		FIFO: r.optionalBool("fifo"), Partitions: optional(r, "partitions", parseCount), Paused: r.optionalBool("paused"),
		Visibility: seconds("visibility"), Retention: seconds("retention"), History: seconds("history"), Delay: seconds("delay"), Wait: seconds("wait"),
		DedupWindow: seconds("dedup-window"), ContentDedup: r.optionalBool("content-dedup"), DedupPerGroup: r.optionalBool("dedup-per-group"),
		GroupMaxInFlight: optional(r, "group-max-in-flight", parseCount), RequireTLS: r.optionalBool("require-tls"), Encrypted: r.optionalBool("encrypted"),
		Backoff: r.backoff(valueOf(current.Backoff.Value)), DeadLetter: r.deadLetter(valueOf(current.DeadLetter.Value)),
		Tiers: client.TierPolicy{
			HotAge: seconds("hot-age"), HotBytes: size("hot-bytes"), WarmAge: seconds("warm-age"), WarmBytes: size("warm-bytes"),
			ArchiveSchedule: optional(r, "archive-schedule", parseText),
		},
		Quota: client.QueueQuota{Bytes: size("quota-bytes"), Rate: optional(r, "quota-rate", parseNumber)},
		Tags:  r.tags(current.Tags),
	}
	if bytes := size("max-message-bytes"); bytes != nil {
		s.MaxMessageBytes = new(int(*bytes))
	}
	return s, r.err
}

func (r *flagReader) backoff(b client.Backoff) client.Removable[client.Backoff] {
	b = client.Backoff{
		Initial: valueOr(r, "backoff", parseSeconds, b.Initial),
		Max:     valueOr(r, "backoff-max", parseSeconds, b.Max), Factor: valueOr(r, "backoff-factor", parseNumber, b.Factor),
	}
	details := r.IsSet("backoff-max") || r.IsSet("backoff-factor")
	if b.Initial == 0 && details {
		r.fail(errors.New("--backoff-max and --backoff-factor need a --backoff"))
	}
	return removable(details || r.IsSet("backoff"), b.Initial != 0, b)
}

func (r *flagReader) deadLetter(d client.DeadLetter) client.Removable[client.DeadLetter] {
	d = client.DeadLetter{Queue: valueOr(r, "dead-letter", parseText, d.Queue), MaxReceives: valueOr(r, "max-receives", parseCount, d.MaxReceives)}
	if (d.Queue == "" && r.IsSet("max-receives")) || (d.Queue != "" && d.MaxReceives == 0) {
		r.fail(errors.New("give both --dead-letter and a --max-receives of at least 1"))
	}
	return removable(r.IsSet("dead-letter") || r.IsSet("max-receives"), d.Queue != "", d)
}

func removable[T client.Backoff | client.DeadLetter](given, kept bool, value T) client.Removable[T] {
	if !given || !kept {
		return client.Removable[T]{Given: given}
	}
	return client.Removable[T]{Given: true, Value: &value}
}

func (r *flagReader) tags(current map[string]string) map[string]string {
	if !r.IsSet("tag") && !r.IsSet("untag") {
		return nil
	}
	tags := map[string]string{}
	maps.Copy(tags, current)
	for _, name := range r.StringSlice("untag") {
		delete(tags, name)
	}
	maps.Copy(tags, r.pairs("tag"))
	return tags
}

// settingRows names each setting as its flag does.
func settingRows(name string, q client.Settings) [][]string {
	yes := func(b *bool) string { return strconv.FormatBool(valueOf(b)) }
	seconds := func(s *client.Seconds) string { return limit(s, showSeconds) }
	backoff, deadLetter := valueOf(q.Backoff.Value), valueOf(q.DeadLetter.Value)
	partitions, visibility := "-", "-"
	if q.Visibility != nil { // a topic has none
		visibility = showSeconds(*q.Visibility)
	}
	if count := valueOf(q.Partitions); count > 1 {
		partitions = strconv.Itoa(count)
	}
	rows := slices.DeleteFunc([][]string{
		{"topic", orDash(valueOf(q.Topic))}, {"filter", orDash(string(q.Filter))},
		{"filter-scope", orDash(valueOf(q.FilterScope))}, {"start", orDash(valueOf(q.Start))},
		{"fifo", yes(q.FIFO)}, {"encrypted", yes(q.Encrypted)}, {"partitions", partitions}, {"paused", yes(q.Paused)}, {"visibility", visibility},
		{"retention", seconds(q.Retention)}, {"history", seconds(q.History)}, {"delay", seconds(q.Delay)}, {"wait", seconds(q.Wait)},
		{"dedup-window", seconds(q.DedupWindow)}, {"content-dedup", yes(q.ContentDedup)}, {"dedup-per-group", yes(q.DedupPerGroup)},
		{"max-message-bytes", showSize(int64(valueOf(q.MaxMessageBytes)))}, {"group-max-in-flight", limit(q.GroupMaxInFlight, strconv.Itoa)},
		{"backoff", seconds(&backoff.Initial)}, {"backoff-max", seconds(&backoff.Max)}, {"backoff-factor", limit(&backoff.Factor, humanize.Ftoa)},
		{"dead-letter", orDash(deadLetter.Queue)}, {"max-receives", limit(&deadLetter.MaxReceives, strconv.Itoa)},
		{"require-tls", yes(q.RequireTLS)},
		{"hot-age", seconds(q.Tiers.HotAge)}, {"hot-bytes", limit(q.Tiers.HotBytes, showSize)},
		{"warm-age", seconds(q.Tiers.WarmAge)}, {"warm-bytes", limit(q.Tiers.WarmBytes, showSize)},
		{"archive-schedule", orDash(valueOf(q.Tiers.ArchiveSchedule))},
		{"quota-bytes", limit(q.Quota.Bytes, showSize)}, {"quota-rate", limit(q.Quota.Rate, humanize.Ftoa)},
	}, func(row []string) bool { return row[1] == "-" || row[1] == "false" })
	for _, group := range q.PausedGroups {
		rows = append(rows, []string{"paused group", group})
	}
	for _, tag := range slices.Sorted(maps.Keys(q.Tags)) {
		rows = append(rows, []string{"tag", tag + "=" + q.Tags[tag]})
	}
	return append([][]string{{"name", name}}, rows...)
}
