// Package cluster harms a cluster of real binaries while it is busy. Three hosts, each a
// network namespace, run a node, an etcd member, a Redis and a Sentinel. A fourth has the bucket.
//
// Invariant under test: the promises that test/faults checks on one node hold through every
// fault, a minority refuses, and a rolling restart gives clients no error. Times are logged,
// never asserted. It touches only processes and networks of its own.
//
// The tests need root and the build tag "faults":
//
//	make test-cluster   # everything; -rounds and -seed vary it
//	make test-cluster ARGS='-run TestFaults -faults=wipe,isolation,rolling'
//	make test-cluster ARGS='-run TestFaults -rounds=5 -faults=no-etcd -unfenced'   # watch it fail
package cluster
