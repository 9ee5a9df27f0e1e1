// Package cluster harms a cluster of real binaries while it is busy. Each node has a network namespace and a disk image of its own,
// and serves TLS. One more namespace has the bucket. docs/production/reliability.md lists the faults and the controls.
//
// Invariant under test: the promises that test/faults checks on one node hold through every fault, the cluster becomes whole again
// by itself, a minority refuses, and a rolling restart gives clients no error. Times are logged, never asserted. The suite touches
// only processes, networks and disks of its own.
//
// The tests need root and the build tag "faults". main_test.go has the flags.
//
//	make test-cluster   # every fault on three and on five nodes, the controls, and the SQS and SNS tests
//	make test-cluster ARGS='-run TestFaults -nodes=5 -strikes=250 -hurry -seed=7'
//	make test-cluster ARGS='-run TestFaults -faults=kill,kill-leader,kill-chief -strikes=30'   # time the pauses
//	make test-cluster ARGS='-run TestFaults -nodes=9 -peers=3'
//	make test-cluster ARGS='-run TestFaults -nodes=3 -faults=cut -flaw=no-waitaof'   # watch it fail
package cluster
