package check

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/warm"
)

const (
	scrubEvery = 7 * 24 * time.Hour
	firstScrub = time.Hour // after a store's first start
	scrubPoll  = time.Minute
	// scrubBurst is the most that is read without a pause.
	scrubBurst = 256 << 10
	// The scrub saves its position after every saveEvery bytes.
	saveEvery   = 64 << 20
	maxFindings = 100
)

// ScrubConfig is what a Scrubber works with.
type ScrubConfig struct {
	Broker     *broker.Broker
	DB         *rocks.DB
	Objects    cold.Objects
	WarmDir    string
	ColdPrefix string        // as in Folder
	Pace       *rate.Limiter // from NewPace; the Scrubbers of a node share it
	// Mend, if set, verifies the copy that a cluster has of a warm block in the bucket, and replaces a damaged one if it can.
	Mend   func(key []byte) error
	Advice string // what the log tells the operator to do about damage
	Now    func() time.Time
	Log    *slog.Logger
}

// ScrubStatus is a Scrubber's progress. The counts and the findings cover the time since the server started.
type ScrubStatus struct {
	Running         bool
	Due, Finished   time.Time // Due is for the current or next pass, Finished for the last; zero if there is none
	Bytes, Total    int64     // verified in this pass, and now stored in warm and cold
	DamagedRanges   int64     // a range is counted again in each pass
	RebuiltSidecars int64
	Findings        []Finding // the latest
}

// Add merges the progress of another store. The whole has finished a pass only once each store has.
func (s *ScrubStatus) Add(other ScrubStatus) {
	if s.Due.IsZero() || other.Finished.Before(s.Finished) {
		s.Finished = other.Finished
	}
	if s.Due.IsZero() || !other.Due.IsZero() && other.Due.Before(s.Due) {
		s.Due = other.Due
	}
	s.Running, s.Bytes, s.Total = s.Running || other.Running, s.Bytes+other.Bytes, s.Total+other.Total
	s.DamagedRanges, s.RebuiltSidecars = s.DamagedRanges+other.DamagedRanges, s.RebuiltSidecars+other.RebuiltSidecars
	s.Findings = append(s.Findings, other.Findings...)
}

// Scrubber verifies the warm and cold tiers of a running server, so that damage is found while a backup still has the messages.
type Scrubber struct {
	config ScrubConfig
	ranges *index.Ranges

	passMu sync.Mutex // held for a pass
	mu     sync.Mutex // guards status
	status ScrubStatus
}

// NewScrubber returns a Scrubber that is idle until Run or Pass is called.
func NewScrubber(c ScrubConfig) *Scrubber {
	return &Scrubber{config: c, ranges: index.NewRanges(c.DB)}
}

// NewPace returns a limit on the bytes that are scrubbed each second.
func NewPace(bytes int64) *rate.Limiter { return rate.NewLimiter(rate.Limit(bytes), scrubBurst) }

// Status returns the progress so far, without any I/O.
func (s *Scrubber) Status() (status ScrubStatus) {
	s.update(func(now *ScrubStatus) {
		status = *now
		status.Findings = slices.Clone(now.Findings)
	})
	return status
}

func (s *Scrubber) update(edit func(*ScrubStatus)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(&s.status)
}

// Run makes each pass when it is due, until ctx ends.
func (s *Scrubber) Run(ctx context.Context) {
	for alive, failing := true, false; alive; alive = await.Pause(ctx, scrubPoll, nil) {
		err := s.passIfDue(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			s.config.Log.Warn("the scrub is held up: trying again", "error", err)
		}
		failing = err != nil
	}
}

func (s *Scrubber) passIfDue(ctx context.Context) error {
	position, err := s.ranges.Scrub()
	if err != nil {
		return err
	}
	now := message.TimeOf(s.config.Now())
	switch {
	case position.Due == 0 || position.Due > now.Add(scrubEvery): // or the clock has been put back
		position.Due = now.Add(firstScrub)
		return s.save(position)
	case position.Due > now:
		s.publish(position)
		return nil
	}
	return s.Pass(ctx)
}

// Pass verifies every range. If the last pass did not finish, it resumes where that one stopped.
func (s *Scrubber) Pass(ctx context.Context) error {
	s.passMu.Lock()
	defer s.passMu.Unlock()
	position, err := s.ranges.Scrub()
	if err != nil {
		return err
	}
	layouts, err := s.ranges.Layouts()
	if err != nil {
		return err
	}
	if position.After == (index.Range{}) {
		position.Due, position.Bytes = message.TimeOf(s.config.Now()), 0
	}
	s.update(func(status *ScrubStatus) { status.Running, status.Total = true, totalBytes(layouts) })
	defer s.update(func(status *ScrubStatus) { status.Running = false })
	if err := s.scrubFrom(ctx, &position); err != nil {
		return errors.Join(err, s.save(position))
	}
	s.config.Log.Info("the scrub has been through warm and cold", "bytes", position.Bytes)
	return s.save(index.Scrub{Due: position.Due.Add(scrubEvery), Finished: message.TimeOf(s.config.Now()), Bytes: position.Bytes})
}

func (s *Scrubber) scrubFrom(ctx context.Context, position *index.Scrub) error {
	archive := cold.New(pacedObjects{s.config.Objects, s}, 0, s.config.DB.Keyring())
	v := &verifier{folder: Folder{WarmDir: s.config.WarmDir, ColdPrefix: s.config.ColdPrefix, Archive: archive}, blocks: warm.New(s.config.DB)}
	saved := position.Bytes
	var view mover.View
	for r, err := range s.ranges.After(position.After) {
		if err == nil && r.File == "" {
			err = s.wait(ctx, int(r.Bytes))
		}
		if err == nil && r.File == "" && s.config.Mend != nil {
			err = s.config.Mend(warm.Key(r.Queue, r.Last))
		}
		if err == nil && (view.Queue.ID != r.Queue || view.Next <= r.Last) {
			view, _ = s.config.Broker.View(r.Queue)
		}
		if err == nil {
			err = s.scrub(ctx, v, r, view)
		}
		if err != nil {
			return err
		}
		position.After, position.Bytes = r, position.Bytes+r.Bytes
		if s.publish(*position); position.Bytes-saved >= saveEvery {
			if err := s.save(*position); err != nil {
				return err
			}
			saved = position.Bytes
		}
	}
	return nil
}

// scrub verifies r against a view that may be stale, but reports any damage against a fresh one.
func (s *Scrubber) scrub(ctx context.Context, v *verifier, r index.Range, view mover.View) error {
	found, err := v.verify(ctx, r, view)
	if err == nil && len(found.damage) == 0 && found.sidecar == nil && found.mismatch == nil {
		return nil
	}
	// A move repoints the index before it drops its source, so a range that is still listed was not moved.
	if current, _, lookErr := s.ranges.Find(r.Queue, r.Tier, r.Last); lookErr != nil || current != r {
		return lookErr
	}
	if err != nil {
		return err
	}
	view, _ = s.config.Broker.View(r.Queue)
	for _, damage := range found.damage {
		if !cold.LosesNothing(damage) {
			s.config.Broker.SetAside(damage)
		}
	}
	for _, f := range v.findings(r, found, view) {
		if f.Kind != BadSidecar || len(found.damage) > 0 {
			s.report(f)
			continue
		}
		if err := RebuildSidecar(ctx, v.folder.Archive, r); err != nil {
			return err
		}
		s.config.Log.Warn("the scrub rebuilt a sidecar", "cause", f.Detail)
		s.update(func(status *ScrubStatus) { status.RebuiltSidecars++ })
	}
	return nil
}

// RebuildSidecar sets the sidecar of an intact segment aside, and makes a new one.
func RebuildSidecar(ctx context.Context, archive *cold.Archive, r index.Range) error {
	if err := archive.SetAsideSidecar(ctx, r.File); err != nil {
		return err
	}
	return archive.RebuildSidecar(ctx, mover.SegmentOf(r))
}

func (s *Scrubber) report(f Finding) {
	s.config.Log.Error("the scrub found damage: "+s.config.Advice, "finding", f.String())
	s.update(func(status *ScrubStatus) {
		if f.Kind == Damaged {
			status.DamagedRanges++
		}
		status.Findings = append(status.Findings[max(0, len(status.Findings)+1-maxFindings):], f)
	})
}

func (s *Scrubber) save(position index.Scrub) error {
	s.publish(position)
	return s.ranges.PutScrub(position)
}

func (s *Scrubber) publish(position index.Scrub) {
	s.update(func(status *ScrubStatus) {
		if status.Due, status.Bytes = position.Due.UTC(), position.Bytes; position.Finished != 0 {
			status.Finished = position.Finished.UTC()
		}
	})
}

func (s *Scrubber) wait(ctx context.Context, bytes int) error {
	for ; bytes > 0; bytes -= scrubBurst {
		if err := s.config.Pace.WaitN(ctx, min(bytes, scrubBurst)); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// pacedObjects reads no faster than the scrub may.
type pacedObjects struct {
	cold.Objects
	scrubber *Scrubber
}

func (o pacedObjects) Open(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	r, err := o.Objects.Open(ctx, name, offset, length)
	if err != nil {
		return nil, err
	}
	return pacedReader{r, func(n int) error { return o.scrubber.wait(ctx, n) }}, nil
}

type pacedReader struct {
	io.ReadCloser
	wait func(bytes int) error
}

func (r pacedReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if waitErr := r.wait(n); waitErr != nil {
		return n, waitErr
	}
	return n, err
}
