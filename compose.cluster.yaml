# Three nodes and a bucket on one machine, for trying a cluster. See docs/production/containers.md.
name: tierq-cluster

x-bucket-keys: &bucket-keys
  AWS_ACCESS_KEY_ID: tierq
  AWS_SECRET_ACCESS_KEY: ${BUCKET_SECRET:?set it to a long random secret, such as from openssl rand -hex 24}

# Each node finds itself among the peers, and takes its name from there.
x-node: &node
  build: .
  environment:
    <<: *bucket-keys
    TIERQ_ROOT_TOKEN: ${TIERQ_ROOT_TOKEN:?set it to a long random secret, such as from openssl rand -hex 24}
    TIERQ_KEYS: ${TIERQ_KEYS:-}
    TIERQ_MEMORY: ${TIERQ_MEMORY:-512MiB}
    TIERQ_DEFINITIONS: /etc/tierq/definitions.yaml
    TIERQ_CLUSTER_PEERS: http://node1:9324,http://node2:9324,http://node3:9324
    TIERQ_COLD_URL: s3://tierq/cluster?endpoint=http://s3:8333
  depends_on:
    create-bucket: {condition: service_completed_successfully}
  restart: unless-stopped
  # Reaps the child that a killed Redis leaves behind.
  init: true
  # Docker's 10 s would cut a handover short.
  stop_grace_period: 60s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-definitions: &definitions ./configs/definitions.yaml:/etc/tierq/definitions.yaml:ro

# The ports have plain HTTP, so they are for this machine only.
services:
  node1:
    <<: *node
    ports: ["127.0.0.1:9324:9324"]
    volumes: ["node1:/data", *definitions]
  node2:
    <<: *node
    ports: ["127.0.0.1:9325:9324"]
    volumes: ["node2:/data", *definitions]
  node3:
    <<: *node
    ports: ["127.0.0.1:9326:9324"]
    volumes: ["node3:/data", *definitions]

  s3:
    image: chrislusf/seaweedfs:4.18
    # Only its S3 port checks keys, so the others stay inside the container.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none
      -master.volumeSizeLimitMB=1024 -volume.max=0 -filer -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment: *bucket-keys
    volumes: ["s3:/data"]
    restart: unless-stopped

  create-bucket:
    build: .
    environment: *bucket-keys
    depends_on: [s3]
    healthcheck: {disable: true}
    entrypoint: [sh, -c]
    command:
      - |
        call() {
          curl -fsS --noproxy '*' --max-time 20 --aws-sigv4 aws:amz:us-east-1:s3 -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' \
            --user "$$AWS_ACCESS_KEY_ID:$$AWS_SECRET_ACCESS_KEY" "$$@" http://s3:8333/tierq
        }
        for try in $$(seq 120); do call --head || call -X PUT && exit; sleep 1; done
        exit 1

volumes:
  node1:
  node2:
  node3:
  s3:
