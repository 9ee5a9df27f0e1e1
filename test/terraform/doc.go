// Package terraform applies the configurations in testdata to the real binary, with OpenTofu and the AWS provider.
// "scripts/setup test" installs both. A new test needs a folder in testdata, and a call of newWorkspace.
//
// Invariant: OpenTofu reaches nothing but the server. It never runs "init", and its proxy fails the test.
package terraform
