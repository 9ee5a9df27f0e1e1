package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/definitions"
	"github.com/tierq/tierq/internal/textfile"
)

func definitionsCommand() *cli.Command {
	return &cli.Command{
		Name: "definitions", Usage: `print the queues, topics, subscriptions and schedules as a file for "tierq apply"`,
		Flags: queueFlags(), Action: remote(printDefinitions),
	}
}

func applyCommand() *cli.Command {
	return &cli.Command{
		Name: "apply", Usage: "create and update the queues, topics, subscriptions and schedules that a YAML file declares",
		Flags: queueFlags(
			&cli.StringFlag{Name: "file", Aliases: []string{"f"}, Usage: "read this `FILE`; - is standard input", Required: true},
			boolFlag("dry-run", "check the file and show the changes, but make none"),
			boolFlag("prune", "also delete what the file lacks, and reset the settings that it leaves out"),
			yesFlag(),
		),
		Action: remoteUntimed(apply),
	}
}

func printDefinitions(ctx context.Context, command *cli.Command, c *client.Client) error {
	all, err := c.Definitions(ctx)
	if err != nil {
		return err
	}
	for _, sentence := range all.Omitted {
		tell(command, "Left out: "+sentence)
	}
	if command.Bool("json") {
		return showReply(command, all)
	}
	return definitions.Write(jsonOutput(command), all) // YAML's quoted text has JSON's escapes
}

func apply(ctx context.Context, command *cli.Command, c *client.Client) error {
	file, err := readDefinitions(command)
	if err != nil {
		return badInput(err)
	}
	if d := file.Definitions; d.Queues == nil && d.Topics == nil { // as when the command that was to write it failed
		return badInput(fmt.Errorf(`%s declares nothing: write "queues: {}" if you mean that`, file.Name))
	}
	options := client.ApplyOptions{DryRun: true, Prune: command.Bool("prune")}
	plan, err := c.Apply(ctx, file.Definitions, options)
	if err != nil || command.Bool("dry-run") {
		return showApplied(command, plan, located(file, err))
	}
	options.DryRun, options.DropMessages = false, command.Bool("yes")
	if !options.DropMessages && slices.ContainsFunc(plan.Changes, func(c client.Change) bool { return c.Drops }) {
		tell(command, strings.TrimSpace(describeChanges(plan.Changes)))
		if err := confirm(ctx, command, "make the changes above, some of which drop messages"); err != nil {
			return err
		}
		options.DropMessages, options.IfMatch = true, plan.ETag
	}
	plan, err = c.Apply(ctx, file.Definitions, options)
	return showApplied(command, plan, located(file, err))
}

func readDefinitions(command *cli.Command) (*definitions.File, error) {
	path := command.String("file")
	if path != "-" {
		if err := localPath(path); err != nil {
			return nil, err
		}
		return definitions.Read(path)
	}
	const name = "standard input"
	data, err := textfile.ReadFrom(command.Root().Reader, name, definitions.MaxBytes)
	if err != nil {
		return nil, err
	}
	return definitions.Parse(name, data)
}

// located adds the file's lines to the server's refusal of it.
func located(file *definitions.File, err error) error {
	if refused, ok := errors.AsType[*client.Error](err); ok {
		refused.Detail = file.Locate(refused.Detail)
	}
	return err
}

// showApplied prints the outcome of a call, or returns its error.
func showApplied(command *cli.Command, plan client.Plan, err error) error {
	const listed = 10
	if err != nil {
		return err
	}
	if command.Bool("json") {
		return showReply(command, plan)
	}
	text := describeChanges(plan.Changes) + summarize(plan) + "\n"
	if len(plan.Skipped) > 0 {
		text += "\nThe server has more than the file. --prune would also:\n" + describeChanges(plan.Skipped[:min(listed, len(plan.Skipped))])
	}
	if len(plan.Skipped) > listed {
		text += fmt.Sprintf("and %d more\n", len(plan.Skipped)-listed)
	}
	_, err = io.WriteString(command.Root().Writer, text)
	return err
}

func describeChanges(changes []client.Change) string {
	var text strings.Builder
	for _, change := range changes {
		if text.WriteString(printable(change.String())); change.Drops {
			text.WriteString(" (drops messages)")
		}
		text.WriteByte('\n')
		for _, s := range change.Settings {
			value := showValue(s.To)
			if change.Action != "create" {
				value = showValue(s.From) + " -> " + value
			}
			fmt.Fprintf(&text, "  %s: %s\n", printable(s.Name), value)
		}
	}
	return text.String()
}

func showValue(value []byte) string {
	const longest = 200
	if len(value) == 0 || string(value) == "null" {
		return "none"
	}
	if text := []rune(string(value)); len(text) > longest {
		return printable(string(text[:longest])) + "..."
	}
	return printable(string(value))
}

func summarize(plan client.Plan) string {
	counts := map[string]int{}
	for _, change := range plan.Changes {
		counts[change.Action]++
	}
	format := "Dry run: %d to create, %d to update, %d to delete."
	switch {
	case len(plan.Changes) == 0:
		return "No changes."
	case plan.Applied:
		format = "%d created, %d updated, %d deleted."
	}
	return fmt.Sprintf(format, counts["create"], counts["update"], counts["delete"])
}
