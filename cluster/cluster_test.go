package cluster_test

import (
	"testing"

	"github.com/tierq/tierq/test/clustertest"
	"github.com/tierq/tierq/test/identity"
	"github.com/tierq/tierq/test/scenario"
)

// TestCluster has everything that needs the engines, since they take seconds to start.
func TestCluster(t *testing.T) {
	engines := startEngines(t)
	for name, test := range map[string]func(*testing.T, *shared){
		"scenarios in hot":   scenarios(scenario.Options{Tier: "hot"}),
		"scenarios in warm":  scenarios(scenario.Options{Tier: "warm"}),
		"scenarios in cold":  scenarios(scenario.Options{Tier: "cold"}),
		"scenarios restarts": scenarios(scenario.Options{Tier: "hot", Restarts: true}),
		"forwarded memory":   testAForwardedReceiveKeepsToItsMemory,
		"idle survey":        testAnIdleClusterIsNotSurveyed,
		"partitions":         testPartitions,
		"keys":               testKeysHoldOnEveryNodeAtOnce,
		"stale keys":         testAStaleChangeOfKeysIsRefused,
		"tenant":             testNoQueueOutlivesItsTenant,
		"placement":          testPlacement,
		"window":             testRebalancingWaitsForItsWindow,
		"handover":           testAShardStaysUntilItsNextOwnerCanOpenIt,
		"overtaken takeover": testAnOvertakenTakeoverReportsNoLoss,
		"unserved shard":     testAStoredChangeIsNotDenied,
		"full disk":          testANodeWithAFullDiskRefusesSends,
		"lost redis":         testALostRedisIsNotTakenForANewShard,
		"start":              testStartRefusals,
		"repeated send":      testARepeatedSendLeavesTheFirstIntact,
		"replay quota":       testAReplayIsHeldToTheTenantsBytes,
		"replay into itself": testAReplayIntoItselfCopiesOnce,
		"erasure by id":      testErasureByID,
		"erasure of a group": testErasureOfAGroupWhileANodeIsDown,
		"erasure in outbox":  testAnErasureWaitsForDeadLettersOnTheirWay,
		"erasure of a topic": testErasureOfATopic,
		"encryption":         testEncryption,
		"backup":             testBackup,
		"check":              testCheck,
		"identity":           testIdentity,
		"two groups":         testShardsSpreadOverRedisGroups,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, engines)
		})
	}
}

func testIdentity(t *testing.T, engines *shared) {
	r := newRig(t, engines, 2)
	identity.Run(t, identity.Server{Client: r.client(), Advance: r.Advance, Restart: r.Restart, Partitions: 2})
}

func scenarios(o scenario.Options) func(*testing.T, *shared) {
	return func(t *testing.T, engines *shared) {
		o.Target, o.Token = &seldomRestarted{rig: newRig(t, engines, 3)}, clustertest.Token
		scenario.Replay(t, o)
	}
}

// seldomRestarted skips three restarts in four, since a node takes seconds to bring its Redis back in sync.
type seldomRestarted struct {
	*rig
	asked int
}

func (s *seldomRestarted) Restart() {
	if s.asked++; s.asked%4 == 0 {
		s.rig.Restart()
	}
}
