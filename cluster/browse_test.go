package cluster

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/scan"
	"github.com/tierq/tierq/message"
)

func TestAHitWaitsOnlyForPartitionsThatHaveNotPassedIt(t *testing.T) {
	hit := broker.Page{Messages: []broker.Found{{Message: &message.Message{SentAt: 10}}}}
	for _, c := range []struct {
		order  scan.Order
		nextAt message.Time
		shown  bool
	}{
		{scan.OldestFirst, 9, false}, {scan.OldestFirst, 10, true}, {scan.OldestFirst, 11, true},
		{scan.NewestFirst, 9, true}, {scan.NewestFirst, 11, false}, {scan.NewestFirst, 0, false},
	} {
		require.Equal(t, c.shown, nextOf([]broker.Page{{Cursor: "more", NextAt: c.nextAt}, hit}, c.order) != nil, "%+v", c)
	}
}
