package sqs

import (
	"strconv"

	"github.com/tierq/tierq/api/amazon"
)

// tierq encrypts nothing itself. These attributes say that a queue is
// encrypted only while the operator declares that the storage is.

const defaultKMSReuse = "300"

func showManagedSSE(v view) string {
	return strconv.FormatBool(v.c.StorageEncrypted && v.extras().Get(managedSSE) != "false")
}

func setManagedSSE(v view, name, value string) error {
	on, err := amazon.ParseChoice(name, value, "false", "true")
	switch {
	case err != nil:
		return err
	case on && !v.c.StorageEncrypted:
		return amazon.BadValue(name, amazon.NotEncrypted)
	case on:
		v.extras().Set(kmsKey, "")
	}
	v.extras().Set(name, strconv.FormatBool(on))
	return nil
}

func showKMSKey(v view) string {
	if !v.c.StorageEncrypted {
		return ""
	}
	return v.extras().Get(kmsKey)
}

func setKMSKey(v view, name, value string) error {
	if value != "" {
		if !v.c.StorageEncrypted {
			return amazon.BadValue(name, amazon.NotEncrypted)
		}
		v.extras().Set(managedSSE, "false")
	}
	v.extras().Set(name, value)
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
