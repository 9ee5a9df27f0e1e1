# Settings for "tierq serve --config FILE". Every line shows the default; remove the # to change it.
# A flag or a TIERQ_* variable beats this file. See docs/reference/settings.md.

# Keep all data in this folder.
# It is created if it is missing, and must be empty or already a tierq data folder.
# A relative path starts at the working directory.
#data-dir: data

# Serve HTTP on this HOST:PORT.
# An address beyond loopback needs a credential.
# Port 0 picks a free port, which the log names.
#listen: 127.0.0.1:9324

# Use the Redis at this URL instead of a private one.
# The scheme is redis, rediss or unix.
# tierq refuses a Redis whose settings could lose a confirmed write.
# Give a URL with a password in the variable or the file, since other users can see flags.
#redis-url: ""

# Read redis-url from this file.
# It is read once, at start.
#redis-url-file: ""

# Run this program as the private Redis.
# By default, redis-server or valkey-server from PATH.
# It must be version 7 or later.
#redis-program: ""

# Keep archives in the S3-compatible bucket at this URL.
# Such as s3://bucket/prefix?region=eu-west-1; add endpoint=https://host:9000 for a server other than Amazon's.
# Credentials come from the usual AWS variables or file.
# By default, archives stay in the data folder.
#cold-url: ""

# Keep tierq and its Redis together under this size.
# At least 160MiB, or 320MiB in a cluster.
# The hot tier gets a share of it.
# With less than 288MiB, or 488MiB in a cluster, requests are limited to less than the usual 16MiB.
#memory: 512MiB

# Refuse sends when less than this size of disk is free.
# Consumers need that room to empty the queues.
# 0 means as much as memory, or a quarter of the file system if that is less.
#disk-reserve: 0

# Move messages from Redis to RocksDB after this duration.
# They move sooner when the hot tier fills.
# A queue may set its own.
#hot-age: 5m

# Archive messages once they are older than this duration.
# They move at the next time in archive-schedule.
# A queue may set its own.
#warm-age: 1d

# Archive at once when RocksDB holds more than this size of messages.
# It counts all queues together.
# 0 means no limit.
#warm-bytes: 0

# Archive on this cron schedule, in UTC.
# Five fields as in a crontab, such as "0 3 * * *", or "@daily", or "@every 10m".
# A queue may set its own.
#archive-schedule: "@hourly"

# Verify warm and cold once a week, reading at most this size a second.
# 0 turns the scrub off.
# With cold-url, each pass downloads the archive.
#scrub-rate: 4MiB

# A new queue hides a received message for this duration.
# Existing queues keep their value.
#default-visibility: 30s

# A new queue keeps acknowledged messages for this duration after they were sent.
# Existing queues keep their value.
#default-history: 0s

# Give this number of the most backed-up queues their own series at /metrics.
# Each such queue has 18 series, and as many topics and subscriptions have up to 9.
# Tenants' totals cover all queues, whatever this number is.
#metrics-queues: 100

# Log at this level and above.
# One of debug, info, warn and error.
#log-level: info

# Log to standard error in this format.
# Either text or json.
#log-format: text

# At start, create and update the queues and topics in this YAML file.
# A mistake in it stops the start.
# No message is dropped without definitions-prune.
#definitions: ""

# Apply the definitions in the tenant of this name.
# It must exist, or be named in keys.
#definitions-tenant: default

# If this switch is true, make the tenant exactly as the definitions say.
# Each start then deletes the queues and topics that the file lacks, with their messages, and applies a shorter retention or history.
#definitions-prune: false

# Trust the certificate authority in this PEM file for Redis.
# It applies to a rediss URL in redis-url or cluster-redis.
# Without it, the system's authorities are trusted.
#redis-ca: ""

# Authenticate to Redis with the certificate in this PEM file.
# With TLS, Redis asks for one by default.
# It is read again for each new connection.
#redis-cert: ""

# Read the private key of redis-cert from this PEM file.
# By default it is in the redis-cert file.
#redis-key: ""

# Take this token as the operator's credential.
# Every request then needs a credential.
# Give it in the variable or the file, since other users can see flags.
#root-token: ""

# Read root-token from this file.
# It is read once, at start.
#root-token-file: ""

# Accept these keys beside the stored ones.
# Each is "TENANT:ID:SECRET:SCOPE,SCOPE", with an optional ":PREFIX"; put spaces or line breaks between them.
# Give them in the variable or the file.
#keys: ""

# Read keys from this file.
# It is read once, at start.
#keys-file: ""

# Serve HTTPS with the certificate chain in this PEM file.
# It is read again when it changes.
#tls-cert: ""

# Read the certificate's private key from this PEM file.
# By default it is in the tls-cert file.
#tls-key: ""

# Believe the proxies at these addresses about whether a client used TLS.
# Each is an IP address or a range such as 10.0.0.0/24; put commas or spaces between them.
# Loopback is always trusted.
# It matters only to queues and topics that require TLS.
#trusted-proxies: ""

# Start SQS's queue URLs and SNS's unsubscribe URLs with this URL.
# By default they have the host that the caller used.
#public-url: ""

# Name this region in the ARNs of SQS and SNS.
# Requests may be signed for any region.
#region: us-east-1

# Encrypt every queue and topic if this switch is true.
# Those that exist are converted.
# Otherwise only those that ask for it are encrypted.
#encrypt: false

# Protect the data keys with this master key, which tierq never stores.
# "tierq encryption new-key" prints one.
# To rotate, put the new key before the old.
# By default tierq makes one, and keeps it with the data.
#encryption-key: ""

# Read encryption-key from this file.
# It is read once, at start.
#encryption-key-file: ""

# Give this answer, true or false, when SQS clients ask about a queue that tierq does not encrypt.
# Say true only if the disks and the bucket are encrypted.
#storage-encrypted: false

# Be a node of the cluster whose first nodes are at these URLs.
# Name three or five, such as http://a:9324,http://b:9324,http://c:9324.
# Those run etcd, and further nodes join with the same list.
# A cluster also needs cold-url and root-token.
#cluster-peers: ""

# Prove this node to the others with the first of these secrets, and accept any of them.
# By default it is the root-token.
# Several let you replace it one node at a time.
#cluster-secret: ""

# Read cluster-secret from this file.
# It is read once, at start.
#cluster-secret-file: ""

# Use the etcd at these URLs instead of running one.
# Give every member, such as https://USER:PASSWORD@a:2379,https://b:2379.
#cluster-etcd: ""

# Read cluster-etcd from this file.
# It is read once, at start.
#cluster-etcd-file: ""

# Trust the certificate authority in this PEM file for etcd.
# Without it, the system's authorities are trusted.
#cluster-etcd-ca: ""

# Authenticate to etcd with the certificate in this PEM file.
# The file holds the private key too.
#cluster-etcd-cert: ""

# Have "tierq cluster upgrade" read the Redis groups at these URLs.
# They are those of a cluster of the first release.
# A node refuses to start with this setting.
#cluster-redis: ""

# Read cluster-redis from this file.
# It is read once, at start.
#cluster-redis-file: ""

# Belong to the cluster of this name.
# Clusters with different names can share a bucket and an outside etcd.
#cluster-name: tierq

# Give the node this name in the cluster.
# The default is the host in its URL, with the port unless that is 9324.
# A data folder keeps its name.
#cluster-node: ""

# Have other nodes call this one at this URL.
# It must lead straight to the node, through no HTTP proxy.
# By default a node finds itself in cluster-peers, or else uses the address that it listens on, with the host's name in place of 0.0.0.0.
#cluster-url: ""

# Create the cluster with this number of shards.
# It cannot change later.
# Allow about eight for each node that the cluster may come to have.
#cluster-shards: 16

# When rebalancing, hand over at most one shard in this duration.
# A node that is stopping hands over all of its shards at once.
#rebalance-every: 2s

# Rebalance only in the minutes that this cron schedule names.
# It is in UTC: "* 2-4 * * *" is from 02:00 to 04:59.
# Failover, draining and stopping do not wait for it.
#rebalance-window: ""
