version: "2"

run:
  allow-parallel-runners: true
  build-tags: [faults, install]

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, forbidigo, gocognit, gocritic, misspell, nolintlint, revive, unparam]
  settings:
    # A test that lets time pass and then finds nothing changed passes on any slow machine.
    forbidigo:
      forbid:
        - pattern: ^(time\.(Sleep|After)|chromedp\.Sleep|(assert|require)\.Neverf?)$
          msg: wait for a state or a marker event, or set the clock. If this only paces or bounds a wait, say so with nolint.
    gocognit:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
    # Each top-level folder is one floor. It may import itself and the floors listed for it, which all come before it.
    depguard:
      rules:
        grocksdb:
          files: ["$all", "!${config-path}/internal/rocks/*.go"]
          deny:
            - pkg: github.com/linxGnu/grocksdb
              desc: use internal/rocks
        internal:
          <<: &floor
            list-mode: lax
            deny:
              - pkg: github.com/tierq/tierq
                desc: a folder may import only the floors listed for it in .golangci.yml
          files: ["${config-path}/internal/**.go", "!$test"]
          allow: [&internal github.com/tierq/tierq/internal]
        client:
          <<: *floor
          files: ["${config-path}/client/**.go", "!$test"]
          allow: [&client github.com/tierq/tierq/client, *internal]
        message:
          <<: *floor
          files: ["${config-path}/message/**.go", "!$test"]
          allow: [&message github.com/tierq/tierq/message, *internal]
        auth:
          <<: *floor
          files: ["${config-path}/auth/**.go", "!$test"]
          allow: [&auth github.com/tierq/tierq/auth, *internal, *message]
        queue:
          <<: *floor
          files: ["${config-path}/queue/**.go", "!$test"]
          allow: [&queue github.com/tierq/tierq/queue, *internal, *message]
        hot:
          <<: *floor
          files: ["${config-path}/hot/**.go", "!$test"]
          allow: [&hot github.com/tierq/tierq/hot, *internal, *message]
        warm:
          <<: *floor
          files: ["${config-path}/warm/**.go", "!$test"]
          allow: [&warm github.com/tierq/tierq/warm, *internal, *message]
        cold:
          <<: *floor
          files: ["${config-path}/cold/**.go", "!$test"]
          allow: [&cold github.com/tierq/tierq/cold, *internal, *message]
        index:
          <<: *floor
          files: ["${config-path}/index/**.go", "!$test"]
          allow: [&index github.com/tierq/tierq/index, *internal, *message]
        mover:
          <<: *floor
          files: ["${config-path}/mover/**.go", "!$test"]
          allow: [&mover github.com/tierq/tierq/mover, *internal, *message, *hot, *warm, *cold, *index]
        broker:
          <<: *floor
          files: ["${config-path}/broker/**.go", "!$test"]
          allow: [&broker github.com/tierq/tierq/broker, *internal, *message, *hot, *warm, *cold, *index, *queue, *mover]
        recovery:
          <<: *floor
          files: ["${config-path}/recovery/**.go", "!$test"]
          allow: [&recovery github.com/tierq/tierq/recovery, *internal, *message, *hot, *warm, *cold, *index, *queue, *auth, *mover, *broker]
        metrics:
          <<: *floor
          files: ["${config-path}/metrics/**.go", "!$test"]
          allow: [&metrics github.com/tierq/tierq/metrics, *internal, *message, *hot, *warm, *cold, *index, *queue, *mover, *broker, *recovery]
        cluster:
          <<: *floor
          files: ["${config-path}/cluster/**.go", "!$test"]
          allow: [&cluster github.com/tierq/tierq/cluster, *internal, *message, *hot, *warm, *cold, *index, *queue, *auth, *mover, *broker, *recovery]
        api:
          <<: *floor
          files: ["${config-path}/api/**.go", "!$test"]
          allow: [&api github.com/tierq/tierq/api, *internal, *message, *queue, *auth, *broker, *metrics]
        server:
          <<: *floor
          files: ["${config-path}/server/**.go", "!$test"]
          allow: [&server github.com/tierq/tierq/server, *internal, *message, *hot, *warm, *cold, *index, *queue, *auth, *mover, *broker, *recovery, *metrics, *cluster, *api]
        cmd:
          <<: *floor
          files: ["${config-path}/cmd/**.go", "!$test"]
          allow: [&cmd github.com/tierq/tierq/cmd, *internal, *message, *hot, *warm, *cold, *index, *client, *auth, *recovery, *cluster, *api, *server]
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path-except: _test\.go$|^test/
      # In these suites a sleep is how long a fault lasts, or the pace of the load.
      - linters: [forbidigo]
        path: ^test/(faults|cluster|workload)/
      # A loop that polls for a state pauses between its looks.
      - linters: [forbidigo]
        source: ^\s*for .*; time\.Sleep\(.*\) \{$

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
