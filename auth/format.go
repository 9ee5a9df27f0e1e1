package auth

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tierq/tierq/internal/stored"
	"github.com/tierq/tierq/message"
)

// A release of format 1 ignores the fields that it does not know, so it would accept an expired key. A store stays at format 1
// until it first has a record that such a release would misread. From then on, that release refuses the store.

// Format is the newest format of stored keys and tenants that this release reads.
const Format = 2

// FormatOf returns the lowest format that can hold the records.
func FormatOf(records Records) int {
	for name, data := range records {
		// A deletion does not decode, and needs no format.
		if _, isKey := KeyID(name); isKey {
			k, _ := stored.Decode[SecretKey](data)
			if k.Key.ExpiresAt != 0 || slices.Contains(k.Key.Scopes, Metrics) || slices.Contains(k.Key.Scopes, ServerMetrics) {
				return Format
			}
		} else if strings.HasPrefix(name, TenantRecord) {
			if t, _ := stored.Decode[Tenant](data); t.Account != "" {
				return Format
			}
		}
	}
	return 1
}

// readFormat returns the format that the records state, or 0 if they state none. It refuses a newer one.
func readFormat(records Records) (int, error) {
	if records[FormatRecord] == nil {
		return 0, nil
	}
	version, err := stored.Decode[int](records[FormatRecord])
	if err != nil {
		return 0, fmt.Errorf("read the format of keys and tenants: %w", err)
	} else if version > Format {
		return 0, fmt.Errorf("keys and tenants have format %d: %w", version, message.ErrNewerFormat)
	}
	return version, nil
}
