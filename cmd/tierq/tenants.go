package main

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/config"
)

func tenantsCommand() *cli.Command {
	return &cli.Command{
		Name: "tenants", Usage: "show tenants and set their quotas", Flags: remoteFlags(), Action: remote(listTenants),
		Commands: []*cli.Command{{
			Name: "list", Usage: "list tenants with their usage and quotas", Action: remote(listTenants),
		}, {
			Name: "set", Usage: "create a tenant, or change the quotas given; 0 is no limit", ArgsUsage: "NAME", Action: remote(setTenant),
			Flags: []cli.Flag{
				&cli.IntFlag{Name: "queues", Usage: "allow this `NUMBER` of queues", HideDefault: true, Config: cli.IntegerConfig{Base: 10}},
				&cli.StringFlag{Name: "bytes", Usage: "allow this `SIZE` of stored messages, such as 10GiB"},
				&cli.FloatFlag{Name: "requests-per-second", Aliases: []string{"rate"}, Usage: "allow this `RATE`", HideDefault: true},
			},
		}, {
			Name: "delete", Usage: "remove a tenant that has no queues, and revoke its keys", ArgsUsage: "NAME", Action: remote(deleteTenant),
		}},
	}
}

func listTenants(ctx context.Context, command *cli.Command, c *client.Client) error {
	tenants, err := c.Tenants(ctx)
	if err != nil {
		return err
	}
	return show(command, map[string][]client.Tenant{"tenants": tenants}, tenantRows(tenants...))
}

func setTenant(ctx context.Context, command *cli.Command, c *client.Client) error {
	var quota client.TenantQuota
	if command.IsSet("queues") {
		quota.Queues = new(command.Int("queues"))
	}
	if command.IsSet("requests-per-second") {
		quota.Rate = new(command.Float("requests-per-second"))
	}
	if command.IsSet("bytes") {
		bytes, err := config.ParseSize(command.String("bytes"))
		if err != nil {
			return usageError(command, fmt.Errorf("--bytes: %w", err))
		}
		quota.Bytes = &bytes
	}
	tenant, err := c.PutTenant(ctx, command.Args().First(), quota)
	if err != nil {
		return err
	}
	return show(command, tenant, tenantRows(tenant))
}

func deleteTenant(ctx context.Context, command *cli.Command, c *client.Client) error {
	name := command.Args().First()
	if err := c.DeleteTenant(ctx, name); err != nil {
		return err
	}
	return showDone(command, "deleted", name)
}

func tenantRows(tenants ...client.Tenant) [][]string {
	count := func(n int) string { return humanize.Comma(int64(n)) }
	rows := [][]string{{"NAME", "ACCOUNT", "QUEUES", "MAX QUEUES", "STORED", "MAX STORED", "MAX REQUESTS/S"}}
	for _, t := range tenants {
		rows = append(rows, []string{
			t.Name, t.Account, count(t.Usage.Queues), limit(t.Quota.Queues, count),
			showSize(t.Usage.Bytes), limit(t.Quota.Bytes, showSize), limit(t.Quota.Rate, humanize.Ftoa),
		})
	}
	return rows
}
