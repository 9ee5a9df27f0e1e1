package backup

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
)

// Server is the API of the server that is backed up.
type Server interface {
	OpenBackup(ctx context.Context, request wire.BackupRequest) (body io.ReadCloser, contentType string, err error)
	ConfirmBackup(ctx context.Context, at time.Time) error
}

// Result is a finished backup.
type Result struct {
	Manifest
	SentFiles int
	SentBytes int64
	Unusable  int // files of the previous backup that were damaged there
}

const useNewLocation = "back up to a new folder or prefix"

// Take backs a server up to a folder or an s3:// URL, which must be new, empty or an earlier backup of the same store.
func Take(ctx context.Context, server Server, location string, progress Progress) (Result, error) {
	t, err := openTarget(ctx, location)
	if err != nil {
		return Result{}, err
	}
	defer t.Close()
	r := &receiver{target: t, progress: progress, bar: io.Discard}
	if r.Unusable, err = t.verifyExisting(ctx, progress); err != nil {
		return Result{}, err
	}
	body, contentType, err := server.OpenBackup(ctx, t.request())
	if err != nil {
		return Result{}, err
	}
	if err := r.receiveAll(ctx, body, contentType); err != nil {
		return Result{}, fmt.Errorf("the backup did not finish; any earlier one is as it was, and the next run resumes: %w", err)
	}
	if slices.ContainsFunc(slices.Concat(r.Missing, r.Damaged), t.mayHold) {
		return Result{}, fmt.Errorf(`%s. The earlier backup may have those messages, so it is kept as it was: %s, and run %s`,
			r.describeFaults(), useNewLocation, r.checkCommand())
	}
	if err := t.commit(ctx, r.Manifest); err != nil {
		return Result{}, err
	}
	if faults := r.describeFaults(); faults != "" {
		return r.Result, fmt.Errorf(`the backup has all that the server has, but %s. Run %s`, faults, r.checkCommand())
	}
	if err := server.ConfirmBackup(ctx, r.At); err != nil {
		return r.Result, fmt.Errorf("the backup is whole, but the server could not be told so: %w", err)
	}
	return r.Result, nil
}

func (r *receiver) checkCommand() string {
	if _, isCluster := r.Catalog(); isCluster {
		return `"tierq cluster check"`
	}
	return `"tierq check"`
}

// describeFaults says what the server has lost or damaged, if anything.
func (r *receiver) describeFaults() string {
	var faults []string
	if len(r.Missing) > 0 {
		faults = append(faults, fmt.Sprintf("the server has lost archive files (%d), such as %s", len(r.Missing), r.Missing[0]))
	}
	if len(r.Damaged) > 0 {
		faults = append(faults, fmt.Sprintf("the server has damaged files (%d); the first is %s", len(r.Damaged), r.firstDamage))
	}
	return strings.Join(faults, "; and ")
}

// request lists the files that the target already has, as many as fit in a request. The server sends any others again.
func (t *target) request() wire.BackupRequest {
	var have strings.Builder
	for key, f := range t.have {
		if f.Verified && have.Len() < wire.MaxBytes-1<<10 {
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
	incoming *checksummer // of the data that awaits its note

	firstDamage string
}

// receiveAll closes body.
func (r *receiver) receiveAll(ctx context.Context, body io.ReadCloser, contentType string) (err error) {
	var reading sync.WaitGroup
	defer reading.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream := &readAhead{stream: body}
	reading.Go(func() { stream.run(ctx, time.Tick(readAheadEvery)) })
	if err = r.target.begin(ctx); err == nil {
		err = r.receive(ctx, stream, contentType)
	}
	return errors.Join(err, body.Close())
}

func (r *receiver) receive(ctx context.Context, body io.Reader, contentType string) error {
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
			ended, err = r.readNote(ctx, part)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *receiver) store(data io.Reader) error {
	file, err := r.target.incoming()
	if err != nil {
		return err
	}
	r.incoming = newChecksummer()
	out := bufio.NewWriterSize(io.MultiWriter(file, r.incoming, r.bar), copyBuffer)
	_, err = io.Copy(out, data)
	return errors.Join(err, out.Flush())
}

func (r *receiver) readNote(ctx context.Context, part io.Reader) (ended bool, err error) {
	const maxNote = 64 << 10
	var n note
	if err := json.NewDecoder(io.LimitReader(part, maxNote)).Decode(&n); err != nil {
		return false, fmt.Errorf("read the stream: %w", err)
	}
	switch {
	case n.Begin != nil && n.Begin.Format > Format:
		return false, fmt.Errorf("the server's backups have format %d: %w", n.Begin.Format, message.ErrNewerFormat)
	case n.Begin != nil:
		r.Store, r.At, r.bar = n.Begin.Store, n.Begin.At, r.progress.Start("copying", n.Begin.Bytes)
	case r.Store == "":
		return false, errors.New("the stream has no beginning")
	case n.Damaged != "":
		r.Damaged, r.firstDamage = append(r.Damaged, n.Damaged), cmp.Or(r.firstDamage, n.Failure)
	case n.Failure != "":
		return false, fmt.Errorf("the server failed: %s", n.Failure)
	case n.Sent != nil:
		return false, r.accept(ctx, *n.Sent)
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

func (r *receiver) accept(ctx context.Context, f File) error {
	if err := f.check(); err != nil {
		return err
	}
	if r.incoming == nil || !r.incoming.matches(f) {
		return fmt.Errorf("%s was altered on its way", f.Path)
	}
	r.incoming, r.Files = nil, append(r.Files, f)
	r.SentFiles, r.SentBytes = r.SentFiles+1, r.SentBytes+f.Size
	return r.target.accept(ctx, f)
}
