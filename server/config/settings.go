package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tierq/tierq/cold/bucket"
	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/internal/timespec"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/queue"
)

// The memory budget's default and its least value.
const (
	DefaultMemory = 512 << 20
	MinMemory     = 160 << 20
	MinNodeMemory = 320 << 20 // in a cluster
)

type setting struct {
	name     string
	summary  string // for --help; the part in backquotes names the flag's argument
	details  string // for the manual and the example file
	fallback string
	set      setter
	isList   bool     // in the file it may be a YAML list, whose items set gets one to a line
	isSecret bool     // it has a companion, NAME-file
	fileOf   *setting // the secret of which it is the companion
}

func (s *setting) variable() string {
	return "TIERQ_" + strings.ToUpper(strings.ReplaceAll(s.name, "-", "_"))
}

// fileSetting is not in settings, because the settings file cannot name itself.
var fileSetting = &setting{
	name:    "config",
	summary: "read settings from this YAML `FILE`",
	details: "No file is read unless one is named.",
}

var settings = withSecretFiles(append([]*setting{{
	name:     "data-dir",
	summary:  "keep all data in this `FOLDER`",
	details:  "It is created if it is missing, and must be empty or already a tierq data folder. A relative path starts at the working directory.",
	fallback: "data",
	set: func(c *Config, text string) (err error) {
		if text == "" {
			return errors.New("the path is empty")
		}
		c.DataDir, err = ParsePath(text)
		return err
	},
}, {
	name:     "listen",
	summary:  "serve HTTP on this `HOST:PORT`",
	details:  "An address beyond loopback needs a credential. Port 0 picks a free port, which the log names.",
	fallback: "127.0.0.1:9324",
	set:      parsed(parseAddress, func(c *Config) *string { return &c.Listen }),
}, {
	name:    "redis-url",
	summary: "use the Redis at this `URL` instead of a private one",
	details: "The scheme is redis, rediss or unix. tierq refuses a Redis whose settings could lose a confirmed write. " +
		"Give a URL with a password in the variable or the file, since other users can see flags.",
	set:      optional(hot.CheckURL, func(c *Config) *string { return &c.RedisURL }),
	isSecret: true,
}, {
	name:    "redis-program",
	summary: "run this `PROGRAM` as the private Redis",
	details: "By default, redis-server or valkey-server from PATH. It must be version 7 or later.",
	set:     path(func(c *Config) *string { return &c.RedisProgram }),
}, {
	name:    "cold-url",
	summary: "keep archives in the S3-compatible bucket at this `URL`",
	details: "Such as s3://bucket/prefix?region=eu-west-1; add endpoint=https://host:9000 for a server other than Amazon's. " +
		"Credentials come from the usual AWS variables or file. By default, archives stay in the data folder.",
	set: func(c *Config, text string) (err error) {
		if c.ColdURL = strings.TrimSpace(text); c.ColdURL != "" {
			_, err = bucket.Parse(c.ColdURL)
		}
		return err
	},
}, {
	name:    "memory",
	summary: "keep tierq and its Redis together under this `SIZE`",
	details: fmt.Sprintf("At least %s, or %s in a cluster. The hot tier gets a share of it. With less than 288MiB, or 488MiB in a cluster, requests are limited to less than the usual 16MiB.",
		formatSize(MinMemory), formatSize(MinNodeMemory)),
	fallback: formatSize(DefaultMemory),
	set:      size(MinMemory, func(c *Config) *int64 { return &c.Memory }),
}, {
	name:     "disk-reserve",
	summary:  "refuse sends when less than this `SIZE` of disk is free",
	details:  "Consumers need that room to empty the queues. 0 means as much as memory, or a quarter of the file system if that is less.",
	fallback: "0",
	set: func(c *Config, text string) (err error) {
		const least = 16 << 20
		if c.DiskReserve, err = ParseSize(text); err == nil && c.DiskReserve != 0 {
			return size(least, func(c *Config) *int64 { return &c.DiskReserve })(c, text)
		}
		return err
	},
}, {
	name:     "hot-age",
	summary:  "move messages from Redis to RocksDB after this `DURATION`",
	details:  "They move sooner when the hot tier fills. A queue may set its own.",
	fallback: timespec.FormatDuration(mover.DefaultPolicy().HotAge),
	set:      duration(time.Millisecond, queue.MaxRetention, func(c *Config) *time.Duration { return &c.Tiers.HotAge }),
}, {
	name:     "warm-age",
	summary:  "archive messages once they are older than this `DURATION`",
	details:  "They move at the next time in archive-schedule. A queue may set its own.",
	fallback: timespec.FormatDuration(mover.DefaultPolicy().WarmAge),
	set:      duration(time.Millisecond, queue.MaxRetention, func(c *Config) *time.Duration { return &c.Tiers.WarmAge }),
}, {
	name:     "warm-bytes",
	summary:  "archive at once when RocksDB holds more than this `SIZE` of messages",
	details:  "It counts all queues together. 0 means no limit.",
	fallback: "0",
	set:      size(0, func(c *Config) *int64 { return &c.Tiers.WarmBytes }),
}, {
	name:     "archive-schedule",
	summary:  "archive on this cron `SCHEDULE`, in UTC",
	details:  `Five fields as in a crontab, such as "0 3 * * *", or "@daily", or "@every 10m". A queue may set its own.`,
	fallback: mover.DefaultPolicy().ArchiveSchedule,
	set: func(c *Config, text string) error {
		c.Tiers.ArchiveSchedule = text
		return mover.ValidatePolicy(message.TierPolicy{ArchiveSchedule: text})
	},
}, {
	name:     "scrub-rate",
	summary:  "verify warm and cold once a week, reading at most this `SIZE` a second",
	details:  "0 turns the scrub off. With cold-url, each pass downloads the archive.",
	fallback: "4MiB",
	set:      size(0, func(c *Config) *int64 { return &c.ScrubRate }),
}, {
	name:     "default-visibility",
	summary:  "a new queue hides a received message for this `DURATION`",
	details:  "Existing queues keep their value.",
	fallback: timespec.FormatDuration(queue.DefaultSettings().Visibility),
	set:      duration(0, queue.MaxVisibility, func(c *Config) *time.Duration { return &c.Defaults.Visibility }),
}, {
	name:     "default-history",
	summary:  "a new queue keeps acknowledged messages for this `DURATION` after they were sent",
	details:  "Existing queues keep their value.",
	fallback: timespec.FormatDuration(queue.DefaultSettings().History),
	set:      duration(0, queue.MaxRetention, func(c *Config) *time.Duration { return &c.Defaults.History }),
}, {
	name:     "metrics-queues",
	summary:  "give this `NUMBER` of the most backed-up queues their own series at /metrics",
	details:  "Each such queue has 18 series, and as many topics and subscriptions have up to 9. Tenants' totals cover all queues, whatever this number is.",
	fallback: "100",
	set:      number(0, 10_000, func(c *Config) *int { return &c.MetricQueues }),
}, {
	name:     "log-level",
	summary:  "log at this `LEVEL` and above",
	details:  "One of debug, info, warn and error.",
	fallback: "info",
	set: func(c *Config, text string) error {
		if c.LogLevel.UnmarshalText([]byte(strings.TrimSuffix(strings.ToLower(text), "ing"))) != nil { // "warning" too
			return fmt.Errorf("%.80q is not debug, info, warn or error", text)
		}
		return nil
	},
}, {
	name:     "log-format",
	summary:  "log to standard error in this `FORMAT`",
	details:  "Either text or json.",
	fallback: "text",
	set: func(c *Config, text string) error {
		if c.LogJSON = strings.EqualFold(text, "json"); !c.LogJSON && !strings.EqualFold(text, "text") {
			return fmt.Errorf("%.80q is not text or json", text)
		}
		return nil
	},
}}, slices.Concat(definitionsSettings, redisTLSSettings, accessSettings, encryptionSettings, clusterSettings)...))

// A setter checks the text of a setting and stores its value. The functions below make setters for a field.
type setter = func(c *Config, text string) error

func parsed[T any](parse func(string) (T, error), field func(*Config) *T) setter {
	return func(c *Config, text string) (err error) {
		*field(c), err = parse(text)
		return err
	}
}

func path(field func(*Config) *string) setter { return parsed(ParsePath, field) }

// optional stores the text as it is, and checks it unless it is empty.
func optional(check func(string) error, field func(*Config) *string) setter {
	return func(c *Config, text string) error {
		if *field(c) = text; text == "" {
			return nil
		}
		return check(text)
	}
}

func number(low, high int, field func(*Config) *int) setter {
	return func(c *Config, text string) error {
		n, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil || n < low || n > high {
			return fmt.Errorf("%.80q is not a whole number from %d to %d", text, low, high)
		}
		*field(c) = n
		return nil
	}
}

func duration(low, high time.Duration, field func(*Config) *time.Duration) setter {
	return func(c *Config, text string) error {
		d, err := timespec.ParseDuration(text)
		if err == nil && (d < low || d > high) {
			return fmt.Errorf("%.80q is not from %s to %s", text, timespec.FormatDuration(low), timespec.FormatDuration(high))
		}
		*field(c) = d
		return err
	}
}

func size(low int64, field func(*Config) *int64) setter {
	return func(c *Config, text string) error {
		bytes, err := ParseSize(text)
		if err == nil && bytes < low {
			return fmt.Errorf("%.80q is %s, and the least is %s", text, formatSize(bytes), formatSize(low))
		}
		*field(c) = bytes
		return err
	}
}
