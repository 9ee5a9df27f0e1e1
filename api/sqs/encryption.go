package sqs

import (
	"strconv"

	"github.com/tierq/tierq/api/amazon"
)

// A queue is encrypted if it has SqsManagedSseEnabled or a KMS key, and never has both.

const defaultKMSReuse = "300"

// isEncrypted is true of a subscription whose topic is encrypted, since the topic stores its messages.
func (v view) isEncrypted() bool {
	if v.Subscription.Topic == "" {
		return v.Encrypted
	}
	topic, err := v.c.Broker.Topic(v.c.Caller.Tenant, v.Subscription.Topic)
	return err == nil && topic.Settings().Encrypted
}

func showManagedSSE(v view) string {
	onEncryptedDisks := v.c.StorageEncrypted && v.extras().Get(managedSSE) != "false"
	return strconv.FormatBool((v.isEncrypted() || onEncryptedDisks) && showKMSKey(v) == "")
}

func setManagedSSE(v view, name, value string) error {
	on, err := amazon.ParseChoice(name, value, "false", "true")
	switch {
	case err != nil:
		return err
	case v.Subscription.Topic != "" && strconv.FormatBool(on) != showManagedSSE(v):
		return amazon.BadValue(name, "a subscription is encrypted if its topic is")
	case v.Subscription.Topic != "":
		return nil
	case on:
		v.extras().Set(kmsKey, "")
	}
	v.Encrypted = on || v.Encrypted && v.extras().Get(kmsKey) != ""
	v.extras().Set(name, strconv.FormatBool(on))
	return nil
}

func showKMSKey(v view) string {
	if !v.Encrypted && !v.c.StorageEncrypted {
		return ""
	}
	return v.extras().Get(kmsKey)
}

func setKMSKey(v view, name, value string) error {
	if value != "" && v.Subscription.Topic != "" {
		return amazon.BadValue(name, "a subscription is encrypted if its topic is")
	} else if value != "" {
		v.extras().Set(managedSSE, "false")
	}
	v.extras().SetKMSKey(v.c.Config, value)
	return nil
}

func showKMSReuse(v view) string {
	if v.extras().Get(kmsReuse) == "" && showKMSKey(v) != "" {
		return defaultKMSReuse
	}
	return v.extras().Get(kmsReuse)
}

func setKMSReuse(v view, name, value string) error {
	seconds, err := amazon.ParseCount(name, value, 60, 86_400)
	if err == nil {
		v.extras().Set(name, decimal(seconds))
	}
	return err
}
