// Package relay serves connections that are not HTTP, and joins pairs of them.
//
// Invariant: once a stop has returned, every connection that it covers is closed and its goroutine has ended.
package relay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/tierq/tierq/internal/await"
)

// Serve calls serve for each connection of a listener, and then closes the connection. stop closes the listener too.
func Serve(listener net.Listener, serve func(context.Context, net.Conn)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil { // such as too many open files
				await.Pause(ctx, 50*time.Millisecond, nil)
				continue
			}
			serving.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
				serve(ctx, conn)
			})
		}
	})
	return func() {
		_ = listener.Close()
		cancel()
		serving.Wait()
	}
}

// ToSocket joins each connection of a listener to a new one of a Unix socket.
func ToSocket(listener net.Listener, socket string) (stop func()) {
	return Serve(listener, func(ctx context.Context, conn net.Conn) {
		if inner, err := new(net.Dialer).DialContext(ctx, "unix", socket); err == nil {
			Join(ctx, conn, inner)
		}
	})
}

// Join copies both ways until either connection or ctx ends, and then closes both.
func Join(ctx context.Context, a, b net.Conn) {
	closeBoth := func() { _, _ = a.Close(), b.Close() }
	defer context.AfterFunc(ctx, closeBoth)()
	var back sync.WaitGroup
	back.Go(func() {
		defer closeBoth()
		_, _ = io.Copy(a, b)
	})
	_, _ = io.Copy(b, a)
	closeBoth()
	back.Wait()
}

// SocketIn returns a path for a Unix socket in an open folder. A path that would be too long goes through /proc, and so is valid
// only while the folder stays open.
func SocketIn(folder *os.File, name string) string {
	const longest = 100 // bytes of path that every system accepts
	if path := filepath.Join(folder.Name(), name); len(path) <= longest {
		return path
	}
	return fmt.Sprintf("/proc/%d/fd/%d/%s", os.Getpid(), folder.Fd(), name)
}
