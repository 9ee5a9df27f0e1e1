// Package sns tests the SNS API with the Go SDK and with plain HTTP, against the real binary.
//
// Invariant: every client signs with a key that the server issued and checks, and knows of no other endpoint or credential.
package sns
