package auth

import (
	"cmp"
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

// format2Feature names what the key has that format 1 lacks, or is empty.
func (k Key) format2Feature() string {
	switch {
	case k.ExpiresAt != 0:
		return "keys that expire"
	case slices.Contains(k.Scopes, Metrics) || slices.Contains(k.Scopes, ServerMetrics):
		return "keys with the scope metrics"
	}
	return ""
}

// format2Feature names what the tenant has that format 1 lacks, or is empty.
func (t Tenant) format2Feature() string {
	if t.Account != "" {
		return "chosen account numbers"
	}
	return ""
}

// Format2Feature names something in the records that format 1 lacks, as a plural for an error. It is empty if there is none.
func Format2Feature(records Records) (feature string) {
	for name, data := range records {
		// A deletion does not decode, and needs no format.
		if _, isKey := KeyID(name); isKey {
			k, _ := stored.Decode[SecretKey](data)
			feature = cmp.Or(feature, k.Key.format2Feature())
		} else if strings.HasPrefix(name, TenantRecord) {
			t, _ := stored.Decode[Tenant](data)
			feature = cmp.Or(feature, t.format2Feature())
		}
	}
	return feature
}

// formatOf returns the lowest format that can hold the records.
func formatOf(records Records) int {
	if Format2Feature(records) == "" {
		return 1
	}
	return Format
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
