package wire

import "time"

// BackupRequest asks for a backup.
type BackupRequest struct {
	// Store, if given, must be the server's.
	Store string `json:"store,omitempty"`
	// Have lists the files that need not be sent, as digests of their keys with spaces between.
	Have string `json:"have,omitempty"`
}

// LastBackup is the instant of the newest backup that was finished, if there is one.
type LastBackup struct {
	At time.Time `json:"at,omitzero"`
}
