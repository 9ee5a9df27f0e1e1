// Package datafolder holds data folders as earlier builds wrote them, and proves
// that this build opens each of them whole.
//
// Invariant: an archive in testdata never changes. When a format does, add one:
//
//	go test ./test/datafolder -generate testdata/format-2.tar.gz
package datafolder
