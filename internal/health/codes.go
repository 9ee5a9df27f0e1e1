package health

import "github.com/tierq/tierq/internal/wire"

// Code names a kind of problem. Alerts and scripts depend on the names.
type Code string

// The codes. docs/production/health.md lists them too.
const (
	StorageFault       Code = "storage_fault"
	RedisDown          Code = "redis_down"
	JournalFull        Code = "journal_full"
	OutOfFiles         Code = "out_of_files"
	OutOfTouch         Code = "out_of_touch"
	Stopping           Code = "stopping"
	RedisGroupDown     Code = "redis_group_down"
	ShardUnserved      Code = "shard_unserved"
	DiskFull           Code = "disk_full"
	BucketDown         Code = "bucket_down"
	CheckpointsFailing Code = "checkpoints_failing"
	Damaged            Code = "damaged"
	ScrubFoundDamage   Code = "scrub_found_damage"
	CatalogNotSaved    Code = "catalog_not_saved"
	NodeDown           Code = "node_down"
	RedisGroupShort    Code = "redis_group_short"
	EtcdShort          Code = "etcd_short"
	ConnectionsFull    Code = "connections_full"
	DiskLow            Code = "disk_low"
	ScheduleFailing    Code = "schedule_failing"
	ArchiveFailing     Code = "archive_failing"
	MovesFailing       Code = "moves_failing"
	MoverBehind        Code = "mover_behind"
	KeyringBehind      Code = "keyring_behind"
)

// Kind is what all problems of one Code have in common.
type Kind struct {
	Code     Code
	Severity string
	Wide     bool // it concerns the whole server, so every node of a cluster finds it

	unready bool // clients should go to another node, so /readyz fails
	action  string
	effect  effect // the zero value means that tenants are not told
}

// An effect is what a tenant is told in place of a problem, whose own code and cause would show the server's insides.
type effect struct {
	code  Code
	cause string // empty: the finding's own, which must belong to that tenant
}

const tenantAction = "If this lasts, tell the server's operator."

var (
	allRefused  = effect{"unavailable", "The server is refusing calls."}
	someRefused = effect{"unavailable", "Calls on some queues may wait, and then be refused."}
)

// Kinds lists every kind of problem, the gravest first.
var Kinds = []Kind{
	{
		Code: StorageFault, Severity: wire.SeverityCritical, unready: true, effect: allRefused,
		action: "Start the server again. If it refuses, its message says what to repair.",
	},
	{
		Code: RedisDown, Severity: wire.SeverityCritical, unready: true, effect: allRefused,
		action: "Check that Redis runs and can write to its disk. Calls are refused until it answers.",
	},
	{
		Code: JournalFull, Severity: wire.SeverityCritical, unready: true, effect: allRefused,
		action: "Check the disk under the data folder. Changes are refused until a checkpoint succeeds.",
	},
	{
		Code: OutOfFiles, Severity: wire.SeverityCritical, unready: true, effect: allRefused,
		action: "Raise the limit of open files, or stop the program that has used them up.",
	},
	{
		Code: OutOfTouch, Severity: wire.SeverityCritical, unready: true, effect: allRefused,
		action: "Check that most of the nodes in cluster-peers run, and that the node reaches them.",
	},
	{
		Code: RedisGroupDown, Severity: wire.SeverityCritical, effect: someRefused,
		action: "Start the nodes that are down. If the disks of all that are in sync are lost, run \"tierq cluster recover\".",
	},
	{
		Code: ShardUnserved, Severity: wire.SeverityCritical, Wide: true, effect: someRefused,
		action: "Calls on the queues there wait, and are then refused. Check that the owner reaches Redis and the bucket. If only it cannot, stop it.",
	},
	{
		Code: DiskFull, Severity: wire.SeverityCritical, effect: effect{DiskFull, "Sends are refused for lack of room. Consumers are still served."},
		action: "Consume or purge messages, or add space. Sends resume by themselves.",
	},
	{
		Code: BucketDown, Severity: wire.SeverityCritical, effect: effect{"archive_unavailable", "Older messages may not be readable at the moment."},
		action: "Check the bucket, cold-url and the credentials. Until then, nothing is archived, and what is only there cannot be read.",
	},
	{
		Code: CheckpointsFailing, Severity: wire.SeverityCritical,
		action: "Check the disk under the data folder and, in a cluster, the bucket. Changes will be refused once the journal is full.",
	},
	{
		Code: Damaged, Severity: wire.SeverityCritical, Wide: true, effect: effect{code: Damaged},
		action: `Keep your backups. To find the files, run "tierq check" on a stopped single node, or "tierq cluster check".`,
	},
	{
		Code: ScrubFoundDamage, Severity: wire.SeverityCritical,
		action: `Keep your backups. To find the files, run "tierq check" on a stopped single node, or "tierq cluster check".`,
	},
	{
		Code: Stopping, Severity: wire.SeverityWarning, unready: true,
		action: "Send calls to another node.",
	},
	{
		Code: NodeDown, Severity: wire.SeverityWarning, Wide: true,
		action: `Start it, or wipe its data folder and run "tierq cluster remove NODE". Erasures fail until then.`,
	},
	{
		Code: CatalogNotSaved, Severity: wire.SeverityWarning,
		action: "Check the bucket. The save is tried again, and only a recovery of the cluster would miss those changes.",
	},
	{
		Code: RedisGroupShort, Severity: wire.SeverityWarning, Wide: true,
		action: "Start the nodes that are down, or a new one. Stop no other node of the group until they have caught up.",
	},
	{
		Code: EtcdShort, Severity: wire.SeverityWarning, Wide: true,
		action: "Start a node at each address in cluster-peers. Until then, the cluster survives the loss of fewer nodes.",
	},
	{
		Code: ConnectionsFull, Severity: wire.SeverityWarning, effect: effect{"overloaded", "New connections may be refused, or not kept open."},
		action: "Close idle clients, or raise that limit. Until then, new connections get one call each, and no long poll.",
	},
	{
		Code: DiskLow, Severity: wire.SeverityWarning,
		action: "Add space, or sort the queues by bytes to find what takes it.",
	},
	{
		Code: ScheduleFailing, Severity: wire.SeverityWarning, effect: effect{code: ScheduleFailing},
		action: "Remove that cause, or pause the schedule. This lasts until the schedule has sent a tick.",
	},
	{
		Code: ArchiveFailing, Severity: wire.SeverityWarning,
		action: "Check the archive's disk or bucket. Nothing is lost: messages stay in the warm tier, and the move is tried again.",
	},
	{
		Code: MovesFailing, Severity: wire.SeverityWarning,
		action: "Check the disk and the server's log. Nothing is lost, and the move is tried again.",
	},
	{
		Code: MoverBehind, Severity: wire.SeverityWarning,
		action: "Look at the latest moves, and at how busy the disk is. Nothing is lost, but the tier is filling.",
	},
	{
		Code: KeyringBehind, Severity: wire.SeverityWarning,
		action: "Check the disk and the bucket, and keep the earlier master key until this clears. The step is tried again.",
	},
}
