package driver

import (
	"context"
	"errors"
	"time"
)

// prefetchBatches is how far a server that pushes may run ahead of a consumer's acknowledgements.
const prefetchBatches = 3

// takePushed visits up to batch messages, and stops early when none has come for pollWait
// or, after the first, when no more are at hand. It returns how many it visited.
func takePushed[M any](ctx context.Context, pushed <-chan M, batch int, visit func(M)) (int, error) {
	for taken := range batch {
		var m M
		var open bool
		select {
		case m, open = <-pushed:
		default:
			if taken > 0 {
				return taken, nil
			}
			select {
			case m, open = <-pushed:
			case <-time.After(pollWait):
				return 0, nil
			case <-ctx.Done():
				return 0, ctx.Err()
			}
		}
		if !open {
			return taken, errors.New("the server ended the subscription")
		}
		visit(m)
	}
	return batch, nil
}
