package scenario

import (
	"fmt"
	"strings"
	"time"

	"github.com/tierq/tierq/test/native"
)

// verbs perform a step and return its answer.
var verbs = map[string]func(*player, step) (string, error){
	"put": (*player).put, "delete": (*player).delete, "redrive": (*player).redrive,
	"purge": (*player).act, "pause": (*player).act, "resume": (*player).act,
	"stats": (*player).stats, "tiers": (*player).tiers, "oldest": (*player).oldest,
	"send": (*player).send, "get": (*player).get, "remove": (*player).remove,
	"receive": (*player).receive, "share": (*player).share, "poll": (*player).poll, "await": (*player).await,
	"ack": (*player).answer, "nack": (*player).answer, "extend": (*player).answer,
	"browse": (*player).browse, "export": (*player).export, "replay": (*player).replay,
	"subscribe": (*player).subscribe, "counts": (*player).counts, "filtered": (*player).filtered,
	"advance": (*player).advance,
}

// sentence joins words with spaces, or returns empty if there are none.
func sentence(words []string, empty string) string {
	if len(words) == 0 {
		return empty
	}
	return strings.Join(words, " ")
}

func (p *player) advance(s step) (string, error) {
	d, err := time.ParseDuration(s.subject)
	p.now += d
	return "ok", err
}

func (p *player) put(s step) (string, error) {
	q, settings := p.queue(s.subject), s.request(p.prefix)
	settings["tiers"] = native.ManualMoves()
	err := q.Put(p.t.Context(), settings)
	q.exists = q.exists || err == nil
	return "ok", err
}

func (p *player) delete(s step) (string, error) {
	q := p.queue(s.subject)
	err := q.Delete(p.t.Context())
	q.exists = q.exists && err != nil
	return "ok", err
}

func (p *player) act(s step) (string, error) {
	return "ok", p.queue(s.subject).Act(p.t.Context(), s.verb)
}

func (p *player) redrive(s step) (string, error) {
	return outcome(p.queue(s.subject).RunJob(p.t.Context(), "redrives", s.request(p.prefix)))
}

func (p *player) stats(s step) (string, error) {
	stats, err := p.queue(s.subject).Stats(p.t.Context())
	return fmt.Sprintf("ready=%d in_flight=%d delayed=%d", stats.Ready, stats.InFlight, stats.Delayed), err
}

func (p *player) oldest(s step) (string, error) {
	stats, err := p.queue(s.subject).Stats(p.t.Context())
	return fmt.Sprintf("%gs", stats.OldestReady), err
}

func (p *player) tiers(s step) (string, error) {
	stats, err := p.queue(s.subject).Stats(p.t.Context())
	var words []string
	for _, name := range native.Tiers {
		if tier := stats.Tiers[name]; tier.Messages > 0 && tier.Bytes <= 0 {
			words = append(words, name+"=weightless")
		} else if tier.Messages != 0 {
			words = append(words, fmt.Sprintf("%s=%d", name, tier.Messages))
		}
	}
	return sentence(words, "none"), err
}
