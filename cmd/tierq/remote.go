package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/await"
	"github.com/tierq/tierq/internal/textfile"
)

const (
	defaultURL = "http://127.0.0.1:9324"
	// callTimeout bounds a subcommand that makes one short call.
	callTimeout = time.Minute
	// interruptGrace is how long a call whose outcome matters may go on after Ctrl-C.
	interruptGrace = 5 * time.Second
	// actingTenant is the alias by which connect reads the --tenant of queueFlags. The --tenant of "keys" means something else.
	actingTenant = "t"
)

// remoteFlags are for a command that calls a server. Its subcommands inherit them.
func remoteFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "url", Usage: "the server's `URL`; the credential comes from $TIERQ_TOKEN", Value: defaultURL, Sources: cli.EnvVars("TIERQ_URL")},
		&cli.StringFlag{Name: "ca-cert", Usage: "trust the certificates in this PEM `FILE`", Sources: cli.EnvVars("TIERQ_CA_CERT")},
		jsonFlag(),
	}
}

// queueFlags are a command's own flags, and those of any command that works inside a tenant.
func queueFlags(own ...cli.Flag) []cli.Flag {
	return append(append(own, remoteFlags()...), &cli.StringFlag{
		Name: "tenant", Aliases: []string{actingTenant}, Usage: "as the operator, act in the tenant with this `NAME`", Sources: cli.EnvVars("TIERQ_TENANT"),
	})
}

type remoteCall func(context.Context, *cli.Command, *client.Client) error

// remote makes an action that checks the arguments, connects to the server and runs call, within callTimeout.
func remote(call remoteCall) cli.ActionFunc {
	return remoteUntimed(func(ctx context.Context, command *cli.Command, c *client.Client) error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		return call(ctx, command, c)
	})
}

// remoteUntimed is remote without the timeout, for long work and for commands that wait for the user to confirm.
func remoteUntimed(call remoteCall) cli.ActionFunc {
	return func(ctx context.Context, command *cli.Command) error {
		if err := checkArguments(command); err != nil {
			return err
		}
		c, err := connect(command)
		if err != nil {
			return badInput(err)
		}
		defer c.Close()
		return explain(call(ctx, command, c))
	}
}

// actOn makes a call that applies act to the command's first argument, and prints, say, "deleted NAME".
func actOn(done string, act func(*client.Client, context.Context, string) error) remoteCall {
	return func(ctx context.Context, command *cli.Command, c *client.Client) error {
		name := command.Args().First()
		if err := act(c, ctx, name); err != nil {
			return err
		}
		return showDone(command, done, name)
	}
}

// checkArguments compares the arguments with the command's ArgsUsage, such as "QUEUE ID", "[QUEUE]" or "QUEUE [MESSAGE...]".
func checkArguments(command *cli.Command) error {
	names, given := strings.Fields(command.ArgsUsage), command.Args()
	for i, name := range names {
		if !strings.HasPrefix(name, "[") && given.Get(i) == "" {
			return usageError(command, fmt.Errorf("expected one %s", name))
		}
	}
	if command.Bool("topic") && !given.Present() {
		return usageError(command, errors.New("--topic needs the topic's name as an argument"))
	}
	if given.Len() > len(names) && !strings.HasSuffix(command.ArgsUsage, "...]") {
		return usageError(command, fmt.Errorf("unexpected argument %.24q", given.Get(len(names))))
	}
	return nil
}

func connect(command *cli.Command) (*client.Client, error) {
	options, err := clientOptions(command)
	if err != nil {
		return nil, err
	}
	return client.New(serverURL(command), options)
}

func serverURL(command *cli.Command) string {
	return cmp.Or(strings.TrimSpace(command.String("url")), defaultURL)
}

func clientOptions(command *cli.Command) (client.Options, error) {
	token, err := readToken()
	if err != nil {
		return client.Options{}, err
	}
	// A command makes few calls or large ones, which gain nothing from a stream.
	options := client.Options{DisableStream: true, Token: token, Tenant: strings.TrimSpace(command.String(actingTenant))}
	if path := command.String("ca-cert"); path != "" {
		data, err := os.ReadFile(path)
		if err := cmp.Or(localPath(path), err); err != nil {
			return options, fmt.Errorf("--ca-cert: %w", err)
		}
		options.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
		if !options.TLS.RootCAs.AppendCertsFromPEM(data) {
			return options, fmt.Errorf("--ca-cert: %s holds no PEM certificate", path)
		}
	}
	return options, nil
}

func readToken() (string, error) {
	token, path := os.Getenv("TIERQ_TOKEN"), os.Getenv("TIERQ_TOKEN_FILE")
	switch {
	case path == "":
		return token, nil
	case token != "":
		return "", errors.New("TIERQ_TOKEN and TIERQ_TOKEN_FILE are both set: remove one")
	}
	token, err := textfile.ReadSecret(path)
	if err != nil {
		return "", fmt.Errorf("TIERQ_TOKEN_FILE: %w", err)
	}
	return token, nil
}

// checkConnection fails at once on a wrong address or token. A send or receive would retry a wrong address for half a minute.
func checkConnection(ctx context.Context, c *client.Client) error {
	_, err := c.WhoAmI(ctx)
	return err
}

// withGrace returns a context that ends interruptGrace after ctx does.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	return await.Outlive(ctx, interruptGrace)
}
