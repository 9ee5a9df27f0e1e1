package wire

// PeerPath is where the nodes of a cluster call each other. The name of an operation follows it.
const PeerPath = "/cluster/v1/"

// Cluster is the state of a cluster.
type Cluster struct {
	Nodes       []ClusterNode `json:"nodes"`
	Shards      []Shard       `json:"shards"`
	RedisGroups []RedisGroup  `json:"redis_groups"`
	Pins        []Pin         `json:"pins"`
	MovesLeft   int           `json:"moves_left"`     // shards that are not yet served where they are wanted
	Held        bool          `json:"rebalance_held"` // the answering node is outside its rebalancing window
}

// ClusterNode is a node that has joined, and has not been removed since.
type ClusterNode struct {
	Name      string `json:"name"`
	URL       string `json:"url"`
	Answering bool   `json:"answering"`
	Draining  bool   `json:"draining"`
	Down      bool   `json:"down"` // it has left, although it was not drained
	Shards    int    `json:"shards"`
	Etcd      bool   `json:"etcd"` // it runs a member of etcd that has a vote
}

// RedisGroup is the nodes whose Redis servers hold the hot tier of some shards.
type RedisGroup struct {
	Name    string   `json:"name"`
	Primary string   `json:"primary"`
	Servers []string `json:"servers"`
	InSync  []string `json:"in_sync"` // those that have every confirmed write
}

// Shard is a group of partitions that moves between nodes as one.
type Shard struct {
	Name       string `json:"name"`
	Owner      string `json:"owner"`
	Wanted     string `json:"wanted"`
	RedisGroup string `json:"redis_group"`
	Serving    bool   `json:"serving"`
	Partitions int    `json:"partitions"`
	Moving     int64  `json:"moving"` // messages on their way to another queue
	Error      string `json:"error,omitzero"`
}

// Pin keeps a tenant's queues, or one of them, on a node.
type Pin struct {
	Tenant string   `json:"tenant"`
	Queue  string   `json:"queue,omitzero"`
	Node   string   `json:"node"`
	Shards []string `json:"shards"`
}

// PinRequest sets a pin or, with no node, removes it.
type PinRequest struct {
	Tenant         string `json:"tenant"`
	Queue          string `json:"queue,omitzero"`
	Node           string `json:"node,omitzero"`
	WithNeighbours bool   `json:"with_neighbours,omitzero"` // other queues in the same shards may move too
}

// Partition says where a part of a queue is.
type Partition struct {
	Shard string `json:"shard"`
	Owner string `json:"owner"`
}
