# Settings for "tierq serve --config FILE". Every line shows the default; remove the # to change it.
# A flag or a TIERQ_* variable beats this file. See docs/settings.md.

# Keep all data in this folder.
# It is made if missing, and must be empty or tierq's own.
# A relative path starts at the working directory.
#data-dir: data

# Serve HTTP on this HOST:PORT.
# Only loopback addresses are allowed.
# Port 0 picks a free port, which the log names.
#listen: 127.0.0.1:9324

# Use the Redis at this URL instead of a private one.
# The scheme is redis, rediss or unix.
# A server that could lose a confirmed write is refused.
# Give a URL with a password in the variable or the file, since other users can see flags.
#redis-url: ""

# Run this program as the private Redis.
# By default, redis-server or valkey-server from PATH.
# It must be version 7 or later.
#redis-program: ""

# Keep tierq and its Redis together under this size.
# At least 160MiB.
# The hot tier's size is a share of it.
#memory: 512MiB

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
# Five fields such as "0 3 * * *", or "@daily", or "@every 10m".
# A queue may set its own.
#archive-schedule: "@hourly"

# A new queue hides a received message for this duration.
# Existing queues keep their value.
#default-visibility: 30s

# A new queue keeps acknowledged messages for this duration after they were sent.
# Existing queues keep their value.
#default-history: 0s

# Log at this level and above.
# One of debug, info, warn and error.
#log-level: info

# Log to standard error in this format.
# Either text or json.
#log-format: text
