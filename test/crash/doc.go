// Package crash holds the tests that interrupt a server: by signals to the real
// binary and its Redis, and at each named step of each move.
//
// Invariant under test: nothing confirmed is lost or altered, and nothing
// acknowledged returns. kill -9 leaves the page cache intact, so these tests
// prove the order of writes, not that each was synced. Package faults does that, under load.
package crash
