package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/wire"
)

// resumePoint says where a failed send goes on: first is the first line that is not confirmed. If the outcome of the call for
// lines first through last is unknown, run lets a later process repeat that call with the same idempotency key.
type resumePoint struct {
	first, last int
	run         string
	triedAt     wire.Time // when that call was first made
}

var resumePattern = regexp.MustCompile(`^([1-9]\d{0,14})(?:-([1-9]\d{0,14}):([A-Z2-7]{26,64}):([1-9]\d{0,12}))?$`)

func parseResumePoint(text string) (p resumePoint, err error) {
	if parts := resumePattern.FindStringSubmatch(text); parts != nil {
		p.first, _ = strconv.Atoi(parts[1]) // the pattern allows only digits that fit
		p.last, _ = strconv.Atoi(parts[2])
		triedAt, _ := strconv.ParseInt(parts[4], 10, 64)
		if p.run, p.triedAt = parts[3], wire.Time(triedAt); p.run == "" || p.last >= p.first {
			return p, nil
		}
	}
	return resumePoint{}, fmt.Errorf("%.80q is neither a line's number nor what a failed send printed", text)
}

func (p resumePoint) String() string {
	if p.last == 0 {
		return strconv.Itoa(p.first)
	}
	return fmt.Sprintf("%d-%d:%s:%d", p.first, p.last, p.run, p.triedAt)
}

// defaultDedupWindow is assumed for a key that may send, but not read the queue's settings.
const defaultDedupWindow = 5 * time.Minute

var errResumeTooLate = errors.New("the queue no longer remembers whether it stored the unknown call")

// repeatDeadline returns when the queue will forget the call whose outcome is unknown. A later repeat could store it twice.
func (s *sender) repeatDeadline(ctx context.Context) (time.Time, error) {
	window := defaultDedupWindow
	if settings, err := s.to.settings(ctx); err == nil {
		window, _ = valueOf(settings.DedupWindow).Duration() // an error gives zero, which refuses
	} else if client.CodeOf(err) != "forbidden" {
		return time.Time{}, err
	}
	p := s.next
	if deadline := p.triedAt.UTC().Add(window); time.Now().Before(deadline) {
		return deadline, nil
	}
	return time.Time{}, badInput(fmt.Errorf("%w\nThat call stored all of %ss %d to %d or none, at about %s. "+
		`See which with "tierq browse"; then go on with --resume %d if they are there, and --resume %[3]d if not`,
		errResumeTooLate, s.unit, p.first, p.last, showInstant(p.triedAt.UTC()), p.last+1))
}
