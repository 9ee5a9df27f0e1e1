package broker

import (
	"log/slog"
	"sync"
	"time"

	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

const (
	// A step of the system clock up to smallStep is followed at once. A larger
	// one is ignored for ignoreTime, in case it is put right.
	smallStep  = time.Minute
	ignoreTime = time.Hour
	// After a large step forward, or a start more than longAbsence after the last
	// stop, nothing expires for graceTime: a wrong clock must not empty a queue.
	longAbsence = 30 * 24 * time.Hour
	graceTime   = 24 * time.Hour
)

// clock is the system's time, made safe against steps.
type clock struct {
	// read returns the wall time, and the monotonic time since the start.
	read func() (wall time.Time, steady time.Duration)
	log  *slog.Logger

	mu           sync.Mutex // guards the rest
	origin       time.Time  // the time that this clock gives to the start
	ignoring     bool
	ignoredSince time.Duration
	graceUntil   time.Duration
	latest       message.Time // the last reading
	wentBack     bool
}

func newClock(now func() time.Time, log *slog.Logger) *clock {
	start := now()
	return &clock{log: log, origin: start.Round(0), read: func() (time.Time, time.Duration) {
		t := now()
		return t.Round(0), t.Sub(start)
	}}
}

// resume holds off expiry if the store last ran so long ago that the system clock may be wrong.
func (c *clock) resume(last message.Time) {
	wall, steady := c.read()
	if gap := wall.Sub(last.UTC()); last != 0 && gap > longAbsence {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.graceUntil = steady + graceTime
		c.log.Warn("the clock is far ahead of the last run: nothing expires for now", "ahead", gap, "for", graceTime)
	}
}

func (c *clock) instant() queue.Instant {
	c.mu.Lock()
	defer c.mu.Unlock()
	wall, steady := c.read()
	step := wall.Sub(c.origin.Add(steady))
	switch {
	case step.Abs() <= smallStep:
		c.origin, c.ignoring = wall.Add(-steady), false
	case !c.ignoring:
		c.ignoring, c.ignoredSince = true, steady
		c.log.Warn("the system clock has jumped: ignoring the jump for now", "by", step, "for", ignoreTime)
	case steady-c.ignoredSince >= ignoreTime:
		c.origin, c.ignoring = wall.Add(-steady), false
		if step > 0 {
			c.graceUntil = steady + graceTime
			c.log.Warn("following the system clock's jump: nothing expires for now", "by", step, "for", graceTime)
		}
	}
	now := message.TimeOf(c.origin.Add(steady))
	c.latest, c.wentBack = now, c.wentBack || c.latest.Sub(now) > smallStep
	return queue.Instant{Now: now, KeepExpired: c.graceUntil != 0 && steady < c.graceUntil}
}

// takeWentBack reports whether the clock has followed a large step back since the last call.
func (c *clock) takeWentBack() (wentBack bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	wentBack, c.wentBack = c.wentBack, false
	return wentBack
}

// ignoringJump reports whether the last reading ignored a jump of the system clock.
func (c *clock) ignoringJump() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ignoring
}

func (c *clock) now() message.Time { return c.instant().Now }
