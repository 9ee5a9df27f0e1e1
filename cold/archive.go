// Package cold keeps the oldest messages in segments: files of JSON Lines in
// independent gzip members, each with a sidecar that says where its members are.
// docs/internals/formats/cold.md describes both files.
//
// Invariant: a segment never changes once it has its name, and it is durable and
// has been read back before its writer hears of success. A sidecar holds nothing
// of its own: one that is lost or damaged is rebuilt from the segment.
package cold

import (
	"context"
	"errors"
	"fmt"
	"iter"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/message"
)

var (
	// ErrNotFound means that the segment ends before the sequence number asked for.
	ErrNotFound = errors.New("the segment holds no such message")
	// ErrBadSidecar means a sidecar is missing or damaged, which loses no message.
	ErrBadSidecar = errors.New("the sidecar must be rebuilt")
	// ErrMissing is the cause of damage when a segment is gone.
	ErrMissing = errors.New("the file is missing")
	// ErrAppended is the cause of damage when bytes follow a segment's last member. Read still returns all its messages, but zcat
	// stops with an error.
	ErrAppended = errors.New("bytes follow the last member")
	// errBadHeader is like ErrAppended, for an encrypted segment that the age command cannot read.
	errBadHeader = errors.New("the header of the encrypted file is damaged")
)

// LosesNothing reports whether damage that Verify found leaves every message readable by tierq, though not by other programs.
func LosesNothing(damage error) bool {
	return errors.Is(damage, ErrAppended) || errors.Is(damage, errBadHeader)
}

// Segment describes a segment that has been written. The caller stores it unchanged, and passes it back to read the segment.
type Segment struct {
	Name           string
	Queue          message.QueueID
	First, Last    message.Seq // the lowest and highest sequence numbers stored
	Count          int64
	Bytes          int64 // stored, with the sidecar
	RawBytes       int64 // of the lines, uncompressed
	Oldest, Newest message.Time
}

// damage is the error for when the messages first through last of s cannot be read.
func (s Segment) damage(first, last message.Seq, cause error) *message.DamageError {
	return &message.DamageError{Queue: s.Queue, First: first, Last: last, Where: s.Name, Err: cause}
}

// Archive reads and writes segments. It is safe for concurrent use.
type Archive struct {
	objects    Objects
	decrypting *decrypting // objects, unless this is a view with read-ahead
	sidecars   *sidecarCache
	windows    *lru.Cache[string, *window] // nil without read-ahead
}

// New returns the archive in o, which keeps about cacheBytes of sidecars in memory. Without keys it reads only plain segments.
func New(o Objects, cacheBytes int64, keys *seal.Keyring) *Archive {
	plain := newDecrypting(o, keys)
	return &Archive{objects: plain, decrypting: plain, sidecars: newSidecarCache(cacheBytes)}
}

// Remove durably deletes a segment, its sidecar and whatever an interrupted
// write left of them. Repeating it is harmless.
func (a *Archive) Remove(ctx context.Context, name string) error {
	return a.removeWith(ctx, name, a.objects.Remove)
}

// SetAside moves what Names listed as name out of the archive, deleting nothing.
func (a *Archive) SetAside(ctx context.Context, name string) error {
	return a.removeWith(ctx, name, a.objects.SetAside)
}

// removeWith applies remove to a segment and then to its sidecar. replaceSidecar relies on that order.
func (a *Archive) removeWith(ctx context.Context, name string, remove func(context.Context, string) error) error {
	defer a.sidecars.forget(name)
	defer a.forgetWindow(name)
	if err := remove(ctx, name); err != nil || !isSegmentName(name) {
		return err
	}
	return remove(ctx, SidecarOf(name))
}

// Names lists everything in the archive. A segment, its sidecar and their
// half-written forms appear once, under the segment's name, whichever of them exist.
func (a *Archive) Names(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		var previous string
		for object, err := range a.objects.List(ctx, archivesFolder) {
			if err != nil {
				yield("", fmt.Errorf("list the archive: %w", err))
				return
			}
			name := segmentNameOf(object)
			if name != previous && !yield(name, nil) {
				return
			}
			previous = name
		}
	}
}
