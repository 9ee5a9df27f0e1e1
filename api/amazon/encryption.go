package amazon

// KMSKey is the attribute that names a key in Amazon's KMS. tierq keeps the name, and encrypts with its own keys.
const KMSKey = "KmsMasterKeyId"

// SetKMSKey turns encryption on, or off if it takes away the key that had turned it on.
func (e Extras) SetKMSKey(c *Config, name string) {
	if name != "" || e.Get(KMSKey) != "" {
		e.Settings.Encrypted = name != "" || c.AlwaysEncrypt
	}
	e.Set(KMSKey, name)
}
