//go:build faults

// Package diskimage gives a test a disk that it can fill, or cut the power of. It needs root.
package diskimage

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/tierq/tierq/test/daemontest"
)

// Image is an ext4 file system in a file, mounted through a loop device that goes when it is unmounted.
type Image struct {
	Dir string

	t       *testing.T
	file    string
	mounted bool
}

// New makes an empty image, which stays mounted at Dir until the test ends.
func New(t *testing.T, bytes int64) *Image {
	t.Helper()
	require.Zero(t, os.Geteuid(), "mounting a disk image needs root")
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	i := &Image{t: t, file: filepath.Join(root, "image"), Dir: filepath.Join(root, "disk")}
	require.NoError(t, os.Mkdir(i.Dir, 0o700))
	require.NoError(t, os.WriteFile(i.file, nil, 0o600))
	require.NoError(t, os.Truncate(i.file, bytes))
	i.run("mkfs.ext4", "-q", "-m", "0", "-b", "4096", "-E", "assume_storage_prezeroed=1", i.file)
	t.Cleanup(i.unmount)
	i.mount()
	return i
}

func (i *Image) run(program string, args ...string) {
	output, err := exec.Command(program, args...).CombinedOutput()
	require.NoError(i.t, err, "%s: %s", program, output)
}

// mount turns off what ext4 does to save programs that forget to sync.
func (i *Image) mount() {
	i.run("mount", "-t", "ext4", "-o", "loop,noauto_da_alloc,commit=600", i.file, i.Dir)
	i.mounted = true
}

// unmount waits for what is left of killed processes to let go.
func (i *Image) unmount() {
	if !i.mounted {
		return
	}
	daemontest.Await(i.t, "the image to be unused", func() bool {
		err := unix.Unmount(i.Dir, 0)
		if err != nil {
			require.ErrorIs(i.t, err, unix.EBUSY)
		}
		return err == nil
	})
	i.mounted = false
}

// open returns the mounted folder, having proved that it lies on the image and not on the machine's own disk.
func (i *Image) open() *os.File {
	folder, err := os.Open(i.Dir)
	require.NoError(i.t, err)
	var stat unix.Stat_t
	require.NoError(i.t, unix.Fstat(int(folder.Fd()), &stat))
	backing, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/loop/backing_file", unix.Major(stat.Dev), unix.Minor(stat.Dev)))
	require.NoError(i.t, err, "%s is not on a loop device", i.Dir)
	require.Equal(i.t, i.file, strings.TrimSpace(string(backing)), "%s is on another image", i.Dir)
	return folder
}

// Cut stops the file system dead. Whatever it had not yet written is gone at the next mount.
func (i *Image) Cut() {
	const shutdown, noLogFlush = 0x8004587d, 2 // EXT4_IOC_SHUTDOWN, EXT4_GOING_FLAGS_NOLOGFLUSH
	folder := i.open()
	defer folder.Close()
	require.NoError(i.t, unix.IoctlSetPointerInt(int(folder.Fd()), shutdown, noLogFlush))
}

// Remount is the start after a Cut.
func (i *Image) Remount() {
	i.unmount()
	i.mount()
}

// Fill takes all but about leave bytes of the free space, and returns what gives them back.
func (i *Image) Fill(leave int64) (free func()) {
	require.NoError(i.t, i.open().Close())
	path := filepath.Join(i.Dir, "filler")
	filler, err := os.Create(path)
	require.NoError(i.t, err)
	defer filler.Close()
	var size int64
	for step := int64(64 << 20); step >= 4096; {
		if err := unix.Fallocate(int(filler.Fd()), 0, size, step); err == nil {
			size += step
		} else {
			require.ErrorIs(i.t, err, unix.ENOSPC)
			step /= 4
		}
	}
	if leave > 0 {
		require.NoError(i.t, filler.Truncate(size-leave))
	}
	return func() { require.NoError(i.t, os.Remove(path)) }
}
