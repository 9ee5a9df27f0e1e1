package disk

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// BallastName is the file that holds disk space for an emergency. It has no data.
const BallastName = "ballast"

// ballastBytes is how much a ballast file holds: a sparse copy of one holds nothing.
func ballastBytes(path string) int64 {
	const sector = 512
	var file unix.Stat_t
	if unix.Stat(path, &file) != nil {
		return 0
	}
	return min(file.Size, file.Blocks*sector)
}

func makeBallast(path string, size int64) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(unix.Fallocate(int(file.Fd()), 0, 0, size), file.Close()); err != nil {
		return errors.Join(err, dropBallast(path))
	}
	return nil
}

func dropBallast(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
