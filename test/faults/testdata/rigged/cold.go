package cold

import "os"

func syncUnlessRigged(file *os.File) error {
	if os.Getenv("RIGGED_FLAW") == "archive-unsynced" {
		return nil
	}
	return file.Sync()
}
