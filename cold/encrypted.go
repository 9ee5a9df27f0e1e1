package cold

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tierq/tierq/internal/seal"
)

// An encrypted segment is an age file. Its sidecar is sealed together with the segment's key, so that a read needs no key exchange
// and damage to either file's start loses nothing. The checksum tells a damaged sidecar from one whose data key is missing.
//
//	| sealed: the segment's key, the sidecar | CRC-32C of the sealed bytes |
const (
	fileKeySize           = len(seal.FileKey{})
	sealedSidecarOverhead = seal.Overhead + fileKeySize + checksumSize
)

// decrypting is the Objects that an Archive uses. It shows encrypted segments and sidecars as plain ones, so that nothing above it
// knows the difference. A chunk that fails to decrypt reads as zeros, which fail the checksums of just the members in it.
type decrypting struct {
	Objects
	keys     *seal.Keyring
	fileKeys *lru.Cache[string, seal.FileKey] // by the segment's name
}

func newDecrypting(o Objects, keys *seal.Keyring) *decrypting {
	const segments = 1024
	fileKeys, _ := lru.New[string, seal.FileKey](segments) // it fails only for a size below one
	return &decrypting{o, keys, fileKeys}
}

func isSealedSidecar(name string) bool { return strings.HasSuffix(name, ageSuffix+sidecarSuffix) }

func (d *decrypting) Put(ctx context.Context, name string, write func(io.Writer) error) error {
	switch {
	case isSealedSidecar(name):
		return d.putSidecar(ctx, name, write)
	case !IsEncrypted(name):
		return d.Objects.Put(ctx, name, write)
	}
	return d.Objects.Put(ctx, name, func(stored io.Writer) error {
		plain, err := d.keys.EncryptFile(stored)
		if err == nil {
			err = write(plain)
		}
		if err != nil {
			return err
		}
		return plain.Close()
	})
}

func (d *decrypting) putSidecar(ctx context.Context, name string, write func(io.Writer) error) error {
	key, err := d.keyOf(ctx, segmentNameOf(name))
	if err != nil {
		return err
	}
	plain := bytes.NewBuffer(key[:])
	if err := write(plain); err != nil {
		return err
	}
	sealed := d.keys.Seal(nil, plain.Bytes())
	return d.Objects.Put(ctx, name, func(w io.Writer) error {
		_, err := w.Write(binary.LittleEndian.AppendUint32(sealed, crc32.Checksum(sealed, castagnoli)))
		return err
	})
}

// readSidecar returns a segment's key and its sidecar, or no sidecar if that is damaged.
func (d *decrypting) readSidecar(ctx context.Context, segment string) (key seal.FileKey, sidecar []byte, err error) {
	data, err := readStart(ctx, d.Objects, SidecarOf(segment), maxSidecarSize)
	end := len(data) - checksumSize
	if err != nil || len(data) <= sealedSidecarOverhead || crc32.Checksum(data[:end], castagnoli) != binary.LittleEndian.Uint32(data[end:]) {
		return key, nil, err
	}
	plain, err := d.keys.Unseal(nil, data[:end])
	if err != nil {
		return key, nil, keepKeyError(err)
	}
	return seal.FileKey(plain), plain[fileKeySize:], nil
}

// keepKeyError drops an error that means damage, which the caller reports in its own way.
func keepKeyError(err error) error {
	if errors.Is(err, seal.ErrKey) {
		return err
	}
	return nil
}

// keyOf returns a segment's key, from its sidecar or else its header. It is zero if both are damaged.
func (d *decrypting) keyOf(ctx context.Context, segment string) (seal.FileKey, error) {
	if key, ok := d.fileKeys.Get(segment); ok {
		return key, nil
	}
	key, sidecar, err := d.readSidecar(ctx, segment)
	if sidecar == nil && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		key, err = d.keyInHeader(ctx, segment)
	}
	if key != (seal.FileKey{}) {
		d.fileKeys.Add(segment, key)
	}
	return key, err
}

func (d *decrypting) keyInHeader(ctx context.Context, segment string) (seal.FileKey, error) {
	header, err := readStart(ctx, d.Objects, segment, seal.FileHeaderSize)
	if err != nil {
		return seal.FileKey{}, err
	}
	key, err := d.keys.FileKeyOf(header)
	return key, keepKeyError(err)
}

// hasBadHeader reports whether the age command could no longer read a segment that its sidecar still opens.
func (d *decrypting) hasBadHeader(ctx context.Context, segment string) (bool, error) {
	want, sidecar, err := d.readSidecar(ctx, segment)
	if sidecar == nil {
		return false, ignoreMissing(err)
	}
	key, err := d.keyInHeader(ctx, segment)
	if errors.Is(err, seal.ErrKey) { // the keyring that opens the sidecar has the segment's data key too
		return true, nil
	}
	return err == nil && key != want, ignoreMissing(err)
}

func (d *decrypting) Size(ctx context.Context, name string) (int64, error) {
	size, err := d.Objects.Size(ctx, name)
	if IsEncrypted(name) {
		size = seal.PlainSize(size)
	}
	return size, err
}

func (d *decrypting) Open(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	switch {
	case isSealedSidecar(name):
		key, sidecar, err := d.readSidecar(ctx, segmentNameOf(name))
		if sidecar != nil {
			d.fileKeys.Add(segmentNameOf(name), key)
		}
		return io.NopCloser(io.NewSectionReader(bytes.NewReader(sidecar), offset, length)), err
	case !IsEncrypted(name):
		return d.Objects.Open(ctx, name, offset, length)
	}
	key, err := d.keyOf(ctx, name)
	if err != nil {
		return nil, err
	}
	first, last := offset/seal.ChunkSize, (offset+length-1)/seal.ChunkSize
	stored, err := d.Objects.Open(ctx, name, chunkOffset(first), (last-first+1)*seal.StoredChunkSize)
	if err != nil {
		return nil, err
	}
	buffers, _ := chunkBuffers.Get().(*chunkBuffer)
	return &chunkReader{
		stored: stored, key: key, next: first, skip: int(offset % seal.ChunkSize), left: length, buffers: buffers,
		size: func() (int64, error) { return d.Objects.Size(ctx, name) },
	}, nil
}

func chunkOffset(number int64) int64 { return seal.FileHeaderSize + number*seal.StoredChunkSize }

type chunkBuffer struct{ stored, plain [seal.StoredChunkSize]byte }

var chunkBuffers = sync.Pool{New: func() any { return new(chunkBuffer) }}

// chunkReader reads a range of an encrypted segment's plain bytes.
type chunkReader struct {
	stored  io.ReadCloser
	size    func() (int64, error) // of the stored file
	key     seal.FileKey
	next    int64 // the number of the chunk that stored is at
	skip    int   // bytes of that chunk that are before the range
	left    int64 // bytes of the range that have not been returned
	buffers *chunkBuffer
	unread  []byte
}

func (r *chunkReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if r.left == 0 {
			return 0, io.EOF
		}
		plain, err := r.readChunk()
		if err != nil {
			return 0, err
		}
		plain = plain[min(r.skip, len(plain)):]
		r.unread, r.skip, r.next = plain[:min(int64(len(plain)), r.left)], 0, r.next+1
	}
	n := copy(p, r.unread)
	r.unread, r.left = r.unread[n:], r.left-int64(n)
	return n, nil
}

func (r *chunkReader) readChunk() ([]byte, error) {
	n, err := io.ReadFull(r.stored, r.buffers.stored[:])
	if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, err
	}
	if plain, ok := r.key.OpenChunk(r.buffers.plain[:0], r.buffers.stored[:n], r.next); ok {
		return plain, nil
	}
	if n < seal.StoredChunkSize { // a transfer that broke off is not damage
		if size, sizeErr := r.size(); sizeErr != nil || size > chunkOffset(r.next)+int64(n) {
			return nil, errors.Join(err, sizeErr)
		}
	}
	zeros := r.buffers.plain[:seal.PlainSize(seal.FileHeaderSize+int64(n))]
	clear(zeros)
	return zeros, nil
}

func (r *chunkReader) Close() error {
	if r.buffers != nil {
		chunkBuffers.Put(r.buffers)
	}
	r.buffers, r.unread, r.left = nil, nil, 0
	return r.stored.Close()
}
