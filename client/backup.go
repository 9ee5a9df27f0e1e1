package client

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/tierq/tierq/internal/wire"
)

// BackupRequest says what the receiver of a backup has already.
type BackupRequest = wire.BackupRequest

// OpenBackup starts the stream that "tierq backup" stores. The caller closes it. Only the operator may call this.
func (c *Client) OpenBackup(ctx context.Context, request BackupRequest) (body io.ReadCloser, contentType string, err error) {
	k := &call{method: http.MethodPost, path: "/v1/backups", codec: wire.JSON{}}
	if k.body, err = k.codec.Append(nil, request); err != nil {
		return nil, "", err
	}
	return c.open(ctx, k)
}

// open makes a call once, and returns its reply as a stream for the caller to close.
func (c *Client) open(ctx context.Context, k *call) (body io.ReadCloser, contentType string, err error) {
	r, err := c.newRequest(ctx, k)
	if err != nil {
		return nil, "", err
	}
	response, err := c.options.HTTP.Do(r)
	if err != nil {
		return nil, "", err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, response.Header.Get("Content-Type"), nil
	}
	defer response.Body.Close()
	problem, err := readBody(response)
	if err != nil {
		return nil, "", fmt.Errorf("read the reply: %w", err)
	}
	return nil, "", errorOf(response, problem)
}

// ConfirmBackup tells the server that the backup of an instant is safely stored.
func (c *Client) ConfirmBackup(ctx context.Context, at time.Time) error {
	return c.do(ctx, http.MethodPut, "/v1/backups/last", wire.LastBackup{At: at}, nil)
}

// LastBackup is the instant of the newest confirmed backup, or zero.
func (c *Client) LastBackup(ctx context.Context) (time.Time, error) {
	var last wire.LastBackup
	err := c.do(ctx, http.MethodGet, "/v1/backups/last", nil, &last)
	return last.At, err
}
