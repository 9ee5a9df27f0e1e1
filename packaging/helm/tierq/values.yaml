# See docs/production/containers.md.

# Required: the image that you built from tierq's Dockerfile, such as my-registry/tierq:1.2.3.
image: ""
imagePullSecrets: []

# Required: a Secret of yours in the same namespace.
secretName: ""
# The settings that are read from that Secret, each from the key of its name.
# Add keys, encryption-key or cluster-secret if you use them.
secretSettings: [root-token]

# One node, or a cluster of three or more. A single node cannot be scaled into a cluster.
replicas: 1
# How many of a cluster's first pods run etcd: 3 or 5. Do not change it later.
peers: 3

# The bucket, such as s3://BUCKET/PREFIX?region=eu-west-1. A cluster needs one. Unless the URL has
# credentials=instance, the Secret needs a key aws-credentials in the format of ~/.aws/credentials.
coldURL: ""

# A Secret of the type kubernetes.io/tls. Without one, clients use plain HTTP.
tlsSecretName: ""

# This is tierq's memory setting, and also the container's request. The limit is a quarter more, for the kernel's socket buffers.
memory: 1Gi
# A request. There is no limit, since a throttled node can be taken for a dead one.
cpu: 500m

storage:
  size: 20Gi
  # Empty means the default class.
  className: ""

# Any other settings, as in tierq's settings file. They go in a ConfigMap, so secret ones are refused.
settings:
  log-format: json

# The queues and topics to create or update at each start, as in a definitions file.
definitions: {}

service:
  type: ClusterIP
  annotations: {}

# By default, no two pods of a cluster share a machine. A value here replaces that rule.
affinity: {}
nodeSelector: {}
tolerations: []
podAnnotations: {}
# A service account of yours, such as one that has a role for the bucket.
serviceAccountName: ""
