# One node. See docs/production/containers.md.
name: tierq

services:
  tierq:
    build: .
    environment:
      TIERQ_ROOT_TOKEN: ${TIERQ_ROOT_TOKEN:?set it to a long random secret, such as from openssl rand -hex 24}
      TIERQ_KEYS: ${TIERQ_KEYS:-}
      TIERQ_MEMORY: ${TIERQ_MEMORY:-512MiB}
      TIERQ_DEFINITIONS: /etc/tierq/definitions.yaml
    ports:
      # Plain HTTP, so for this machine only. Put a TLS proxy in front for others.
      - 127.0.0.1:9324:9324
    volumes:
      - data:/data
      # The queues and topics to create or update at each start.
      - ./configs/definitions.yaml:/etc/tierq/definitions.yaml:ro
    restart: unless-stopped
    # Reaps the child that a killed Redis leaves behind.
    init: true
    # Docker's 10 s would cut a clean stop short.
    stop_grace_period: 60s
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  data:
