package sqs

import (
	"math"
	"strconv"
	"time"

	"github.com/tierq/tierq/api/amazon"
)

// SQS's limits, with durations in seconds.
const (
	maxBatchBytes = 1 << 20
	maxDelay      = 900
	maxWait       = 20
	maxVisibility = 43_200
	maxPage       = 1000
)

// number is an integer parameter, which JSON may write as 5.0. A nil *number means absent, which differs from zero.
type number float64

// within returns the number if it is an integer from low to high. If the parameter was left out, it returns absent.
func (n *number) within(name string, low, high, absent int) (int, error) {
	if n == nil {
		return absent, nil
	}
	if v := float64(*n); v < float64(low) || v > float64(high) || v != math.Trunc(v) {
		return 0, amazon.InvalidParameter.Errorf("%s must be an integer from %d to %d, not %.15g.", name, low, high, v)
	}
	return int(*n), nil
}

func (n *number) seconds(name string, high int, absent time.Duration) (time.Duration, error) {
	if n == nil {
		return absent, nil
	}
	count, err := n.within(name, 0, high, 0)
	return time.Duration(count) * time.Second, err
}

func decimal[N ~int | ~int64](n N) string { return strconv.FormatInt(int64(n), 10) }

func readNumber(f amazon.Form, name string) *number {
	text := f.OptionalText(name)
	if text == nil {
		return nil
	}
	n, err := strconv.Atoi(*text)
	if err != nil {
		f.Fail(amazon.InvalidParameter.Errorf("%s must be an integer, not %.40q.", name, *text))
	}
	return new(number(n))
}
