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
	//go:embed lua/repack.lua
	repackSource string
	//go:embed lua/manifest.lua
	manifestSource string
	//go:embed lua/restart.lua
	restartSource string
	//go:embed lua/load.lua
	loadSource string

	claimScript    = redis.NewScript(preludeSource + claimSource)
	commitScript   = redis.NewScript(preludeSource + commitSource)
	trimScript     = redis.NewScript(preludeSource + trimSource)
	dropScript     = redis.NewScript(preludeSource + dropSource)
	repackScript   = redis.NewScript(preludeSource + repackSource)
	manifestScript = redis.NewScript(preludeSource + manifestSource)
	restartScript  = redis.NewScript(preludeSource + restartSource)
	loadScript     = redis.NewScript(preludeSource + loadSource)
)

var errUnclaimed = errors.New("the store was not claimed")

// call is the input of a script that changes nothing unless its caller is the owner.
type call struct {
	keys      []string
	arguments []any
}

// fencedCall starts a call with the owner's proof, and leaves room for more arguments.
func (s *Store) fencedCall(more int) (call, error) {
	o := s.owner.Load()
	if o == nil {
		return call{}, errUnclaimed
	}
	return call{keys: s.keys.list(), arguments: append(make([]any, 0, 2+more), o.epoch, o.token)}, nil
}

// runAsOwner runs a script that needs only the usual keys, with the owner's proof before its arguments.
func (s *Store) runAsOwner(ctx context.Context, script *redis.Script, arguments ...any) error {
	c, err := s.fencedCall(len(arguments))
	if err != nil {
		return err
	}
	c.arguments = append(c.arguments, arguments...)
	return s.run(ctx, script, c)
}

// run runs a script whose reply is one word.
func (s *Store) run(ctx context.Context, script *redis.Script, c call) error {
	reply, err := s.eval(ctx, script, c)
	if err != nil {
		return err
	}
	return replyError(reply)
}

// eval runs a script by its hash, and sends the source only if Redis does not know the hash, as after a restart.
func (s *Store) eval(ctx context.Context, script *redis.Script, c call) (any, error) {
	reply, err := s.link.Write(ctx, func(pipe redis.Pipeliner) *redis.Cmd { return script.EvalSha(ctx, pipe, c.keys, c.arguments...) })
	if !redis.HasErrorPrefix(err, "NOSCRIPT") {
		return reply, err
	}
	return s.link.Write(ctx, func(pipe redis.Pipeliner) *redis.Cmd { return script.Eval(ctx, pipe, c.keys, c.arguments...) })
}

// replyError turns a script's one-word reply into an error.
func replyError(reply any) error {
	if err, failed := reply.(error); failed { // inside a transaction
		return err
	}
	switch reply {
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
	case "taken":
		return fmt.Errorf("%w: another manifest has that number", ErrFenced)
	case "superseded":
		return errors.New("later commits are already stored")
	}
	return fmt.Errorf("unexpected reply %v", reply)
}
