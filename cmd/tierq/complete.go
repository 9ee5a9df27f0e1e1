package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
)

// completionTimeout bounds how long a press of Tab waits for the server.
const completionTimeout = 2 * time.Second

// A lister gives the names that a command's first argument may take. If the server fails, there are none.
type lister func(context.Context, *client.Client) []string

// completeWith offers names for a command's first argument, and otherwise its flags.
func completeWith(list lister) cli.ShellCompleteFunc {
	return func(ctx context.Context, command *cli.Command) {
		if command.Args().Present() {
			cli.DefaultCompleteWithFlags(ctx, command)
			return
		}
		for _, owner := range command.Lineage() {
			for _, flag := range owner.Flags {
				_ = flag.PostParse() // reads the flag's variable, which completion would skip
			}
		}
		c, err := connect(command)
		if err != nil {
			return
		}
		defer c.Close()
		ctx, cancel := context.WithTimeout(ctx, completionTimeout)
		defer cancel()
		for _, name := range list(ctx, c) {
			if !strings.ContainsFunc(name, specialToShells) {
				fmt.Fprintln(command.Root().Writer, name)
			}
		}
	}
}

// completeSource offers the names of queues or, after --topic, those of topics.
func completeSource(ctx context.Context, command *cli.Command) {
	list := queueNames
	if command.Bool("topic") {
		list = topicNames
	}
	completeWith(list)(ctx, command)
}

func topicNames(ctx context.Context, c *client.Client) (names []string) {
	for info, err := range c.Topics(ctx, "") {
		if err == nil {
			names = append(names, info.Name)
		}
	}
	return names
}

func queueNames(ctx context.Context, c *client.Client) (names []string) {
	for info, err := range c.Queues(ctx, "") {
		if err == nil {
			names = append(names, info.Name)
		}
	}
	return names
}

func tenantNames(ctx context.Context, c *client.Client) (names []string) {
	tenants, _ := c.Tenants(ctx)
	for _, tenant := range tenants {
		names = append(names, tenant.Name)
	}
	return names
}

func nodeNames(ctx context.Context, c *client.Client) (names []string) {
	cluster, _ := c.Cluster(ctx)
	for _, node := range cluster.Nodes {
		names = append(names, node.Name)
	}
	return names
}

// specialToShells reports whether r is in no valid name. Bash expands the words that it is offered, so such a name is unsafe.
func specialToShells(r rune) bool {
	return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-", r)
}
