package wire

// CheckRequest asks for the check of a shard.
type CheckRequest struct {
	Mend bool `json:"mend,omitzero"` // first replace what is damaged in the bucket from the owner's disk, where that has it
}

// ShardCheck is the outcome of the check of a shard.
type ShardCheck struct {
	Shard    string   `json:"shard"`
	Messages int64    `json:"messages"` // live or in history
	Bytes    int64    `json:"bytes"`    // verified
	Findings []Damage `json:"findings"`
}

// Damage is one thing that a check found wrong.
type Damage struct {
	Kind     string   `json:"kind"`
	Files    []string `json:"files,omitzero"`
	Messages int64    `json:"messages"` // that are kept and cannot be read
	Text     string   `json:"text"`     // the cause, the files and the ids of those messages
}
