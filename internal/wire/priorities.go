package wire

import "encoding/json"

// MaxPriority is the priority of the most urgent messages. The default is zero.
const MaxPriority = 9

// PriorityDepths is how many live messages have each priority. In JSON it is an object that leaves out the priorities with none.
type PriorityDepths [MaxPriority + 1]int64

// DepthsToShow returns the depths, or the zero value if no message has a priority above zero. Replies leave that value out.
func DepthsToShow(depths PriorityDepths) PriorityDepths {
	if depths == (PriorityDepths{depths[0]}) {
		return PriorityDepths{}
	}
	return depths
}

// MarshalJSON writes the object.
func (d PriorityDepths) MarshalJSON() ([]byte, error) {
	object := map[int]int64{}
	for priority, depth := range d {
		if depth != 0 {
			object[priority] = depth
		}
	}
	return json.Marshal(object)
}

// UnmarshalJSON reads the object.
func (d *PriorityDepths) UnmarshalJSON(data []byte) error {
	var object map[int]int64
	err := json.Unmarshal(data, &object)
	for priority := range d {
		d[priority] = object[priority]
	}
	return err
}
