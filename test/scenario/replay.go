package scenario

import (
	"crypto/rand"
	"embed"
	"io/fs"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/test/native"
)

//go:embed testdata/*.txt
var scripts embed.FS

// Options say where and how to replay.
type Options struct {
	Target   Target
	Token    string // bearer token, if the target wants one
	Tier     string // messages are moved here before every step
	Restarts bool   // restart the target between steps, except during a long poll
}

// Replay runs every script, side by side, as a subtest of t. Each uses queues of its own.
func Replay(t *testing.T, o Options) {
	t.Helper()
	files, err := fs.Glob(scripts, "testdata/*.txt")
	require.NoError(t, err)
	s := &scheduler{target: o.Target, restarts: o.Restarts, turns: make(chan *turn)}
	var running sync.WaitGroup
	for _, file := range files {
		running.Go(func() {
			defer s.leave()
			t.Run(strings.TrimSuffix(path.Base(file), ".txt"), func(t *testing.T) {
				p := &player{
					t: t, scheduler: s, tier: o.Tier, prefix: rand.Text()[:8] + "-",
					client: native.Client{URL: o.Target.URL, Token: o.Token},
					queues: map[string]*queue{}, sent: map[string]native.Content{},
				}
				p.play(file)
			})
		})
	}
	s.runRounds(len(files))
	running.Wait()
}

// player is one script in progress.
type player struct {
	t         *testing.T
	scheduler *scheduler
	client    native.Client
	tier      string
	prefix    string // of its queues' names

	now    time.Duration
	queues map[string]*queue         // by the name in the script
	sent   map[string]native.Content // by message name
	polls  []chan polled             // in progress, oldest first
}

// queue is what a script has learnt of one queue. It survives the queue's deletion, to try old ids and receipts.
type queue struct {
	native.Queue
	exists   bool
	ids      map[string]string   // by message name
	names    map[string]string   // by id
	receipts map[string][]string // by message name, oldest first
	sentAt   map[string]time.Time
}

func (p *player) play(file string) {
	text, err := scripts.ReadFile(file)
	require.NoError(p.t, err)
	steps, err := parse(strings.ReplaceAll(string(text), "$tier", p.tier))
	require.NoError(p.t, err, file)
	for _, s := range steps {
		got, err := verbs[s.verb](p, s)
		if code := native.Code(err); code != "" {
			got = code
		} else {
			require.NoError(p.t, err, "%s:%d", file, s.line)
		}
		require.Equal(p.t, s.want, got, "%s:%d: %s %s (error: %v)", file, s.line, s.verb, s.subject, err)
		p.demote()
		p.scheduler.await(p.now, len(p.polls) > 0)
	}
	require.Empty(p.t, p.polls, "a poll was never awaited")
}

func (p *player) demote() {
	for _, q := range p.queues {
		if q.exists && p.tier != "hot" {
			require.NoError(p.t, q.Move(p.t.Context(), p.tier))
		}
	}
}

func (p *player) queue(name string) *queue {
	if p.queues[name] == nil {
		p.queues[name] = &queue{
			Queue: p.client.Queue(p.prefix + name),
			ids:   map[string]string{}, names: map[string]string{}, receipts: map[string][]string{}, sentAt: map[string]time.Time{},
		}
		if topic, ok := strings.CutPrefix(name, topicMark); ok {
			p.queues[name].Queue = p.client.Topic(p.prefix + topic)
		}
	}
	return p.queues[name]
}
