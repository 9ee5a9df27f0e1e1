package main

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/wire"
)

func keysCommand() *cli.Command {
	return &cli.Command{
		Name: "keys", Usage: "create, list, revoke and resume keys", Flags: remoteFlags(), Action: remote(listKeys),
		Commands: []*cli.Command{{
			Name: "create", Usage: "make a key and print its secret, once", Action: remote(createKey),
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "tenant", Usage: "the `NAME` of the key's tenant, which is made if new", DefaultText: "the caller's"},
				&cli.StringSliceFlag{Name: "scope", Usage: "what the key may do: a `LIST` of send, consume, metrics, read, admin and server-metrics", Required: true},
				textFlag("prefix", "limit the key to queues whose names start with `TEXT`"),
				textFlag("name", "say what the key is for, in this `TEXT`"),
				textFlag("expires", "end the key `WHEN`: after a duration such as 90d, or at a time such as 2027-06-30T18:00:00Z"),
			},
		}, {
			Name: "list", Usage: "list keys, without their secrets", Action: remote(listKeys),
			Flags: []cli.Flag{textFlag("tenant", "only those of the tenant with this `NAME`")},
		}, {
			Name: "revoke", Usage: "end a key at once", ArgsUsage: "ID", Action: remote(revokeKey),
		}, {
			Name: "resume", Usage: "let all keys that a restore or a repair suspended work again", Action: remote(resumeKeys),
		}},
	}
}

func createKey(ctx context.Context, command *cli.Command, c *client.Client) error {
	flags := flagReader{Command: command}
	request := valueOr(&flags, "expires", parseExpiry, client.KeyRequest{})
	if flags.err != nil {
		return flags.err
	}
	request.Tenant, request.Name = command.String("tenant"), command.String("name")
	request.Scopes, request.Prefix = command.StringSlice("scope"), command.String("prefix")
	key, err := c.CreateKey(ctx, request)
	if err != nil {
		return err
	}
	if key.Notice != "" && !command.Bool("json") {
		fmt.Fprintln(command.Root().ErrWriter, key.Notice)
	}
	rows := [][]string{
		{"tenant", key.Tenant, ""},
		{"id", key.ID, "AWS_ACCESS_KEY_ID"},
		{"secret", key.Secret, "AWS_SECRET_ACCESS_KEY; shown only now"},
		{"token", key.Token, "TIERQ_TOKEN, or Bearer; shown only now"},
	}
	if key.ExpiresAt != 0 {
		rows = append(rows, []string{"expires", showTime(key.ExpiresAt), ""})
	}
	return show(command, key, rows)
}

// parseExpiry returns a request that has only an expiry. A duration is sent as one, so that the server's clock counts.
func parseExpiry(text string) (request client.KeyRequest, err error) {
	if looksLikeDate.MatchString(text) {
		if _, err := wire.ParseTime(text); err != nil {
			return request, fmt.Errorf("the time %w", err)
		}
		return client.KeyRequest{ExpiresAt: text}, nil
	}
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		return request, fmt.Errorf("%.80q needs a unit, as in 90d or 12h", text)
	}
	life, err := parsePositiveDuration(text)
	return client.KeyRequest{ExpiresIn: new(client.Seconds(life.Seconds()))}, err
}

var looksLikeDate = regexp.MustCompile(`^\d{4}[-/]`)

func listKeys(ctx context.Context, command *cli.Command, c *client.Client) error {
	keys, err := c.Keys(ctx, command.String("tenant"))
	if err != nil {
		return err
	}
	return showKeys(command, keys)
}

func resumeKeys(ctx context.Context, command *cli.Command, c *client.Client) error {
	keys, err := c.ResumeKeys(ctx)
	if err != nil {
		return err
	}
	if !command.Bool("json") {
		fmt.Fprintf(command.Root().ErrWriter, "Keys resumed: %d.\n", len(keys))
	}
	return showKeys(command, keys)
}

func showKeys(command *cli.Command, keys []client.Key) error {
	rows := [][]string{{"ID", "TENANT", "SCOPES", "PREFIX", "CREATED", "BY", "STATE", "EXPIRES", "LAST USED", "NAME"}}
	for _, k := range keys {
		state := "active"
		if k.Expired {
			state = "expired"
		} else if k.Suspended {
			state = "suspended"
		}
		rows = append(rows, []string{
			k.ID, k.Tenant, strings.Join(k.Scopes, ","), orDash(k.Prefix), showTime(k.CreatedAt), k.CreatedBy, state,
			showTime(k.ExpiresAt), showTime(k.LastUsedAt), orDash(k.Name),
		})
	}
	return show(command, map[string][]client.Key{"keys": keys}, rows)
}

func revokeKey(ctx context.Context, command *cli.Command, c *client.Client) error {
	id, _, _ := strings.Cut(command.Args().First(), ".") // accept a whole token, but do not send its secret
	if err := c.RevokeKey(ctx, id); err != nil {
		return err
	}
	return showDone(command, "revoked", id)
}
