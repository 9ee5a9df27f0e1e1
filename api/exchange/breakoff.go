package exchange

import "github.com/tierq/tierq/internal/wire"

// BreakOff fails a Stream of JSON Lines, whose status has gone out already. The problem is its last line,
// and the reply is left unfinished, so that no client can take what it got for the whole.
func (x *Exchange) BreakOff(err error) {
	x.brokenOff = true
	if x.Request.Context().Err() != nil {
		return
	}
	// Strings and a number always encode, and a client that has gone cannot be told more.
	line, _ := wire.JSON{}.Append(nil, problemOf(x.classify(err)))
	_, _ = x.writer.Write(line)
	_ = x.control.Flush()
}
