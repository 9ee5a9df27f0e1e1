package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/urfave/cli/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tierq/tierq/client"
)

// maxFilterFile is well above the server's limit, since a file may be indented.
const maxFilterFile = 4 << 20

func subscribeCommand() *cli.Command {
	return &cli.Command{
		Name: "subscribe", Usage: "create a queue that a topic feeds or, if it exists, change the settings given", ArgsUsage: "TOPIC NAME",
		Flags: queueFlags(settingFlags(append([]cli.Flag{
			textFlag("filter", "take only the messages that pass this filter policy, in `JSON`; {} removes the filter"),
			&cli.StringFlag{Name: "filter-file", Usage: "read the filter policy from this `FILE`", Validator: localPath},
			textFlag("filter-scope", "the `PART` of a message that the filter looks at: attributes or body (default: attributes)"),
			textFlag("start", "begin with the messages published from this `TIME`: now, oldest, 2h (ago) or 2027-01-15 08:00 (UTC); fixed at creation"),
		}, deliveryFlags()...)...)...),
		DisableSliceFlagSeparator: true,
		Action:                    remoteUntimed(subscribe),
	}
}

func subscribe(ctx context.Context, command *cli.Command, c *client.Client) error {
	r := &flagReader{Command: command}
	policy, start := r.filterPolicy(), optional(r, "start", parseStart)
	scope := optional(r, "filter-scope", oneOf("attributes", "body"))
	if r.err != nil {
		return r.err
	}
	name := command.Args().Get(1)
	current, err := c.Queue(name).Info(ctx)
	if err != nil && client.CodeOf(err) != "queue_not_found" {
		return err
	}
	settings, err := confirmedSettings(ctx, command, current)
	if err != nil {
		return err
	}
	settings.Filter, settings.FilterScope, settings.Start = policy, scope, start
	info, err := c.Topic(command.Args().First()).SubscribeIfMatch(ctx, name, current.ETag, settings)
	if changedMeanwhile(err) {
		return subscribe(ctx, command, c)
	} else if err != nil {
		return err
	}
	return showReply(command, info, settingRows(info.Name, info.Settings))
}

func parseStart(text string) (string, error) {
	if word, err := oneOf("now", "oldest")(text); err == nil {
		return word, nil
	}
	at, err := parseTime(text, time.Now())
	return at.Format(time.RFC3339Nano), err
}

// filterPolicy returns nil if no flag gives a policy.
func (r *flagReader) filterPolicy() json.RawMessage {
	if r.IsSet("filter") && r.IsSet("filter-file") {
		r.fail(errors.New("give either --filter or --filter-file"))
	}
	if r.IsSet("filter-file") {
		return valueOr(r, "filter-file", readFilterPolicy, nil)
	}
	return valueOr(r, "filter", parseFilterPolicy, nil)
}

// parseFilterPolicy refuses empty text, so that an unset shell variable does not remove a filter.
func parseFilterPolicy(text string) (policy json.RawMessage, err error) {
	if err := json.Unmarshal([]byte(text), &policy); err != nil || !strings.HasPrefix(string(policy), "{") {
		return nil, errors.Join(errors.New(`a filter policy is a JSON object, such as {"kind": ["order"]}`), err)
	}
	return policy, nil
}

func readFilterPolicy(path string) (json.RawMessage, error) {
	file, err := openFile(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFilterFile+1))
	if err != nil {
		return nil, err
	} else if len(text) > maxFilterFile {
		return nil, fmt.Errorf("%s is larger than %s", path, showSize(maxFilterFile))
	}
	return parseFilterPolicy(string(text))
}
