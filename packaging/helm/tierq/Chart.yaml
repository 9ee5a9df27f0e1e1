apiVersion: v2
name: tierq
description: A message queue server with an SQS-compatible API, as one node or a cluster
type: application
version: 0.1.0
kubeVersion: ">=1.25.0-0"
