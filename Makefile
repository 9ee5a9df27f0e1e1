DATA_DIR ?= data
LISTEN ?= 127.0.0.1:9324
PREFIX ?= /usr/local

GO := scripts/with-go go
# bench/ is a module of its own and needs no cgo.
IN_BENCH := cd bench && PATH="$(CURDIR)/.tools/go/bin:$$PATH"
LINT := $(CURDIR)/.tools/lint/bin/golangci-lint
# A cache that two checkouts share gives one the findings of the other, under paths that no exclusion matches.
export GOLANGCI_LINT_CACHE ?= $(CURDIR)/.tools/lint-cache
# Instrumenting the compression library would take a third of the storage tests' time.
RACE ?= -race -gcflags=github.com/klauspost/compress/...=-race=false
# The race detector would hold every process for a second at its exit.
export GORACE ?= atexit_sleep_ms=0
# No cached results: Go cannot see that a suite depends on the binary and the scripts it runs. No vet: the linter has it.
# Four packages run at once even on two cores, since each spends long waiting for its servers to start.
TEST_FLAGS := -count=1 -vet=off -p=4
# The suites run the binary, a browser, a whole cluster or large workloads, and go without the race detector.
IS_SUITE := /\/(cluster|placement|cmd\/tierq|repair|backup)$$/ || /\/test\// && !/\/(history|model|scenario)$$/
# These suites take longest and mostly wait, so they start first.
LONG_SUITES := ./test/console ./cmd/tierq ./cluster ./test/terraform
# These go without the race detector too: their tests mostly make one call at a time. So does bench/, for its many dependencies.
IS_SEQUENTIAL := /\/(api|api\/native|api\/sqs|amazon|sigv4|queue|filter|message|timespec|wire|definitions|config|history|model)$$/ || \
	/\/(cold|bucket|mirror|directory|etcd|catalog|rocks|metrics|check)$$/ && !/\/test\//
packages = $$($(GO) list ./... | awk '$(1)')

.PHONY: help run build install dist bench bench-redis bench-shapes test test-unit test-concurrent test-sequential test-suites test-faults test-cluster test-install test-compat cluster-demo lint setup

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-13s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

run: build ## Serve on 127.0.0.1:9324 from ./data (LISTEN, DATA_DIR and ARGS change that)
	exec bin/tierq serve --data-dir "$(DATA_DIR)" --listen "$(LISTEN)" $(ARGS)

build: setup ## Build bin/tierq
	$(GO) build -o bin/tierq ./cmd/tierq
	@ln -sf ../.tools/redis/bin/redis-server bin/tierq-redis # for a cluster, once "scripts/setup cluster" has fetched it

install: setup ## Install PREFIX/bin/tierq, with RocksDB linked in (PREFIX is /usr/local)
	scripts/with-go scripts/package install "$(DESTDIR)$(PREFIX)"

dist: ## Leave a .tar.gz and a .deb in dist/ (VERSION names the release)
	@scripts/setup dist
	scripts/with-go scripts/package dist

test: test-suites test-unit ## Install the SQS clients too, and run the next two (ARGS passes flags to go test)

test-unit: test-concurrent test-sequential ## Run the unit and scenario tests, the concurrent ones with the race detector (RACE= leaves it out)

test-concurrent:
	@scripts/setup test
	$(GO) test $(TEST_FLAGS) $(RACE) $(ARGS) $(call packages,!($(IS_SUITE) || $(IS_SEQUENTIAL)))

test-sequential:
	@scripts/setup test
	$(GO) test $(TEST_FLAGS) $(ARGS) $(call packages,$(IS_SEQUENTIAL))
	$(IN_BENCH) go test $(TEST_FLAGS) $(ARGS) ./...

test-suites: build ## Run the larger suites, on bin/tierq (ARGS=-race adds the race detector)
	@scripts/setup test
	TEST_TIERQ="$(CURDIR)/bin/tierq" $(GO) test $(TEST_FLAGS) $(ARGS) $(LONG_SUITES) $(call packages,$(IS_SUITE))

# A mount namespace of its own takes the disk images with it, however the run ends.
test-faults: ## As root: kill, cut the power, and fill and damage disks under load (ARGS: see docs/production/reliability.md)
	@scripts/setup faults
	$(GO) test -tags faults -exec 'unshare --mount' -count=1 -timeout 0 -v ./test/faults $(ARGS)

# In namespaces of its own, the run can reach no other network, and its hosts end with it.
test-cluster: ## As root: kill, pause and cut off the hosts of a cluster under load (ARGS: see test/cluster/doc.go)
	@scripts/setup cluster
	$(GO) test -tags faults -exec 'unshare --mount --net' -count=1 -timeout 0 -v ./test/cluster $(ARGS)
	$(if $(ARGS),,@scripts/setup test && $(GO) test -tags faults -count=1 -timeout 0 -run TestAgainstACluster ./test/sqs ./test/sns)
	$(if $(ARGS),,$(GO) test -tags faults -count=1 -timeout 0 -run TestRecovery ./cmd/tierq)

test-install: ## As root: install the last commit on a fresh Debian, and serve through nginx
	@scripts/setup install
	$(GO) test -tags install -count=1 -timeout 0 -v ./test/install $(ARGS)

test-compat: setup ## Hand a data folder between RocksDB 7.8, 9.10 and 11, and between Redis 7, 8 and Valkey (ARGS=rocksdb or redis)
	scripts/compat $(ARGS)

cluster-demo: build ## Run three nodes and an S3 server on loopback, until Ctrl-C
	@scripts/setup cluster
	exec scripts/cluster demo $(ARGS)

bin/bench: build
	@scripts/setup bench
	$(IN_BENCH) go build -o ../bin/bench .

bench-redis: bin/bench ## Compare tierq with Redis alone, on the core rows (ARGS chooses others)
	bin/bench --runs 1 $(or $(ARGS),--row core --system tierq --system redis)

bench: bin/bench ## Compare tierq with other queues (ARGS=--help lists the flags)
	$(IN_BENCH) go build -o ../.tools/ github.com/nats-io/nats-server/v2
	@if [ ! -e .tools/rabbitmq/bin/rabbitmq-server ] && command -v micromamba >/dev/null; then \
		echo "setup: installing RabbitMQ 4 from conda-forge into .tools"; \
		micromamba create -qy -p "$(CURDIR)/.tools/rabbitmq" --override-channels -c conda-forge 'rabbitmq-server=4'; fi
	bin/bench $(ARGS)

bench-shapes: build ## Hold memory, cost and fairness to their targets over many shapes of work (ARGS=--help lists the flags)
	$(IN_BENCH) go build -o ../.tools/ ./cmd/shapes
	.tools/shapes $(ARGS)

lint: ## Run golangci-lint, which includes go vet
	@scripts/setup lint
	scripts/with-go "$(LINT)" run ./...
	$(IN_BENCH) "$(LINT)" run ./...

setup: ## Install what is missing: a C++ compiler, RocksDB, Redis, Go
	@scripts/setup
