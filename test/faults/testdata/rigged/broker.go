package broker

import "time"

// booted anchors the steady reading, which a step of a real clock does not move either.
var booted = time.Now()
