package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/api"
	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/cluster/etcd"
	"github.com/tierq/tierq/cluster/link"
	"github.com/tierq/tierq/internal/definitions"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/server/config"
)

// There is no timeout for a whole request, which would cut long polls and moves short. The handler sets the deadlines of bodies
// and replies itself.
const (
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 32 << 10
	shutdownGrace  = 5 * time.Second
)

func serveCommand() *cli.Command {
	return &cli.Command{
		Name:  "serve",
		Usage: "run the server",
		Flags: config.Flags(),
		Action: func(ctx context.Context, command *cli.Command) error {
			if command.Args().Present() {
				return usageError(command, errors.New("serve takes only flags: quote a value that has spaces"))
			}
			c, err := config.Load(command)
			if err != nil {
				return err
			}
			if len(c.FormerRedis) > 0 {
				return errors.New(`the nodes now run Redis themselves: stop them all, run "tierq cluster upgrade" with these settings, ` +
					"and then replace cluster-redis and cluster-etcd with cluster-peers")
			}
			log := startLogging(command.Root().ErrWriter, c)
			server.TuneRuntime(ctx, serverConfig(c))
			return serve(ctx, c, log)
		},
	}
}

// serve runs the server until ctx ends or its storage fails.
func serve(ctx context.Context, c config.Config, log *slog.Logger) error {
	secure, err := loadTLS(c, log)
	if err != nil {
		return err
	}
	settings := serverConfig(c)
	settings.Log = log
	if d := c.Definitions; d.Path != "" {
		file, err := definitions.Read(d.Path)
		if err != nil {
			return fmt.Errorf("read the definitions: %w", err)
		}
		settings.Definitions = &server.Definitions{File: file, Tenant: d.Tenant, Prune: d.Prune}
	}
	n, listener, err := start(ctx, c.Listen, secure, settings)
	switch {
	case err != nil && ctx.Err() != nil:
		log.Info("stopped while starting", "cause", err)
		return nil
	case errors.Is(err, auth.ErrNoCredential):
		return fmt.Errorf("%s is not a loopback address and %w. Set TIERQ_ROOT_TOKEN to a long random secret "+
			`(try "openssl rand -hex 24"), or listen on 127.0.0.1 first and run "tierq keys create"`, c.Listen, err)
	case err != nil:
		return err
	}
	httpServer := &http.Server{
		Handler: n.Handler(), ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	listener = exchange.LimitConnections(httpServer, listener, n.Connections)
	scheme := "http"
	if secure != nil {
		scheme, listener = "https", tls.NewListener(listener, secure)
	} else if c.Exposed() {
		log.Warn("tokens and messages cross the network unencrypted: set tls-cert, or put a TLS proxy in front")
	}
	getReady := func() error {
		if err := n.ApplyDefinitions(ctx, ownURL(listener.Addr(), secure != nil)); err != nil {
			return err
		}
		log.Info("ready", "url", scheme+"://"+listener.Addr().String(), "data_dir", c.DataDir, "version", buildVersion())
		return nil
	}
	if err := errors.Join(serveHTTP(ctx, n, httpServer, listener, getReady, log), n.Close()); err != nil {
		return err
	}
	log.Info("stopped")
	return nil
}

// start opens the listener and the node. It listens first, so that a busy port leaves the data folder untouched. The exception is
// when only the folder's stored keys can say whether the address is allowed.
func start(ctx context.Context, address string, secure *tls.Config, c server.Config) (n *server.Node, listener net.Listener, err error) {
	if c.NeedsStoredKeys() && c.Cluster == nil {
		if n, err = server.Open(ctx, c); err != nil {
			return nil, nil, err
		}
		if listener, err = listen(ctx, address); err != nil {
			return nil, nil, errors.Join(err, n.Close())
		}
		return n, listener, nil
	}
	if listener, err = listen(ctx, address); err != nil {
		return nil, nil, err
	}
	if c.Cluster != nil {
		port := link.Share(listener)
		listener, c.Cluster.Port, c.Cluster.StartEtcd = port, port, etcd.Start
		c.Cluster.URL = cmp.Or(c.Cluster.URL, ownURL(port.Addr(), secure != nil))
		defer answerWhileStarting(port.Borrow(), secure)()
	}
	if n, err = server.Open(ctx, c); err != nil {
		return nil, nil, errors.Join(err, listener.Close())
	}
	return n, listener, nil
}

// answerWhileStarting lets probes and clients know that a node is alive, since it may wait for its peers for any length of time.
func answerWhileStarting(listener net.Listener, secure *tls.Config) (stop func()) {
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	starting := &http.Server{
		Handler: api.Starting(), ReadTimeout: headerTimeout, MaxHeaderBytes: maxHeaderBytes, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, 0),
	}
	starting.SetKeepAlivesEnabled(false)
	go starting.Serve(listener) //nolint:errcheck // it ends only when its listener is closed
	return func() { _ = listener.Close() }
}

// ownURL returns the URL at which other machines can reach a listener.
func ownURL(address net.Addr, secure bool) string {
	host, port, _ := net.SplitHostPort(address.String())
	if name, err := os.Hostname(); err == nil && net.ParseIP(host).IsUnspecified() {
		host = name
	}
	if secure {
		return "https://" + net.JoinHostPort(host, port)
	}
	return "http://" + net.JoinHostPort(host, port)
}

func listen(ctx context.Context, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; stop what is using the address, or choose another with --listen", err)
	}
	return listener, nil
}

// serveHTTP calls getReady once it is serving, and stops if that fails.
func serveHTTP(ctx context.Context, n *server.Node, httpServer *http.Server, listener net.Listener, getReady func() error, log *slog.Logger) (cause error) {
	requests, cancelRequests := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelRequests()
	httpServer.BaseContext = func(net.Listener) context.Context { return requests }
	ended := make(chan error, 2)
	go func() { ended <- fmt.Errorf("serve HTTP: %w", httpServer.Serve(listener)) }()
	if err := getReady(); err != nil && ctx.Err() == nil {
		ended <- err
	}
	select {
	case <-ctx.Done():
		log.Info("stopping")
	case <-n.Failed():
		cause = n.Err()
	case cause = <-ended:
	}

	if err := n.Drain(); err != nil {
		log.Warn("stopping without a handover: other nodes will take the shards", "error", err)
	}
	// A long call, such as a move, is cancelled in time to tell its caller to repeat it.
	defer time.AfterFunc(shutdownGrace-time.Second, cancelRequests).Stop()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	streamsEnded := make(chan error, 1)
	go func() { streamsEnded <- n.Streams.Shutdown(grace) }()
	if errors.Join(httpServer.Shutdown(grace), <-streamsEnded) != nil {
		log.Warn("closing connections whose requests did not finish", "waited", shutdownGrace)
		_ = httpServer.Close() // it can only repeat the listener's error
	}
	return cause
}
