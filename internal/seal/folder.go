package seal

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/tierq/tierq/internal/disk"
)

// The files that a Folder keeps.
const (
	KeyringName   = "KEYRING"
	MasterKeyName = "master-key"
)

// Folder is the Store of a single node: the path of its data folder, whose lock keeps other writers out.
type Folder string

func (f Folder) path(name string) string { return filepath.Join(string(f), name) }

func (f Folder) read(name string) ([]byte, error) {
	data, err := os.ReadFile(f.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// Files returns the files of a Folder that would hold s, by name.
func (s Stored) Files() map[string][]byte {
	files := map[string][]byte{KeyringName: s.Keyring, MasterKeyName: []byte(s.Masters)}
	maps.DeleteFunc(files, func(_ string, data []byte) bool { return len(data) == 0 })
	return files
}

// Load reads the two files, either of which may be absent.
func (f Folder) Load(context.Context) (Stored, error) {
	keyring, keyringErr := f.read(KeyringName)
	masters, mastersErr := f.read(MasterKeyName)
	return Stored{Keyring: keyring, Masters: string(masters)}, errors.Join(keyringErr, mastersErr)
}

// Swap keeps both master keys while it replaces the keyring, so that one of them opens it after a crash at any step.
func (f Folder) Swap(_ context.Context, old, next Stored) (bool, error) {
	err := f.writeMasters(next.Masters + old.Masters)
	if err == nil {
		err = disk.WriteFile(f.path(KeyringName), next.Keyring)
	}
	if err == nil {
		err = f.writeMasters(next.Masters)
	}
	return err == nil, err
}

func (f Folder) writeMasters(text string) error {
	if text != "" {
		return disk.WriteFile(f.path(MasterKeyName), []byte(text))
	}
	if err := os.Remove(f.path(MasterKeyName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return disk.SyncFolders(string(f))
}
