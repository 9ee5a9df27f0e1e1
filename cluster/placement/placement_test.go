package placement_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tierq/tierq/cluster/placement"
)

// Nodes of different releases must agree, so these answers may never change.
func TestAnswersArePinned(t *testing.T) {
	assert.Equal(t, []string{"d", "c", "b", "a"}, placement.Rank("s0", []string{"a", "b", "c", "d"}))
	assert.Equal(t, placement.Rank("s0", []string{"a", "b", "c", "d"}), placement.Rank("s0", []string{"d", "b", "a", "c"}))
	assert.Equal(t, []string{"s7", "s8", "s9"}, placement.Shards("acme", "orders", 3, 16))
}
