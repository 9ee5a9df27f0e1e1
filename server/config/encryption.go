package config

import "github.com/tierq/tierq/internal/seal"

// encryptionSettings are about encryption at rest.
var encryptionSettings = []*setting{{
	name:     "encrypt",
	summary:  "encrypt every queue and topic if this `SWITCH` is true",
	details:  "Those that exist are converted. Otherwise only those that ask for it are encrypted.",
	fallback: "false",
	set:      parsed(parseSwitch, func(c *Config) *bool { return &c.Encrypt }),
}, {
	name:     "encryption-key",
	summary:  "protect the data keys with this master `KEY`, which tierq never stores",
	details:  `"tierq encryption new-key" prints one. To rotate, put the new key before the old. By default tierq makes one, and keeps it with the data.`,
	set:      optional(seal.CheckMasterKeys, func(c *Config) *string { return &c.MasterKeys }),
	isList:   true,
	isSecret: true,
}, {
	name:     "storage-encrypted",
	summary:  "give this `ANSWER`, true or false, when SQS clients ask about a queue that tierq does not encrypt",
	details:  "Say true only if the disks and the bucket are encrypted.",
	fallback: "false",
	set:      parsed(parseSwitch, func(c *Config) *bool { return &c.StorageEncrypted }),
}}
