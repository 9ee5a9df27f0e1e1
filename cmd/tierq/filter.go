package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/timespec"
)

// filterFlags pick messages for browse, replay and export.
func filterFlags(own ...cli.Flag) []cli.Flag {
	return queueFlags(append([]cli.Flag{
		textFlag("from", "only messages sent at or after this `TIME`: 2h (ago), today, 2027-01-15 08:00 (UTC) or RFC 3339", "since"),
		textFlag("to", "only messages sent before this `TIME`", "until"),
		textFlag("group", "only messages of the group with this `NAME`"),
		textFlag("state", "only messages in this `STATE`: "+strings.Join(messageStates, ", ")),
		textFlag("contains", "only messages with this `TEXT` in the body; letter case matters"),
		&cli.StringSliceFlag{Name: "attribute", Usage: "only messages with this `NAME:VALUE`; repeat it to require several"},
		&cli.StringSliceFlag{Name: "id", Usage: "only the message with this `ID`; repeat it, or separate ids with commas"},
		topicFlag(),
	}, own...)...)
}

const acknowledgedState = "acknowledged"

var messageStates = []string{"ready", "in_flight", "delayed", acknowledgedState, "damaged"}

func (r *flagReader) filter() client.Filter {
	now := time.Now()
	parse := func(text string) (time.Time, error) { return parseTime(text, now) }
	f := client.Filter{
		From: valueOr(r, "from", parse, time.Time{}), To: valueOr(r, "to", parse, time.Time{}),
		Group: r.String("group"), State: valueOr(r, "state", oneOf(messageStates...), ""),
	}
	if r.IsSet("contains") || r.IsSet("attribute") || r.IsSet("id") {
		f.Match = &client.Match{Contains: r.String("contains"), Attributes: r.wantedAttributes()}
	}
	if r.IsSet("id") {
		f.Match.IDs = strings.Split(strings.Join(r.StringSlice("id"), ","), ",")
	}
	for _, name := range []string{"group", "contains"} {
		if r.IsSet(name) && r.String(name) == "" { // an unset shell variable must not select everything
			r.fail(fmt.Errorf("--%s is empty", name))
		}
	}
	if !f.To.IsZero() && !f.From.Before(f.To) {
		r.fail(fmt.Errorf("--from (%s) must be earlier than --to (%s)", showInstant(f.From), showInstant(f.To)))
	}
	return f
}

// wantedAttributes reads --attribute. It also takes NAME=VALUE, which is how send spells an attribute.
func (r *flagReader) wantedAttributes() map[string]string {
	wanted := map[string]string{}
	for _, text := range r.StringSlice("attribute") {
		at := strings.IndexAny(text, ":=")
		if at < 1 {
			r.fail(fmt.Errorf("--attribute must be NAME:VALUE, not %.80q", text))
			continue
		}
		if _, twice := wanted[text[:at]]; twice {
			r.fail(fmt.Errorf("--attribute names %.80q twice, but a message has only one value for it", text[:at]))
		}
		wanted[text[:at]] = text[at+1:]
	}
	return wanted
}

// parseTime reads an instant, or a time ago. Without a zone it is in UTC, like every time that tierq prints.
func parseTime(text string, now time.Time) (time.Time, error) {
	at, ok := parseInstant(strings.Join(strings.Fields(text), " "), now)
	if !ok || at.Unix() < 0 || at.UTC().Year() > 9999 {
		return time.Time{}, fmt.Errorf(`%.80q is not a time since 1970: write one such as 2h (ago), yesterday, 2027-01-15, "2027-01-15 08:00" (UTC) or 2027-01-15T08:00:00+01:00`, text)
	}
	return at.UTC(), nil
}

func parseInstant(text string, now time.Time) (time.Time, bool) {
	const day = 24 * time.Hour
	switch strings.ToLower(text) {
	case "now":
		return now, true
	case "today":
		return now.Truncate(day), true
	case "yesterday":
		return now.Truncate(day).Add(-day), true
	}
	if digits, ok := strings.CutPrefix(text, "@"); ok {
		seconds, err := strconv.ParseUint(digits, 10, 40)
		return time.Unix(int64(seconds), 0), err == nil
	}
	ago := strings.TrimSpace(strings.TrimPrefix(strings.TrimSuffix(text, " ago"), "-"))
	if _, err := strconv.ParseFloat(ago, 64); err == nil {
		return time.Time{}, false // a bare number could be a year, a Unix time, or seconds ago
	}
	if d, err := timespec.ParseDuration(ago); err == nil {
		return now.Add(-d), true
	}
	text = strings.TrimSuffix(strings.ToUpper(text), " UTC")
	for _, clock := range []string{"", "T15:04:05", "T15:04", " 15:04:05", " 15:04"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700"} {
			if at, err := time.Parse(time.DateOnly+clock+zone, text); err == nil {
				return at, true
			}
		}
	}
	return time.Time{}, false
}
