package directory

import (
	"slices"

	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/queue"
)

// The keys, below /tierq/<cluster>/. Values are CBOR. See docs/internals/formats/cluster.md.
const (
	identityKey = "identity"
	versionKey  = "version" // written by every change
	keyringKey  = "keyring"
	suspendKey  = "suspend" // a recovery has yet to suspend the keys
	backupKey   = "backup"  // the instant of the newest finished one

	memberKey    = "member/"  // + node; ends with its lease
	nodeKey      = "node/"    // + node; stays until the operator removes it
	ownerKey     = "owner/"   // + shard; ends with the owner's lease
	drainKey     = "drain/"   // + node
	shardKey     = "shard/"   // + shard
	pinKey       = "pin/"     // + tenant/queue, or tenant/
	queueKey     = "queue/"   // + tenant/queue
	tombstoneKey = "gone/"    // + partition id
	accessKey    = "access/"  // + the name of a record of package auth
	useKey       = "used/"    // + the id of a key of package auth
	groupKey     = "group/"   // + the name of a Redis group
	suspectKey   = "suspect/" // + node; ends with the lease that it names

	subscriptionKey = "subscription/" // + tenant/topic/subscription
)

// Format is the format of the cluster's records that this release writes, and the newest that it reads.
const Format = 2

// Identity is set by the node that founds an era.
type Identity struct {
	Format int    `cbor:"1,keyasint"`
	Secret string `cbor:"2,keyasint"` // proves a call from another node
	Shards int    `cbor:"3,keyasint"`
	Bucket string `cbor:"4,keyasint"`
	Era    int    `cbor:"5,keyasint,omitempty"` // see package era
}

// A Member is a live node. Its Lease is new each time that the node joins.
type Member struct {
	Name    string `cbor:"1,keyasint"`
	URL     string `cbor:"2,keyasint"`
	Leaving bool   `cbor:"3,keyasint,omitempty"`
	Format  int    `cbor:"4,keyasint,omitempty"` // the newest that it reads; zero: 1
	// MasterKeys has the ids of the master keys that the operator has given the node.
	MasterKeys string `cbor:"5,keyasint,omitempty"`
	Folder     string `cbor:"6,keyasint,omitempty"` // the id of its data folder, which only one process can have open
	Lease      int64  `cbor:"-"`
}

// Owner is the node that has a shard. The zero value means that no node does.
type Owner struct {
	Node  string `cbor:"1,keyasint"`
	Lease int64  `cbor:"-"`
	Grant int64  `cbor:"-"` // the fencing token: the era and the revision of this record, so it rises with every change of owner
}

// A Shard is one broker's stores: a Redis namespace and a folder of the bucket.
type Shard struct {
	Name    string `cbor:"1,keyasint"`
	Store   string `cbor:"2,keyasint"`           // random; part of its names in Redis and the bucket
	Group   string `cbor:"3,keyasint"`           // the name of its Redis group
	Started bool   `cbor:"4,keyasint,omitempty"` // it has been served, so a Redis without its manifest has lost data
	Seen    uint64 `cbor:"5,keyasint,omitempty"` // a commit that Redis confirmed and later lost
	// Recovery is set from when the operator accepts a loss until an owner has recovered the shard. See package loss.
	Recovery string `cbor:"20,keyasint,omitempty"`

	Upgrading bool `cbor:"21,keyasint,omitempty"` // the bucket has its hot tier, which its owner has yet to load
}

// Pin keeps a tenant's queues on a node, or else the queue and the topic that users know by one name.
type Pin struct {
	Tenant string   `cbor:"1,keyasint"`
	Queue  string   `cbor:"2,keyasint,omitempty"`
	Node   string   `cbor:"3,keyasint"`
	Shards []string `cbor:"4,keyasint,omitempty"`
}

// Queue is an entry of the catalog. Readers share it, so it is replaced and never modified.
type Queue struct {
	Tenant     string         `cbor:"1,keyasint"`
	Name       string         `cbor:"2,keyasint"`
	Settings   queue.Settings `cbor:"3,keyasint"`
	Parts      []Part         `cbor:"4,keyasint"`
	CreatedAt  message.Time   `cbor:"5,keyasint"`
	ModifiedAt message.Time   `cbor:"6,keyasint"`
	Revision   int64          `cbor:"-"`

	// TopicIDs has, for each partition of a subscription, the id of the topic's partition that it reads.
	TopicIDs []message.QueueID `cbor:"7,keyasint,omitempty"`
	// Prioritized says that a partitioned queue or topic has been given a message with a priority. It is never cleared.
	Prioritized bool `cbor:"20,keyasint,omitempty"`
}

// Ref identifies the queue by its first partition.
func (q *Queue) Ref() message.QueueRef { return q.PartRef(0) }

// PartRef is a partition's identity in its shard.
func (q *Queue) PartRef(i int) message.QueueRef {
	return message.QueueRef{ID: q.Parts[i].ID, Tenant: q.Tenant, Name: q.Name}
}

// PartOf returns the number of the partition with that id, or -1.
func (q *Queue) PartOf(id message.QueueID) int {
	return slices.IndexFunc(q.Parts, func(p Part) bool { return p.ID == id })
}

// IssuerOf returns the number of the partition whose messages' ids start with id, or -1.
func (q *Queue) IssuerOf(id message.QueueID) int {
	if q.IsSubscription() {
		return slices.Index(q.TopicIDs, id)
	}
	return q.PartOf(id)
}

// A Part is a partition of a queue, and also the tombstone of a deleted one. A shard deletes a partition only if it finds a
// tombstone, never because the catalog lacks the queue: an etcd restored from a backup must not cause messages to be deleted.
type Part struct {
	ID    message.QueueID `cbor:"1,keyasint"`
	Shard string          `cbor:"2,keyasint"`
}

func nameKey(tenant, name string) string { return tenant + "/" + name }
