package sqs

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/broker/fault"
)

func TestNativeNamesAreTranslatedAndTheUsersTextIsKept(t *testing.T) {
	for detail, want := range map[string]string{
		"messages[3]: delay_seconds must be less than retention_seconds": "DelaySeconds must be less than MessageRetentionPeriod.",
		"dead_letter.queue must be another queue":                        "deadLetterTargetArn must be another queue.",
		`the job left "job \" delay_seconds" and my-job`:                 `The task left "job \" delay_seconds" and my-job.`,
	} {
		require.Equal(t, want, terms.Explain(fault.Invalid, detail))
	}
}
