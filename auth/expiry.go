package auth

import (
	"cmp"
	"time"

	"github.com/tierq/tierq/message"
)

// Expiry is when the key stops working. It is meaningless if ExpiresAt is zero.
func (k Key) Expiry() time.Time { return time.UnixMilli(int64(k.ExpiresAt)).UTC() }

// Expired reports whether the key's time is over. Such a key stays listed until it is revoked.
func (k Key) Expired(now time.Time) bool {
	return k.ExpiresAt != 0 && now.UnixMilli() >= int64(k.ExpiresAt)
}

// expiryOfNew returns the expiry of a key that is being made. It is never later than its creator's, or else a key could
// escape its own expiry by making another. The caller holds r.changing.
func (r *Registry) expiryOfNew(k Key, now time.Time) (message.Time, error) {
	var creator Key // the operator's token never expires
	if c := r.keys[k.CreatedBy]; c != nil {
		creator = c.Key
	}
	switch {
	case creator.Expired(now):
		return 0, errCreatorGone
	case k.Expired(now):
		return 0, refuse(ErrInvalid, "the key would expire at %s, which has passed: it is %s on the server",
			k.Expiry().Format(time.RFC3339), now.UTC().Format(time.RFC3339))
	case creator.ExpiresAt != 0 && k.ExpiresAt > creator.ExpiresAt:
		return 0, refuse(ErrInvalid, "a key cannot make one that outlives it, and %s expires at %s", creator.ID, creator.Expiry().Format(time.RFC3339Nano))
	}
	return cmp.Or(k.ExpiresAt, creator.ExpiresAt), nil
}
