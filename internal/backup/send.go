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
	"slices"
	"strings"

	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/message"
)

// A sender writes one stream.
type sender struct {
	have  []string // sorted digests
	start func(contentType string) io.Writer
	parts *multipart.Writer
	// archive is set if the receiver has an earlier backup, which a damaged segment must not replace.
	archive *cold.Archive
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
	first := begin{Format: format, Store: snap.Store, At: snap.At}
	err := snap.visit(func(it item) error {
		if !s.has(it.key) {
			first.Bytes += it.size
		}
		return nil
	})
	if err != nil {
		return err
	}
	boundary := rand.Text()
	out := bufio.NewWriterSize(s.start("multipart/mixed; boundary="+boundary), copyBuffer)
	s.parts = multipart.NewWriter(out)
	if err = errors.Join(s.parts.SetBoundary(boundary), s.note(note{Begin: &first})); err == nil {
		err = snap.visit(func(it item) error { return s.file(ctx, it) })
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

func (s *sender) file(ctx context.Context, it item) error {
	if s.has(it.key) {
		return s.note(note{Kept: it.key})
	}
	part, err := s.part(dataType)
	if err != nil {
		return err
	}
	sent := newMeter()
	switch err := it.copyTo(ctx, io.MultiWriter(part, sent)); {
	case errors.Is(err, fs.ErrNotExist) && it.isSidecar:
		return nil
	case errors.Is(err, fs.ErrNotExist) && it.segment != nil:
		return s.note(note{Missing: it.path})
	case err != nil:
		return err
	}
	if it.segment != nil && s.archive != nil {
		if err := s.verify(ctx, *it.segment); err != nil {
			return err
		}
	}
	return s.note(note{Sent: &File{Path: it.path, Key: it.key, Size: sent.size, SHA256: sent.sum()}})
}

// verify comes after the copy, so that no damage can slip in between, and before the note that lets the receiver keep it.
func (s *sender) verify(ctx context.Context, segment cold.Segment) error {
	for _, err := range s.archive.Blocks(ctx, segment, segment.First) {
		if _, damaged := errors.AsType[*message.DamageError](err); damaged {
			return fmt.Errorf(`%w. The earlier backup may have those messages: back up to a new folder, and run "tierq check"`, err)
		} else if err != nil {
			return err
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
