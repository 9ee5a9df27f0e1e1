package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
)

const (
	defaultURL = "http://127.0.0.1:9324"
	// callTimeout bounds a subcommand that makes one short call.
	callTimeout = time.Minute
)

// remoteFlags are for a command that calls a server. Its subcommands inherit them.
func remoteFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "url", Usage: "the server's `URL`; the credential comes from $TIERQ_TOKEN", Value: defaultURL, Sources: cli.EnvVars("TIERQ_URL")},
		&cli.StringFlag{Name: "ca-cert", Usage: "trust the certificates in this PEM `FILE`", Sources: cli.EnvVars("TIERQ_CA_CERT")},
		&cli.BoolFlag{Name: "json", Usage: "print JSON"},
	}
}

// remote makes an action of a call. The command takes one argument if it has an ArgsUsage, and otherwise none.
func remote(call func(context.Context, *cli.Command, *client.Client) error) cli.ActionFunc {
	return remoteUntimed(func(ctx context.Context, command *cli.Command, c *client.Client) error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		return call(ctx, command, c)
	})
}

// remoteUntimed is remote for work of any length.
func remoteUntimed(call func(context.Context, *cli.Command, *client.Client) error) cli.ActionFunc {
	return func(ctx context.Context, command *cli.Command) error {
		if command.ArgsUsage == "" && command.Args().Present() {
			return usageError(command, fmt.Errorf("unexpected argument %.24q", command.Args().First()))
		} else if command.ArgsUsage != "" && (command.NArg() != 1 || command.Args().First() == "") {
			return usageError(command, fmt.Errorf("expected one %s", command.ArgsUsage))
		}
		c, err := connect(command)
		if err != nil {
			return err
		}
		defer c.Close()
		err = call(ctx, command, c)
		if refused, ok := errors.AsType[*client.Error](err); ok && refused.Status == http.StatusUnauthorized {
			return fmt.Errorf("%w; set TIERQ_TOKEN to a key's token, the server's root-token, or the contents of operator-token in its data folder", err)
		}
		return err
	}
}

func connect(command *cli.Command) (*client.Client, error) {
	options := client.Options{Token: os.Getenv("TIERQ_TOKEN")}
	if path := command.String("ca-cert"); path != "" {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("--ca-cert: %w", err)
		}
		options.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
		if !options.TLS.RootCAs.AppendCertsFromPEM(data) {
			return nil, fmt.Errorf("--ca-cert: %s holds no PEM certificate", path)
		}
	}
	return client.New(cmp.Or(strings.TrimSpace(command.String("url")), defaultURL), options)
}

// show prints the value with --json, and otherwise the rows as a table.
func show[T any](command *cli.Command, value T, rows [][]string) error {
	if command.Bool("json") {
		return json.NewEncoder(command.Root().Writer).Encode(value)
	}
	table := tabwriter.NewWriter(command.Root().Writer, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}
