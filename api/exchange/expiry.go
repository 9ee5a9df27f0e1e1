package exchange

import (
	"context"
	"time"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker/fault"
)

// checkExpiry refuses a key whose time is over. Only a caller that has proved the key may be told so.
func checkExpiry(key *auth.Key, now time.Time) error {
	if !key.Expired(now) {
		return nil
	}
	return fault.New(ExpiredKey, "the key %s expired at %s", key.ID, key.Expiry().Format(time.RFC3339))
}

// endAtExpiry cancels the exchange's context when the key expires, as a revocation does. Each request has its own timer,
// so a key works again if the clock was wrong and has been put right.
func (x *Exchange) endAtExpiry(key *auth.Key, now time.Time) {
	if key.ExpiresAt == 0 {
		return
	}
	ctx, cancel := context.WithCancelCause(x.ctx)
	timer, unbind := time.AfterFunc(key.Expiry().Sub(now), func() { cancel(errExpiredMeanwhile) }), x.unbind
	x.ctx, x.unbind = ctx, func() {
		timer.Stop()
		cancel(nil)
		unbind()
	}
}
