package wire

// Encryption describes a server's keys. It holds none of them.
type Encryption struct {
	Everywhere    bool   `json:"everywhere"`          // the setting encrypt is on
	DataKeys      int    `json:"data_keys"`           // zero until something asks for encryption
	MasterKey     string `json:"master_key,omitzero"` // "supplied" by the operator, or "generated" and stored by tierq
	NeedsRotation bool   `json:"needs_rotation"`      // the first key in encryption-key is not yet the master key
}
