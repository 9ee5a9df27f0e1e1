package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v3"
)

// completionPatience bounds how long a press of Tab waits for the server.
const completionPatience = 2 * time.Second

// completeQueue offers queue names for a command's first argument, and otherwise its flags.
func completeQueue(ctx context.Context, command *cli.Command) {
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
	ctx, cancel := context.WithTimeout(ctx, completionPatience)
	defer cancel()
	for info, err := range c.Queues(ctx, "") {
		if err == nil && !strings.ContainsFunc(info.Name, specialToShells) {
			fmt.Fprintln(command.Root().Writer, info.Name)
		}
	}
}

// specialToShells guards against a name that no tierq server would give: bash expands what it is offered.
func specialToShells(r rune) bool {
	return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-", r)
}
