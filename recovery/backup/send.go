package backup

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"mime/multipart"
	"net/textproto"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/recovery/check"
)

// A sender writes one backup's stream on the server.
type sender struct {
	have  []string // the digests of the receiver's keys, sorted
	start func(contentType string) io.Writer
	parts *multipart.Writer

	// These are about the store that is being sent.
	shard        string
	archive      *cold.Archive
	rocksDamaged bool
	lastSegment  string // the segment that faults describes
	faults       check.SegmentFaults
}

func newSender(have string, start func(contentType string) io.Writer) *sender {
	const digestLength = 16
	s := &sender{start: start}
	for field := range strings.FieldsSeq(have) {
		if len(field) == digestLength {
			s.have = append(s.have, field)
		}
	}
	slices.Sort(s.have)
	return s
}

func (s *sender) has(key string) bool {
	_, found := slices.BinarySearch(s.have, digest(key))
	return found
}

func (s *sender) send(ctx context.Context, snap *snapshot) error {
	first := begin{Format: singleFormat, Store: snap.Store, At: snap.At}
	err := snap.visit(func(it item) error {
		if !s.has(it.key) {
			first.Bytes += it.size
		}
		return nil
	})
	if err != nil {
		return err
	}
	return s.stream(first, func() error { return s.store(ctx, snap) })
}

// stream puts what sendFiles writes between the first note and the last.
func (s *sender) stream(first begin, sendFiles func() error) (err error) {
	boundary := rand.Text()
	out := bufio.NewWriterSize(s.start("multipart/mixed; boundary="+boundary), copyBuffer)
	s.parts = multipart.NewWriter(out)
	if err = errors.Join(s.parts.SetBoundary(boundary), s.note(note{Begin: &first}), out.Flush()); err == nil {
		err = sendFiles()
	}
	last := note{End: true}
	if err != nil {
		last = note{Failure: err.Error()}
	}
	if endErr := errors.Join(s.note(last), s.parts.Close(), out.Flush()); err == nil {
		return endErr
	}
	return err
}

func (s *sender) store(ctx context.Context, snap *snapshot) error {
	s.archive, s.rocksDamaged = cold.New(snap.config.Cold, 0, snap.config.Keyring), false
	if err := s.verifyRocks(ctx, snap); err != nil {
		return err
	}
	return snap.visit(func(it item) error { return s.file(ctx, it) })
}

func (s *sender) file(ctx context.Context, it item) error {
	if s.has(it.key) {
		return s.note(note{Kept: it.key})
	}
	if it.isSidecar {
		if err := s.verifySegment(ctx, *it.segment); err != nil || s.faults.Sidecar != nil {
			return err
		}
	}
	part, err := s.part(dataType)
	if err != nil {
		return err
	}
	sent := newChecksummer()
	switch err := it.copyTo(ctx, io.MultiWriter(part, sent)); {
	case errors.Is(err, fs.ErrNotExist) && it.isSidecar:
		return nil
	case errors.Is(err, fs.ErrNotExist) && it.segment != nil:
		return s.note(note{Missing: it.path})
	case err != nil:
		return err
	}
	// Verify after copying, to catch damage done in between, and before the note that lets the receiver keep the file.
	f := File{Shard: s.shard, Path: it.path, Key: it.key, Size: sent.size, SHA256: sent.sum()}
	if f.Verified, err = s.verify(ctx, it); err != nil {
		return err
	} else if !f.Verified {
		f.Key = fmt.Sprintf("%s/%s-%s", damagedFolder, f.SHA256[:16], path.Base(f.Path))
	}
	return s.note(note{Sent: &f})
}

// verify reports whether an item is undamaged. It sends the receiver a note about a damaged segment.
func (s *sender) verify(ctx context.Context, it item) (bool, error) {
	if it.segment == nil || it.isSidecar {
		return path.Dir(it.path) != warmFolder || !s.rocksDamaged, nil
	}
	if err := s.verifySegment(ctx, *it.segment); err != nil || len(s.faults.Damage) == 0 {
		return err == nil, err
	}
	return false, s.note(note{Damaged: it.path, Failure: s.faults.Damage[0].Error()})
}

// verifySegment sets s.faults. A segment and its sidecar share one check.
func (s *sender) verifySegment(ctx context.Context, segment cold.Segment) (err error) {
	if s.lastSegment != segment.Name {
		s.lastSegment = segment.Name
		s.faults, err = check.Segment(ctx, s.archive, segment)
	}
	return err
}

// verifyRocks tells the receiver of each damaged file of the checkpoint, by its name in the data folder.
func (s *sender) verifyRocks(ctx context.Context, snap *snapshot) error {
	const minMemory = 1 // package rocks raises it to its minimum, which is enough for one pass
	findings, err := check.Rocks(ctx, filepath.Join(snap.dir, warmFolder), rocks.Options{Memory: minMemory, Keyring: snap.config.Keyring})
	if err != nil {
		return err
	}
	inDataFolder, reported := strings.NewReplacer(snap.dir+"/", ""), map[string]bool{}
	for _, finding := range findings {
		s.rocksDamaged = true
		for _, file := range finding.Files {
			if file = inDataFolder.Replace(file); reported[file] {
				continue
			}
			reported[file] = true
			if err := s.note(note{Damaged: file, Failure: file + ": " + inDataFolder.Replace(finding.Detail)}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *sender) note(n note) error {
	part, err := s.part(noteType)
	if err != nil {
		return err
	}
	return json.NewEncoder(part).Encode(n)
}

func (s *sender) part(contentType string) (io.Writer, error) {
	return s.parts.CreatePart(textproto.MIMEHeader{"Content-Type": {contentType}})
}
