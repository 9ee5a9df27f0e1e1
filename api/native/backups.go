package native

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/wire"
)

// Backups makes a server's backups.
type Backups interface {
	// Send streams a backup. It calls start only after all checks have passed, so that an earlier failure gets its own status.
	Send(ctx context.Context, request wire.BackupRequest, start func(contentType string) io.Writer) error
	// Last returns the time of the newest finished backup, or zero.
	Last() time.Time
	// Finished records that the backup taken at the given time is safely stored.
	Finished(at time.Time) error
}

func takeBackup(c *call, request *wire.BackupRequest) error {
	if err := c.CheckAllReachable(c.Broker); err != nil {
		return err
	}
	c.Audit(c.caller, "back up", "all tenants")
	return c.Backups.Send(c.Context(), *request, c.Stream)
}

func getLastBackup(c *call, _ *wire.Empty) error {
	return c.reply(http.StatusOK, wire.LastBackup{At: c.Backups.Last()})
}

func putLastBackup(c *call, request *wire.LastBackup) error {
	if request.At.IsZero() {
		return fault.New(fault.Invalid, "at is required")
	}
	return c.noContent(c.Backups.Finished(request.At))
}
