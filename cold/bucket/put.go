package bucket

import (
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"

	"github.com/minio/minio-go/v7"
)

// Put gathers the object in a nameless local file and sends it in one conditional
// request. Memory stays flat, and there is no multipart upload for a crash to orphan.
func (b *Bucket) Put(ctx context.Context, name string, write func(io.Writer) error) error {
	if err := checkName(ctx, name); err != nil {
		return err
	}
	// First, so that an outage does not cost a segment's compression at every retry.
	if err := b.checkMarker(ctx); err != nil {
		return err
	}
	file, err := namelessFile(b.scratch)
	if err != nil {
		return b.wrap("stage", name, err)
	}
	defer file.Close()
	contentHash, signedHash := md5.New(), sha256.New()
	if err := write(io.MultiWriter(file, contentHash, signedHash)); err != nil {
		return err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return b.wrap("stage", name, err)
	}
	options := minio.PutObjectOptions{DisableContentSha256: true} // the whole body's hash is signed instead of chunks
	options.SetMatchETagExcept("*")
	_, err = b.client.PutObject(ctx, b.bucket, b.root+name, io.NewSectionReader(file, 0, size), size,
		base64.StdEncoding.EncodeToString(contentHash.Sum(nil)), hex.EncodeToString(signedHash.Sum(nil)), options)
	if status(err) == http.StatusPreconditionFailed || minio.ToErrorResponse(err).Code == "ConditionalRequestConflict" {
		err = fs.ErrExist
	}
	return b.wrap("write", name, err)
}

func namelessFile(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, ".upload-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
