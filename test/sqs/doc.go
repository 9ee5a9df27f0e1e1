// Package sqs tests the SQS API with the clients that people use, against the real binary:
// the Go and JavaScript SDKs, sqs-consumer, and Debian's boto3, Celery and AWS CLI.
// The Python and JavaScript SDKs also call the SNS API here.
//
// Invariant: every client signs with a key that the server issued and checks, and
// knows of no other endpoint or credential. "scripts/setup test" installs the clients.
package sqs
