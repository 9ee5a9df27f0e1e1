package index

import "github.com/tierq/tierq/message"

// Replay is what a replay has left to copy: the messages of a group and a state, if those
// are given, that are numbered from Next and below its job's Below.
type Replay struct {
	Target message.QueueID `cbor:"1,keyasint"` // not its name, which a later queue may take
	Next   message.Seq     `cbor:"2,keyasint"`
	Group  string          `cbor:"3,keyasint,omitempty"`
	State  string          `cbor:"4,keyasint,omitempty"`
}
