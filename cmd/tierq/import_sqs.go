package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/cmd/tierq/sqsimport"
	"github.com/tierq/tierq/internal/timespec"
)

const (
	defaultImportConcurrency, maxImportConcurrency = 32, 1000
	// A killed import's messages are hidden for this long, so it is short. The import extends it as needed.
	defaultImportVisibility, maxImportVisibility = 15 * time.Second, time.Minute
	// importWaitMargin is added to the visibility timeout, so that by default a second run waits for a killed run's messages.
	importWaitMargin = 5 * time.Second
)

func importCommand() *cli.Command {
	return &cli.Command{Name: "import", Usage: "move queues and messages in from another server", Commands: []*cli.Command{{
		Name: "sqs", ArgsUsage: "[NAME...]",
		Usage: "move queues, their settings and their messages in from Amazon SQS, or any server with its API",
		Description: "It moves all queues, or those named, and deletes each message from the source once tierq has stored it.\n" +
			"If it is interrupted, run it again. The source's credentials come from AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY\n" +
			"and AWS_SESSION_TOKEN, and its region from the endpoint or AWS_REGION.",
		Flags: queueFlags(
			requiredFlag("from", "the source's `ENDPOINT`, such as https://sqs.eu-west-1.amazonaws.com"),
			textFlag("prefix", "only the queues whose names start with this `TEXT`"),
			boolFlag("dry-run", "show what would be done, and change nothing"),
			boolFlag("queues-only", "create the queues, and leave the source as it is"),
			boolFlag("follow", "keep moving new messages until Ctrl-C"),
			boolFlag("keep-redrive", "do not raise the source's maxReceiveCount meanwhile"),
			textFlag("wait", "wait this `DURATION` for delayed and in-flight messages (default: 5s more than --visibility)"),
			textFlag("visibility", "the visibility timeout of its receives, a `DURATION` (default: 15s)"),
			textFlag("concurrency", "make up to `N` receives from a queue at once (default: 32)"),
			yesFlag(),
		),
		Action: remoteUntimed(importSQS),
	}}}
}

func sqsImportConfig(command *cli.Command) (c sqsimport.Config, err error) {
	r := &flagReader{Command: command}
	c = sqsimport.Config{
		Source: sqsimport.Source{
			Endpoint: strings.TrimSpace(command.String("from")), Region: cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
			Credentials: aws.Credentials{
				AccessKeyID: os.Getenv("AWS_ACCESS_KEY_ID"), SecretAccessKey: os.Getenv("AWS_SECRET_ACCESS_KEY"), SessionToken: os.Getenv("AWS_SESSION_TOKEN"),
			},
		},
		TargetURL: serverURL(command), Prefix: command.String("prefix"), Names: command.Args().Slice(),
		Follow: command.Bool("follow"), KeepRedrive: command.Bool("keep-redrive"),
		Concurrency: valueOr(r, "concurrency", parseCount, defaultImportConcurrency),
		Visibility:  valueOr(r, "visibility", parsePositiveDuration, defaultImportVisibility),
	}
	c.Wait = valueOr(r, "wait", timespec.ParseDuration, c.Visibility+importWaitMargin)
	switch {
	case c.Concurrency < 1 || c.Concurrency > maxImportConcurrency:
		r.fail(fmt.Errorf("--concurrency must be from 1 to %d", maxImportConcurrency))
	case c.Visibility%time.Second != 0 || c.Visibility > maxImportVisibility:
		r.fail(errors.New("--visibility must be whole seconds, from 1s to 1m"))
	case command.IsSet("prefix") && (c.Prefix == "" || len(c.Names) > 0): // an unset shell variable must not select every queue
		r.fail(errors.New("give either a --prefix that is not empty, or names"))
	case c.Follow && command.Bool("queues-only"):
		r.fail(errors.New("--queues-only leaves nothing to --follow"))
	}
	c.TargetOptions, err = clientOptions(command)
	return c, cmp.Or(r.err, err)
}

func importSQS(ctx context.Context, command *cli.Command, target *client.Client) error {
	c, err := sqsImportConfig(command)
	if err != nil {
		return err
	}
	bars := newProgressBars(command)
	c.Moved = bars.add
	c.Warn = func(queue, text string) {
		bars.hide()
		tell(command, queue+": "+text)
	}
	importer, err := sqsimport.New(c)
	if err != nil {
		return badInput(err)
	}
	defer importer.Close()
	if err := checkConnection(ctx, target); err != nil {
		return err
	}
	return explainImport(runSQSImport(ctx, command, importer, bars))
}

func runSQSImport(ctx context.Context, command *cli.Command, importer *sqsimport.Importer, bars *progressBars) error {
	queues, err := importer.Survey(ctx)
	switch {
	case err != nil:
		return err
	case len(queues) == 0:
		return statusError{errors.New("the source has no queue to import; check the region, the credentials and any --prefix"), exitNotFound}
	case command.Bool("dry-run"):
		return show(command, reportOf(queues), planTables(importer, queues)...)
	case command.Bool("queues-only"):
		if err := importer.Define(ctx, queues); err != nil {
			return err
		}
		return showImported(command, queues)
	}
	if !command.Bool("yes") {
		tell(command, layOut(planTables(importer, queues)...))
	}
	if err := confirm(ctx, command, "move the messages of these queues into tierq, and delete them from "+importer.Source.Endpoint); err != nil {
		return err
	}
	if err := importer.Define(ctx, queues); err != nil {
		return err
	}
	return moveMessages(ctx, command, importer, queues, bars)
}

func moveMessages(ctx context.Context, command *cli.Command, importer *sqsimport.Importer, queues []*sqsimport.Queue, bars *progressBars) error {
	total := reportOf(queues).Source.Visible
	if importer.Follow {
		total = unknownTotal
		for _, line := range importNotes(queues) { // the report may be hours away
			tell(command, line[0])
		}
	}
	bars.startMessages("importing", total)
	err := importer.Move(ctx, queues)
	bars.clear()
	if err := cmp.Or(err, showImported(command, queues)); err != nil {
		return err
	}
	if refused := reportOf(queues).Refused; refused > 0 {
		return fmt.Errorf("tierq refused %s, left in the source; remove the cause and run the import again", showMessages(refused))
	}
	if importer.Follow {
		return nil
	}
	return ctx.Err()
}

// explainImport keeps the source's errors from getting advice that is about tierq.
func explainImport(err error) error {
	failed, isSource := errors.AsType[*sqsimport.SourceError](err)
	switch {
	case errors.Is(err, sqsimport.ErrSameServer), errors.Is(err, sqsimport.ErrMismatch):
		return badInput(err)
	case !isSource || errors.Is(err, context.Canceled):
		return err
	case failed.IsMissingQueue():
		return statusError{err, exitNotFound}
	case failed.Status == 0:
		return statusError{fmt.Errorf("%w; check --from", err), exitUnavailable}
	case failed.IsTransient():
		return statusError{err, exitUnavailable}
	case os.Getenv("AWS_ACCESS_KEY_ID") == "" && failed.Status != http.StatusNotFound:
		err = fmt.Errorf(`%w; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, as "aws configure export-credentials --format env" does for a profile`, err)
	}
	if statusByHTTP[failed.Status] == exitDenied {
		return statusError{err, exitDenied}
	}
	return statusError{err, exitFailed}
}
