package backup

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
)

// Server is the other end of a backup.
type Server interface {
	OpenBackup(ctx context.Context, request wire.BackupRequest) (body io.ReadCloser, contentType string, err error)
	ConfirmBackup(ctx context.Context, at time.Time) error
}

// Result is a finished backup.
type Result struct {
	Manifest
	SentFiles int
	SentBytes int64
	Damaged   int // files of the previous backup that could not be used
}

// Take backs a server up to dir, which must be new, empty or an earlier backup of the same store.
func Take(ctx context.Context, server Server, dir string, progress Progress) (Result, error) {
	t, err := openTarget(filepath.Clean(dir))
	if err != nil {
		return Result{}, err
	}
	defer t.lock.Close()
	r := &receiver{target: t, progress: progress, bar: io.Discard}
	if r.Damaged, err = t.takeStock(ctx, progress); err != nil {
		return Result{}, err
	}
	body, contentType, err := server.OpenBackup(ctx, t.request())
	if err != nil {
		return Result{}, err
	}
	if err := errors.Join(r.receive(body, contentType), body.Close()); err != nil {
		return Result{}, fmt.Errorf("the backup did not finish; any earlier one is as it was, and the next run resumes: %w", err)
	}
	if lost := t.newlyMissing(r.Manifest); lost != "" {
		return Result{}, fmt.Errorf("the server has lost archive files (%d), such as %s. The earlier backup may have their messages, "+
			`so it is kept as it was: back up to a new folder, and run "tierq check"`, len(r.Missing), lost)
	}
	if err := t.commit(r.Manifest); err != nil {
		return Result{}, err
	}
	if len(r.Missing) > 0 {
		return r.Result, fmt.Errorf("the backup has all that the server has, but the server has lost archive files (%d), such as %s: "+
			`run "tierq check"`, len(r.Missing), r.Missing[0])
	}
	if err := server.ConfirmBackup(ctx, r.At); err != nil {
		return r.Result, fmt.Errorf("the backup is whole, but the server could not be told so: %w", err)
	}
	return r.Result, nil
}

// request lists as many files as fit. Any others are merely sent again.
func (t *target) request() wire.BackupRequest {
	var have strings.Builder
	for key := range t.have {
		if have.Len() < wire.MaxBytes-1<<10 {
			have.WriteString(digest(key) + " ")
		}
	}
	return wire.BackupRequest{Store: t.previous.Store, Have: have.String()}
}

// A receiver reads one stream into a target.
type receiver struct {
	Result
	target   *target
	progress Progress
	bar      io.Writer
	incoming *meter // of the data that awaits its note
}

func (r *receiver) receive(body io.Reader, contentType string) error {
	_, params, err := mime.ParseMediaType(contentType)
	if err != nil || params["boundary"] == "" {
		return fmt.Errorf("the reply is %.80q, not a backup", contentType)
	}
	parts := multipart.NewReader(bufio.NewReaderSize(body, copyBuffer), params["boundary"])
	for ended := false; !ended; {
		part, err := parts.NextRawPart()
		if err != nil {
			return fmt.Errorf("the stream broke off: %w", err)
		}
		if part.Header.Get("Content-Type") == dataType {
			err = r.store(part)
		} else {
			ended, err = r.readNote(part)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *receiver) store(data io.Reader) error {
	file, err := os.OpenFile(r.target.incoming(), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, fileMode)
	if err != nil {
		return err
	}
	r.incoming = newMeter()
	out := bufio.NewWriterSize(io.MultiWriter(file, r.incoming, r.bar), copyBuffer)
	_, err = io.Copy(out, data)
	return errors.Join(err, out.Flush(), file.Sync(), file.Close())
}

func (r *receiver) readNote(part io.Reader) (ended bool, err error) {
	const maxNote = 64 << 10
	var n note
	if err := json.NewDecoder(io.LimitReader(part, maxNote)).Decode(&n); err != nil {
		return false, fmt.Errorf("read the stream: %w", err)
	}
	switch {
	case n.Begin != nil && n.Begin.Format > format:
		return false, fmt.Errorf("the server's backups have format %d: %w", n.Begin.Format, message.ErrNewerFormat)
	case n.Begin != nil:
		r.Store, r.At, r.bar = n.Begin.Store, n.Begin.At, r.progress.Start("copying", n.Begin.Bytes)
	case r.Store == "":
		return false, errors.New("the stream has no beginning")
	case n.Failure != "":
		return false, fmt.Errorf("the server failed: %s", n.Failure)
	case n.Sent != nil:
		return false, r.accept(*n.Sent)
	case n.Missing != "":
		r.Missing = append(r.Missing, n.Missing)
	case !n.End:
		f, ok := r.target.have[n.Kept]
		if !ok {
			return false, fmt.Errorf("the server left out %.200q, which is not here", n.Kept)
		}
		r.Files = append(r.Files, f)
	}
	return n.End, nil
}

func (r *receiver) accept(f File) error {
	if err := f.check(); err != nil {
		return err
	}
	if r.incoming == nil || !r.incoming.matches(f) {
		return fmt.Errorf("%s was altered on its way", f.Path)
	}
	r.incoming, r.Files = nil, append(r.Files, f)
	r.SentFiles, r.SentBytes = r.SentFiles+1, r.SentBytes+f.Size
	return r.target.accept(f)
}
