package seal

import (
	"bytes"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"filippo.io/age"
	"golang.org/x/crypto/chacha20poly1305"
)

// A file is encrypted in the format of age (https://age-encryption.org/v1), to one data key: a header, and then chunks that are
// each authenticated alone. The library writes it. Chunks are opened here, since the library refuses all of a file whose header or
// end is damaged, and would repeat the key exchange for each read.
const (
	// FileHeaderSize is the length of a file's header, with the nonce that follows it.
	FileHeaderSize = 168 + fileNonceSize
	// ChunkSize is how many plain bytes each chunk but the last has, and StoredChunkSize how long such a chunk is.
	ChunkSize       = 64 << 10
	StoredChunkSize = ChunkSize + tagSize

	fileNonceSize = 16
)

// FileSize is the length of an encrypted file of so many plain bytes.
func FileSize(plain int64) int64 {
	return FileHeaderSize + plain + tagSize*max(1, (plain+ChunkSize-1)/ChunkSize)
}

// PlainSize undoes FileSize, also for a file that is cut short.
func PlainSize(stored int64) int64 {
	stored = max(0, stored-FileHeaderSize)
	return stored/StoredChunkSize*ChunkSize + max(0, stored%StoredChunkSize-tagSize)
}

// EncryptFile returns a writer that encrypts to w. Closing it ends the file, and leaves w open.
func (k *Keyring) EncryptFile(w io.Writer) (io.WriteCloser, error) {
	newest, err := k.find(func(dataKey) bool { return true })
	if err != nil {
		return nil, err
	}
	return age.Encrypt(w, newest.identity.Recipient())
}

// FileKey opens the chunks of one file. The zero FileKey opens none.
type FileKey [chacha20poly1305.KeySize]byte

// FileKeyOf returns the key of the file that starts with header. An error other than ErrKey means that the header is damaged.
func (k *Keyring) FileKeyOf(header []byte) (FileKey, error) {
	if len(header) != FileHeaderSize {
		return FileKey{}, errors.New("the file's header is cut short")
	}
	text, nonce := header[:FileHeaderSize-fileNonceSize], header[FileHeaderSize-fileNonceSize:]
	if _, err := age.ExtractHeader(bytes.NewReader(text)); err != nil {
		return FileKey{}, fmt.Errorf("the file's header: %w", err)
	}
	var secret []byte
	var damage error
	_, err := k.find(func(d dataKey) bool {
		secret, damage = age.DecryptHeader(text, d.identity)
		return !errors.Is(damage, age.ErrIncorrectIdentity)
	})
	if err == nil && damage == nil {
		secret, err = hkdf.Key(sha256.New, secret, nonce, "payload", chacha20poly1305.KeySize)
	} else if err == nil {
		err = fmt.Errorf("the file's header: %w", damage)
	}
	if err != nil {
		return FileKey{}, err
	}
	return FileKey(secret), nil
}

// OpenChunk appends to dst the plain bytes of a file's chunk, which is counted from zero. It reports false if the chunk is damaged.
func (f FileKey) OpenChunk(dst, chunk []byte, number int64) ([]byte, bool) {
	aead, _ := chacha20poly1305.New(f[:]) // it fails only for a key of another size
	var nonce [chacha20poly1305.NonceSize]byte
	binary.BigEndian.PutUint64(nonce[3:], uint64(number))
	for _, isLast := range []byte{0, 1} { // the reader of a range cannot know which chunk is the last
		if nonce[11] = isLast; isLast == 1 || len(chunk) == StoredChunkSize {
			if plain, err := aead.Open(dst, nonce[:], chunk, nil); err == nil {
				return plain, true
			}
		}
	}
	return dst, false
}
