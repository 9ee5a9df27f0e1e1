package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/seal"
)

func encryptionCommand() *cli.Command {
	return &cli.Command{
		Name: "encryption", Usage: "look after the keys that encrypt stored data",
		Commands: []*cli.Command{
			{Name: "status", Usage: "show which keys are in use", Flags: remoteFlags(), Action: remote(showEncryption((*client.Client).Encryption))},
			{
				Name: "rotate", Usage: "replace the master key and add a data key; no message is rewritten",
				Flags: remoteFlags(), Action: remote(showEncryption((*client.Client).RotateEncryption)),
			},
			{Name: "new-key", Usage: "print a master key, for the setting encryption-key", Action: printNewKey},
		},
	}
}

func showEncryption(call func(*client.Client, context.Context) (client.Encryption, error)) func(context.Context, *cli.Command, *client.Client) error {
	return func(ctx context.Context, command *cli.Command, c *client.Client) error {
		if err := checkArguments(command); err != nil {
			return err
		}
		e, err := call(c, ctx)
		if err != nil {
			return err
		}
		return show(command, e, [][]string{
			{"everywhere", strconv.FormatBool(e.Everywhere)}, {"master key", orDash(e.MasterKey)},
			{"data keys", strconv.Itoa(e.DataKeys)}, {"needs rotation", strconv.FormatBool(e.NeedsRotation)},
		})
	}
}

func printNewKey(_ context.Context, command *cli.Command) error {
	if err := checkArguments(command); err != nil {
		return err
	}
	_, err := fmt.Fprintln(command.Root().Writer, seal.NewKey())
	return err
}
