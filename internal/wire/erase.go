package wire

// EraseRequest names the messages to erase: by their ids, or else by their group.
type EraseRequest struct {
	IDs   []string `json:"ids,omitzero"`
	Group string   `json:"group,omitzero"`
}
