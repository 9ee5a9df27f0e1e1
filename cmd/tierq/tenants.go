package main

import (
	"context"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/server/config"
)

func tenantsCommand() *cli.Command {
	return &cli.Command{
		Name: "tenants", Usage: "show tenants and set their quotas", Flags: remoteFlags(), Action: remote(listTenants),
		Commands: []*cli.Command{{
			Name: "list", Usage: "list tenants with their usage and quotas", Action: remote(listTenants),
		}, {
			Name: "set", Usage: "create a tenant, or change the account number and quotas given; 0 is no limit", ArgsUsage: "NAME", Action: remote(setTenant),
			Flags: []cli.Flag{
				textFlag("account", "put this 12-digit `NUMBER` in its SQS and SNS addresses; \"\" restores its own"),
				textFlag("queues", "allow this `NUMBER` of queues"),
				textFlag("bytes", "allow this `SIZE` of stored messages, such as 10GiB"),
				textFlag("requests-per-second", "allow this `RATE`", "rate"),
			},
		}, {
			Name: "delete", Usage: "remove a tenant that has no queues, and revoke its keys", ArgsUsage: "NAME", Action: remote(actOn("deleted", (*client.Client).DeleteTenant)),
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
	r := &flagReader{Command: command}
	quota := client.TenantQuota{
		Queues: optional(r, "queues", parseCount), Bytes: optional(r, "bytes", config.ParseSize), Rate: optional(r, "requests-per-second", parseNumber),
	}
	if r.err != nil {
		return r.err
	}
	tenant, err := c.ConfigureTenant(ctx, command.Args().First(), client.TenantRequest{Account: optional(r, "account", parseText), Quota: quota})
	if err != nil {
		return err
	}
	return show(command, tenant, tenantRows(tenant))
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
