package timespec

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// ErrZoneInSchedule is how ParseSchedule refuses a prefix such as "TZ=UTC".
var ErrZoneInSchedule = errors.New("schedules are in UTC and take no time zone")

// ParseSchedule reads a schedule as a crontab has it, or "@every" and a duration. It is in UTC, unless InZone moves it.
func ParseSchedule(spec string) (cron.Schedule, error) {
	const maxLength = 256
	if len(spec) > maxLength {
		return nil, fmt.Errorf("longer than %d bytes", maxLength)
	}
	first, rest, _ := strings.Cut(oneSpace(spec), " ")
	switch spec = strings.ToLower(oneSpace(spec)); {
	case strings.Contains(spec, "tz="):
		return nil, ErrZoneInSchedule
	case strings.EqualFold(first, "@every"):
		return parseEvery(rest)
	}
	schedule, err := cron.ParseStandard(fromCrontab(spec))
	if err != nil {
		return nil, fmt.Errorf(`want five cron fields such as "0 3 * * *", or "@hourly", or "@every 10m": %w`, err)
	}
	if schedule.Next(time.Unix(0, 0).UTC()).IsZero() {
		return nil, errors.New("names a date that never comes")
	}
	return schedule, nil
}

// every is the schedule of "@every". It ticks at multiples of its period, whereas the cron library's counts from each call.
type every time.Duration

func (e every) Next(t time.Time) time.Time { return t.Truncate(time.Duration(e)).Add(time.Duration(e)) }

func parseEvery(text string) (cron.Schedule, error) {
	period, err := ParseDuration(text)
	if err != nil {
		return nil, err
	}
	if period < time.Second {
		return nil, errors.New(`"@every" takes a duration of a second or more, such as "10m"`)
	}
	return every(period), nil
}

var (
	word     = regexp.MustCompile(`[a-z]{3,}`)
	dayRange = regexp.MustCompile(`^0*([0-7])(?:-0*([0-7]))?(?:/([1-9]\d?))?$`)
)

// fromCrontab rewrites what a crontab allows and the library does not: whole names, and 7 for Sunday.
// It leaves a mistake as it is, for the library to report.
func fromCrontab(spec string) string {
	const monthField, dayField, fieldCount = 3, 4, 5
	fields := strings.Fields(spec)
	if len(fields) != fieldCount {
		return spec
	}
	fields[monthField] = numberNames(fields[monthField], time.January, time.December)
	days := strings.Split(numberNames(fields[dayField], time.Sunday, time.Saturday), ",")
	for i, term := range days {
		days[i] = listDays(term)
	}
	fields[dayField] = strings.Join(days, ",")
	return strings.Join(fields, " ")
}

// numberNames replaces each name of a month or a day, or its first three or more letters, with its number.
func numberNames[T interface {
	~int
	fmt.Stringer
}](field string, first, last T) string {
	return word.ReplaceAllStringFunc(field, func(name string) string {
		for value := first; value <= last; value++ {
			if strings.HasPrefix(strings.ToLower(value.String()), name) {
				return strconv.Itoa(int(value))
			}
		}
		return name
	})
}

// listDays spells out a day or a range of days, in which Sunday may be 0 or 7 at either end.
func listDays(term string) string {
	const week = 7
	match := dayRange.FindStringSubmatch(term)
	if match == nil || match[2] == "" && match[1] != "7" {
		return term
	}
	number := func(text string, absent int) int {
		if n, err := strconv.Atoi(text); err == nil {
			return n
		}
		return absent
	}
	low, high := number(match[1], 0), number(match[2], week)
	if low == week && high < week {
		low = 0
	} else if high == 0 && low > 0 {
		high = week
	}
	if low > high {
		return term
	}
	var days []string
	for d := low; d <= high; d += number(match[3], 1) {
		days = append(days, strconv.Itoa(d%week))
	}
	return strings.Join(days, ",")
}
