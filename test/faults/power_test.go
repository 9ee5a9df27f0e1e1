//go:build faults

package faults

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/daemontest"
	"github.com/tierq/tierq/test/diskimage"
)

// imageRig is a rig whose data folder is on an image.
func imageRig(t *testing.T) (*rig, *diskimage.Image) {
	disk := diskimage.New(t, 4<<30)
	return newRig(t, daemontest.Options{DataDir: filepath.Join(disk.Dir, "data")}), disk
}

func TestPowerCuts(t *testing.T) {
	t.Parallel()
	r, disk := imageRig(t)
	cut := func(r *rig) { cutPower(r, disk) }
	r.endure(*cuts, cut, cut,
		func(r *rig) {
			startRewrite(r)
			cut(r)
		},
		// After a kill, a restart reads bytes that were never synced, and must not come to rely on them.
		func(r *rig) {
			killBoth(r)
			r.linger(recovery / 2)
			cut(r)
		},
		func(r *rig) {
			r.Kill()
			r.Respawn()
			r.linger(recovery)
			disk.Cut()
			r.Kill()
			disk.Remount()
			r.restart()
		},
	)
}

func cutPower(r *rig, disk *diskimage.Image) {
	kill := r.freeze()
	disk.Cut()
	kill()
	disk.Remount()
	r.restart()
}

// The other tests of power cuts mean nothing unless this holds.
func TestCutDiscardsWhatWasNotSynced(t *testing.T) {
	t.Parallel()
	disk := diskimage.New(t, 64<<20)
	file, err := os.Create(filepath.Join(disk.Dir, "log"))
	require.NoError(t, err)
	_, err = file.WriteString("synced")
	require.NoError(t, err)
	require.NoError(t, file.Sync())
	_, err = file.WriteString(", and not")
	require.NoError(t, err)
	require.NoError(t, file.Close())
	require.NoError(t, os.WriteFile(filepath.Join(disk.Dir, "new"), []byte("never synced"), 0o600))

	disk.Cut()
	disk.Remount()
	text, err := os.ReadFile(file.Name())
	require.NoError(t, err)
	require.Equal(t, "synced", string(text))
	require.NoFileExists(t, filepath.Join(disk.Dir, "new"))
}
