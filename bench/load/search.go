package load

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tierq/tierq/internal/wire"
)

// search looks for one message by its text in a whole backlog: in warm, in cold, and with zcat and grep in the same files.
// It then searches once more while it times another queue's send, receive and ack of one message.
func search(ctx context.Context, r *run) {
	body := r.ledger.bodies.write(nil, uint32(r.Count/2))
	text := string(body[1 : stampEnd+1])
	find := func(ctx context.Context) error { return r.findOnly(ctx, text, body) }
	addPass := func(name string, pass func(context.Context) error) {
		r.addRate(name+"/s", func() (traffic, error) {
			took, err := timed(func() error { return pass(ctx) })
			return traffic{messages: r.Count, elapsed: took}, err
		})
	}

	r.do("fill", func() error { return errorOf(r.fill(ctx, r.Count)) })
	r.do("demote", func() error { return r.move(ctx, "warm") })
	addPass("warm searched", find)
	r.do("archive", func() error { return r.move(ctx, "cold") })
	r.do("fill the page cache", func() error { return find(ctx) })
	addPass("zcat and grep searched", func(ctx context.Context) error { return grepOnly(ctx, filepath.Join(r.dataDir, "cold"), text) })
	addPass("cold searched", find)

	other := r.tierq.Connect("beside-a-search", "").Taking(1)
	defer other.Close()
	step := roundTrips(other, r.ledger.bodies)
	r.do("make another queue", func() error { return other.Create(ctx, wire.Settings{}) })
	r.addTimings("alone", func() (timings, error) { return pacedDuring(ctx, step, r.wait) })
	r.addTimings("beside a search", func() (timings, error) { return pacedDuring(ctx, step, find) })
	r.do("purge", func() error { return r.purge(ctx) })
}

// findOnly searches the whole queue for text, which only the message with the given body may have.
func (r *run) findOnly(ctx context.Context, text string, body []byte) error {
	conn := r.tierq.Connect("", "")
	defer conn.Close()
	var found []wire.Message
	for query := (url.Values{"contains": {text}}); !query.Has("cursor") || query.Get("cursor") != ""; {
		var page wire.MessagePage
		if err := conn.OnQueue(ctx, http.MethodGet, "/messages?"+query.Encode(), nil, &page); err != nil {
			return err
		}
		found = append(found, page.Messages...)
		query.Set("cursor", page.Cursor)
	}
	if len(found) != 1 {
		return fmt.Errorf("the search found %d messages, not one", len(found))
	}
	if got, err := found[0].Data(); err != nil || !bytes.Equal(got, body) {
		return errors.Join(errors.New("the search found another message"), err)
	}
	return nil
}

// grepOnly is findOnly with the shell's tools, in the archive below dir.
func grepOnly(ctx context.Context, dir, text string) error {
	const script = `find "$0" -name '*.jsonl.gz' -exec zcat {} + | LC_ALL=C grep -cF -- "$1"`
	quoted := strconv.Quote(text)
	count, err := exec.CommandContext(ctx, "sh", "-c", script, dir, quoted[1:len(quoted)-1]).Output()
	if strings.TrimSpace(string(count)) != "1" {
		return errors.Join(fmt.Errorf("grep counted %q lines, not one", count), err)
	}
	return nil
}
