version: "2"

run:
  allow-parallel-runners: true
  build-tags: [faults]

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gocognit, gocritic, misspell, nolintlint, revive, unparam]
  settings:
    gocognit:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports point one way: message < queue, the tiers, index < mover < broker < cluster, api.
    # The API reaches a cluster only through interfaces.
    depguard:
      rules:
        grocksdb:
          files: ["$all", "!**/internal/rocks/*.go"]
          deny:
            - pkg: github.com/linxGnu/grocksdb
              desc: use internal/rocks
        message:
          list-mode: lax
          files: ["**/message/*.go", "!$test"]
          deny: &ours
            - pkg: github.com/tierq/tierq
              desc: this layer may import only the packages listed for it in .golangci.yml
        rocks:
          list-mode: lax
          files: ["**/internal/rocks/*.go", "!$test"]
          deny: *ours
        queue:
          list-mode: lax
          files: ["**/queue/*.go", "!$test"]
          deny: *ours
          allow:
            - github.com/tierq/tierq/message
            - github.com/tierq/tierq/internal/ordered
            - github.com/tierq/tierq/internal/stored
        hot:
          list-mode: lax
          files: ["**/hot/*.go", "!$test"]
          deny: *ours
          allow:
            - github.com/tierq/tierq/message
            - github.com/tierq/tierq/internal/ordered
            - github.com/tierq/tierq/internal/stored
        cold:
          list-mode: lax
          files: ["**/cold/*.go", "!$test"]
          deny: *ours
          allow:
            - github.com/tierq/tierq/message
            - github.com/tierq/tierq/internal/ordered
            - github.com/tierq/tierq/internal/stored
        warm:
          list-mode: lax
          files: ["**/warm/*.go", "!$test"]
          deny: *ours
          allow:
            - github.com/tierq/tierq/message
            - github.com/tierq/tierq/internal/ordered
            - github.com/tierq/tierq/internal/stored
            - github.com/tierq/tierq/internal/rocks
        index:
          list-mode: lax
          files: ["**/index/*.go", "!$test"]
          deny: *ours
          allow:
            - github.com/tierq/tierq/message
            - github.com/tierq/tierq/internal/ordered
            - github.com/tierq/tierq/internal/stored
            - github.com/tierq/tierq/internal/rocks
        mover:
          list-mode: lax
          files: ["**/mover/*.go", "!$test"]
          deny: *ours
          allow:
            - github.com/tierq/tierq/message
            - github.com/tierq/tierq/internal/ordered
            - github.com/tierq/tierq/internal/stored
            - github.com/tierq/tierq/internal/rocks
            - github.com/tierq/tierq/hot
            - github.com/tierq/tierq/warm
            - github.com/tierq/tierq/cold
            - github.com/tierq/tierq/index
        broker:
          list-mode: lax
          files: ["**/broker/*.go", "!$test"]
          deny: *ours
          allow:
            - github.com/tierq/tierq/message
            - github.com/tierq/tierq/internal/ordered
            - github.com/tierq/tierq/internal/stored
            - github.com/tierq/tierq/internal/rocks
            - github.com/tierq/tierq/hot
            - github.com/tierq/tierq/warm
            - github.com/tierq/tierq/cold
            - github.com/tierq/tierq/index
            - github.com/tierq/tierq/queue
            - github.com/tierq/tierq/mover
        check:
          list-mode: lax
          files: ["**/check/*.go", "!$test"]
          deny: *ours
          allow:
            - github.com/tierq/tierq/message
            - github.com/tierq/tierq/internal/rocks
            - github.com/tierq/tierq/hot
            - github.com/tierq/tierq/warm
            - github.com/tierq/tierq/cold
            - github.com/tierq/tierq/index
            - github.com/tierq/tierq/mover
            - github.com/tierq/tierq/broker
        repair:
          list-mode: lax
          files: ["**/repair/*.go", "!$test"]
          deny: *ours
          allow:
            - github.com/tierq/tierq/message
            - github.com/tierq/tierq/internal/rocks
            - github.com/tierq/tierq/hot
            - github.com/tierq/tierq/warm
            - github.com/tierq/tierq/cold
            - github.com/tierq/tierq/index
            - github.com/tierq/tierq/mover
            - github.com/tierq/tierq/broker
            - github.com/tierq/tierq/queue
            - github.com/tierq/tierq/access
            - github.com/tierq/tierq/check
        watch:
          list-mode: lax
          files: ["**/watch/*.go", "!$test"]
          deny: *ours
          allow:
            - github.com/tierq/tierq/message
            - github.com/tierq/tierq/internal/wire
            - github.com/tierq/tierq/internal/disk
            - github.com/tierq/tierq/index
            - github.com/tierq/tierq/queue
            - github.com/tierq/tierq/mover
            - github.com/tierq/tierq/broker
            - github.com/tierq/tierq/check
        access:
          list-mode: lax
          files: ["**/access/*.go", "!$test"]
          deny: *ours
          allow:
            - github.com/tierq/tierq/message
            - github.com/tierq/tierq/internal/ordered
            - github.com/tierq/tierq/internal/stored
        cluster:
          list-mode: lax
          files: ["**/cluster/*.go", "!**/test/cluster/*.go", "!$test"]
          deny: *ours
          allow:
            - github.com/tierq/tierq/message
            - github.com/tierq/tierq/internal/stored
            - github.com/tierq/tierq/internal/rocks
            - github.com/tierq/tierq/internal/wire
            - github.com/tierq/tierq/internal/backup
            - github.com/tierq/tierq/hot
            - github.com/tierq/tierq/cold
            - github.com/tierq/tierq/index
            - github.com/tierq/tierq/queue
            - github.com/tierq/tierq/mover
            - github.com/tierq/tierq/broker
            - github.com/tierq/tierq/access
            - github.com/tierq/tierq/cluster/
        directory:
          list-mode: lax
          files: ["**/cluster/directory/*.go", "!$test"]
          deny: *ours
          allow:
            - github.com/tierq/tierq/message
            - github.com/tierq/tierq/internal/ordered
            - github.com/tierq/tierq/internal/stored
            - github.com/tierq/tierq/queue
        mirror:
          list-mode: lax
          files: ["**/cluster/mirror/*.go", "!$test"]
          deny: *ours
          allow:
            - github.com/tierq/tierq/message
            - github.com/tierq/tierq/internal/stored
            - github.com/tierq/tierq/internal/rocks
            - github.com/tierq/tierq/hot
            - github.com/tierq/tierq/cold
        peer:
          list-mode: lax
          files: ["**/cluster/peer/*.go", "!$test"]
          deny: *ours
          allow:
            - github.com/tierq/tierq/internal/wire
            - github.com/tierq/tierq/broker
        placement:
          list-mode: lax
          files: ["**/cluster/placement/*.go", "!$test"]
          deny: *ours
        client:
          list-mode: lax
          files: ["**/client/*.go", "!$test"]
          deny: *ours
          allow:
            - github.com/tierq/tierq/internal/wire
        api:
          list-mode: lax
          files: ["**/api/**", "!$test"]
          deny: *ours
          allow:
            - github.com/tierq/tierq/api
            - github.com/tierq/tierq/watch
            - github.com/tierq/tierq/message
            - github.com/tierq/tierq/queue
            - github.com/tierq/tierq/broker
            - github.com/tierq/tierq/access
            - github.com/tierq/tierq/internal/wire
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
