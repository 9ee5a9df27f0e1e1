package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"slices"

	"filippo.io/age"
)

// A sealed value is encrypted with AES-256-GCM, under a key that is derived from the data key and a random salt.
// So a data key is good for any number of values, which it would not be with GCM's short random nonces.
//
//	0        1             5      29
//	| marker | data key id | salt | ciphertext | tag |
const (
	// marker starts no CBOR value, so a reader can tell a sealed record from one that was stored before there was a key.
	marker     = 0xff
	idSize     = 4
	saltSize   = 24
	headerSize = 1 + idSize + saltSize
	tagSize    = 16
	// Overhead is how much longer a value is once it is sealed.
	Overhead = headerSize + tagSize
)

var (
	zeroNonce [12]byte

	errForged = errors.New("the encrypted bytes have been changed")
)

// A dataKey is an age identity, so that the age command can read archives. Values are sealed with a secret derived from it.
type dataKey struct {
	identity *age.X25519Identity
	id       [idSize]byte
	secret   []byte
}

func newDataKey(identity *age.X25519Identity) dataKey {
	text := []byte(identity.String())
	return dataKey{identity: identity, id: [idSize]byte(derive(text, []byte("tierq key id"))), secret: derive(text, []byte("tierq values"))}
}

func derive(secret, label []byte) []byte {
	mac := hmac.New(sha256.New, secret)
	mac.Write(label)
	return mac.Sum(nil)
}

// cipherFor returns the cipher of the value with a header. Neither constructor can fail with a key of 32 bytes.
func (d dataKey) cipherFor(header []byte) cipher.AEAD {
	block, _ := aes.NewCipher(derive(d.secret, header))
	gcm, _ := cipher.NewGCM(block)
	return gcm
}

// Seal appends the sealed form of plain to dst, which plain must not overlap.
// It panics if there is no data key, since storing the value unencrypted would be worse.
func (k *Keyring) Seal(dst, plain []byte) []byte {
	key, start := k.keys()[0], len(dst)
	dst = append(append(slices.Grow(dst, len(plain)+Overhead), marker), key.id[:]...)[:start+headerSize]
	rand.Read(dst[len(dst)-saltSize:])
	return key.cipherFor(dst[start:]).Seal(dst, zeroNonce[:], plain, nil)
}

// Unseal appends the plain form of what Seal returned to dst. An error other than ErrKey means damage.
func (k *Keyring) Unseal(dst, sealed []byte) ([]byte, error) {
	if len(sealed) < Overhead || !IsSealed(sealed) {
		return nil, errForged
	}
	key, err := k.find(func(d dataKey) bool { return d.id == [idSize]byte(sealed[1:]) })
	if err != nil {
		return nil, err
	}
	plain, err := key.cipherFor(sealed[:headerSize]).Open(dst, zeroNonce[:], sealed[headerSize:], nil)
	if err != nil {
		return nil, errForged
	}
	return plain, nil
}

// IsSealed reports whether a record, whose plain form never starts with the byte 0xff, is sealed.
func IsSealed(record []byte) bool { return len(record) > 0 && record[0] == marker }

// Protect seals a record if the keyring is in use, and otherwise returns it as it is. It is for state that may hold users' words,
// whichever queue it belongs to. The record must not start with the byte 0xff, as no CBOR does.
func (k *Keyring) Protect(record []byte) []byte {
	if len(record) == 0 || !k.InUse() {
		return record
	}
	return k.Seal(nil, record)
}

// Reveal undoes Protect.
func (k *Keyring) Reveal(record []byte) ([]byte, error) {
	if !IsSealed(record) {
		return record, nil
	}
	return k.Unseal(nil, record)
}
