package hot

import (
	"context"
	_ "embed"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"
)

// Each script states its contract at the top of its file.
var (
	//go:embed lua/prelude.lua
	preludeSource string
	//go:embed lua/claim.lua
	claimSource string
	//go:embed lua/commit.lua
	commitSource string
	//go:embed lua/trim.lua
	trimSource string
	//go:embed lua/drop.lua
	dropSource string

	claimScript  = redis.NewScript(preludeSource + claimSource)
	commitScript = redis.NewScript(preludeSource + commitSource)
	trimScript   = redis.NewScript(preludeSource + trimSource)
	dropScript   = redis.NewScript(preludeSource + dropSource)
)

var errUnclaimed = errors.New("the store was not claimed")

// ownerArguments returns the arguments that every fenced script starts with,
// and room for more.
func (s *Store) ownerArguments(more int) ([]any, error) {
	o := s.owner.Load()
	if o == nil {
		return nil, errUnclaimed
	}
	return append(make([]any, 0, 2+more), o.epoch, o.token), nil
}

// runFenced runs a script that changes nothing unless this Store is the owner.
func (s *Store) runFenced(ctx context.Context, script *redis.Script, arguments ...any) error {
	all, err := s.ownerArguments(len(arguments))
	if err != nil {
		return err
	}
	return verdict(script.Run(ctx, s.client, s.keys.list(), append(all, arguments...)...))
}

// verdict turns a script's one-word reply into an error.
func verdict(reply *redis.Cmd) error {
	word, err := reply.Text()
	if err != nil {
		return err
	}
	switch word {
	case "ok":
		return nil
	case "fenced":
		return ErrFenced
	case "behind":
		return ErrBehind
	case "foreign":
		return ErrForeign
	case "headless":
		return fmt.Errorf("%w: blocks or a journal exist, but the head key is gone", ErrDamaged)
	case "superseded":
		return errors.New("later commits are already stored")
	}
	return fmt.Errorf("unexpected reply %q", word)
}
