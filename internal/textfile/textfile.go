// Package textfile reads the small files that people write for tierq: settings, secrets and definitions.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxSecretBytes = 1 << 20

// Read returns a whole file, or refuses one of more than limit bytes.
func Read(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadFrom(file, path, limit)
}

// ReadFrom is Read for a file that is already open. Errors call it name.
func ReadFrom(in io.Reader, name string, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(in, int64(limit)+1))
	if err == nil && len(data) > limit {
		return nil, fmt.Errorf("%s is too large: the limit is %s", name, humanize.IBytes(uint64(limit)))
	}
	return data, err
}

// ReadSecret returns a file's text without a byte order mark or surrounding white space. It refuses a file with nothing else.
func ReadSecret(path string) (string, error) {
	data, err := Read(path, maxSecretBytes)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	secret := strings.TrimSpace(string(data))
	if err == nil && secret == "" {
		return "", fmt.Errorf("%s is empty", path)
	}
	return secret, err
}

// NoteNoBreakSpace adds to an error about data that it has a no-break space, if it does, since nobody can see one.
func NoteNoBreakSpace(data []byte, err error) error {
	if before, _, found := bytes.Cut(data, []byte("\u00a0")); found {
		return fmt.Errorf("%w; line %d has a no-break space, as text from a web page may: type a plain one", err, 1+bytes.Count(before, []byte("\n")))
	}
	return err
}
