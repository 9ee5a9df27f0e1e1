// Package cluster harms a cluster of real binaries while it is busy. Each node has a network
// namespace and a disk image of its own, and serves TLS. One more namespace has the bucket.
//
// Invariant under test: the promises that test/faults checks on one node hold through every
// fault, a minority refuses, and a rolling restart gives clients no error. Times are logged,
// never asserted. It touches only processes, networks and disks of its own.
//
// The tests need root and the build tag "faults":
//
//	make test-cluster   # every fault on three and on five nodes, and the controls
//	make test-cluster ARGS='-run TestFaults -nodes=5 -strikes=200 -seed=7'
//	make test-cluster ARGS='-run TestFaults -nodes=9 -peers=3 -faults=kill,pair'
//	make test-cluster ARGS='-run TestFaults -nodes=3 -faults=cut -flaw=no-waitaof'   # watch it fail
package cluster
