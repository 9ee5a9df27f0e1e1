package check

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/mover"
	"github.com/tierq/tierq/warm"
)

// verifier reads the bytes of ranges, for the check and the scrub alike.
type verifier struct {
	folder   Folder
	blocks   *warm.Store
	suspects []string // RocksDB's damaged files, once searched for
	searched bool
}

// rangeResult is what verifying one range found.
type rangeResult struct {
	readable message.Set
	damage   []*message.DamageError
	sidecar  error
	mismatch error // the bytes are intact, but not what the index says
}

func (v *verifier) verify(ctx context.Context, r index.Range, view mover.View) (*rangeResult, error) {
	if r.File != "" {
		return v.verifySegment(ctx, r, view)
	}
	found := new(rangeResult)
	block, err := v.blocks.Get(r.Queue, r.Last)
	damage, damaged := errors.AsType[*message.DamageError](err)
	switch {
	case damaged:
		err = damage.Err
	case err == nil:
		found.addReadable(block)
		if block.First() != r.First || int64(len(block.Messages)) != r.Count {
			found.mismatch = fmt.Errorf("the block of %d-%d holds %d messages from %d, not %d", r.First, r.Last, len(block.Messages), block.First(), r.Count)
		}
		return found, nil
	case !errors.Is(err, warm.ErrNotFound) && !rocks.IsDamage(err):
		return nil, err
	default:
		if cause := errors.Unwrap(err); cause != nil {
			err = cause // without the block's number, so that one file's blocks make one finding
		}
	}
	found.damage = append(found.damage, &message.DamageError{Queue: r.Queue, First: r.First, Last: r.Last, Where: "RocksDB", Err: err})
	return found, nil
}

func (v *verifier) verifySegment(ctx context.Context, r index.Range, view mover.View) (*rangeResult, error) {
	segment := mover.SegmentOf(r)
	faults, err := Segment(ctx, v.folder.Archive, segment)
	if err != nil {
		return nil, err
	}
	found := &rangeResult{damage: faults.Damage, sidecar: faults.Sidecar}
	// Only a segment with gaps must be read again to learn its sequence numbers. Skip that if the sidecar is bad, since reading
	// would rebuild it.
	if r.Count == int64(r.Last-r.First)+1 || found.sidecar != nil || len(found.damage) > 0 {
		if kept := unreadableKept(view, r.First, r.Last, new(message.Set)); kept != nil {
			found.readable.AddSet(kept.Numbers)
		}
		for _, damage := range found.damage {
			if !cold.LosesNothing(damage) {
				found.readable.RemoveRange(damage.First, damage.Last)
			}
		}
		return found, nil
	}
	for block, err := range v.folder.Archive.Blocks(ctx, segment, r.First) {
		if err != nil {
			return nil, err
		}
		found.addReadable(block)
	}
	return found, nil
}

func (found *rangeResult) addReadable(block message.Block) {
	for i := range block.Messages {
		found.readable.Add(block.Messages[i].Seq)
	}
}

// unjoin flattens the errors of errors.Join.
func unjoin(err error) (leaves []error) {
	joined, ok := err.(interface{ Unwrap() []error })
	switch {
	case err == nil:
		return nil
	case !ok || len(joined.Unwrap()) > 0 && joined.Unwrap()[0] == cold.ErrBadSidecar: //nolint:errorlint // one error with two causes
		return []error{err}
	}
	for _, inner := range joined.Unwrap() {
		leaves = append(leaves, unjoin(inner)...)
	}
	return leaves
}

// findings turns the result for r into findings. view says which messages its queue keeps.
func (v *verifier) findings(r index.Range, found *rangeResult, view mover.View) (all []Finding) {
	add := func(kind Kind, detail string, files ...string) {
		all = append(all, Finding{Kind: kind, Tier: r.Tier.String(), Files: files, Detail: detail, Ranges: []index.Range{r}})
	}
	switch {
	case len(found.damage) > 0:
		cause := found.damage[0].Err
		if r.File != "" {
			add(Damaged, cause.Error(), v.folder.ColdPrefix+r.File)
		} else {
			add(Damaged, cause.Error(), v.rocksFiles(cause)...)
		}
		all[0].Messages = unreadableKept(view, r.First, r.Last, &found.readable)
	case found.mismatch != nil:
		add(BadIndex, found.mismatch.Error(), v.folder.WarmDir)
	case r.Damage != "":
		add(StaleMark, "it reads again, but was "+r.Damage, v.placeOf(r))
	}
	if found.sidecar != nil {
		add(BadSidecar, found.sidecar.Error(), v.folder.ColdPrefix+cold.SidecarOf(r.File))
	}
	return all
}

func (v *verifier) placeOf(r index.Range) string {
	if r.File == "" {
		return v.folder.WarmDir
	}
	return v.folder.ColdPrefix + r.File
}

// rocksFiles names the files that caused an error of RocksDB. Errors about blobs and logs name no file, so it then searches for
// the files that fail their checksums.
func (v *verifier) rocksFiles(cause error) []string {
	if file := rocks.FileNamedBy(v.folder.WarmDir, cause); file != "" {
		return []string{file}
	}
	if !v.searched && errors.Is(cause, rocks.ErrCorrupt) {
		v.suspects, _ = rocks.Salvage(v.folder.WarmDir, func(rocks.SalvagedValue) error { return nil }) // on failure, the finding names the folder
		v.searched = true
	}
	if len(v.suspects) == 0 || !errors.Is(cause, rocks.ErrCorrupt) {
		return []string{v.folder.WarmDir}
	}
	return slices.Clone(v.suspects)
}

// unreadableKept returns the kept messages from first through last that are not in readable, or nil if there are none.
func unreadableKept(view mover.View, first, last message.Seq, readable *message.Set) *Messages {
	if view.Keep == nil {
		return nil
	}
	numbers := new(message.Set)
	for seq := range view.Keep.From(first) {
		if seq > last {
			break
		}
		numbers.Add(seq)
	}
	if numbers.RemoveSet(readable); numbers.Empty() {
		return nil
	}
	return &Messages{Queue: view.Queue, Numbers: numbers}
}
