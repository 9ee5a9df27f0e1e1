package cold

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/tierq/tierq/message"
)

// Verify reads and decodes all of s from storage, and changes nothing there. Its error joins a *message.DamageError for each run of
// damaged members, in order, and ErrBadSidecar if the sidecar needs rebuilding.
func (a *Archive) Verify(ctx context.Context, s Segment) error {
	a.sidecars.forget(s.Name) // The files may have been repaired, or damaged, since the sidecar was cached.
	c, sidecarErr := a.loadSidecar(ctx, s)
	err := sidecarErr
	if errors.Is(sidecarErr, ErrBadSidecar) {
		c, err = a.rebuild(ctx, s)
	}
	if err != nil {
		return err
	}
	return errors.Join(a.verifyMembers(ctx, s, c), a.verifyLength(ctx, s, c), a.verifyHeader(ctx, s), sidecarErr)
}

func (a *Archive) verifyMembers(ctx context.Context, s Segment, c *sidecar) error {
	u := getUnpacker()
	defer unpackers.Put(u)
	var errs []error
	var run *message.DamageError // the run of damaged members that ends just before the current one
	hash := sha256.New()
	for m, err := range a.fetch(ctx, s, c.members, &u.packed) {
		if err == nil {
			hash.Write(u.packed.Bytes())
			_, err = u.unpack(s, m)
		}
		damage, _ := errors.AsType[*message.DamageError](err)
		switch {
		case err == nil:
			run = nil
		case damage == nil:
			return errors.Join(append(errs, err)...)
		case run != nil:
			run.Last = damage.Last
		default:
			run, errs = damage, append(errs, damage)
		}
	}
	if len(errs) == 0 && [sha256.Size]byte(hash.Sum(nil)) != c.hash {
		return s.damage(s.First, s.Last, errors.New("the file's hash does not match"))
	}
	return errors.Join(errs...)
}

// verifyLength looks for appended bytes. A short or missing file shows in its members.
func (a *Archive) verifyLength(ctx context.Context, s Segment, c *sidecar) error {
	size, err := a.objects.Size(ctx, s.Name)
	if ignoreMissing(err) != nil {
		return s.readError(err)
	}
	if size > c.length {
		return s.damage(s.Last, s.Last, fmt.Errorf("%d %w", size-c.length, ErrAppended))
	}
	return nil
}

func (a *Archive) verifyHeader(ctx context.Context, s Segment) error {
	if !IsEncrypted(s.Name) {
		return nil
	}
	switch isBad, err := a.decrypting.hasBadHeader(ctx, s.Name); {
	case err != nil:
		return s.readError(err)
	case isBad:
		return s.damage(s.Last, s.Last, errBadHeader)
	}
	return nil
}
