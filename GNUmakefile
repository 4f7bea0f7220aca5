# Guests need root, so what starts them goes through sudo. All else runs as you.
export CGO_ENABLED := 0
export PATH := $(CURDIR)/.tools/env/bin:$(PATH)
export PADDOCK_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/paddock
# A cached finding names the checkout in which it was made, and another checkout's exclusions then miss it.
export GOLANGCI_LINT_CACHE ?= $(CURDIR)/.tools/lint-cache

AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo) env "PATH=$(PATH)" "PADDOCK_CACHE=$(PADDOCK_CACHE)" "PADDOCK_BIN=$(CURDIR)/bin"
GO_TEST := go test -count=1 -exec '$(AS_ROOT)'
ON_GVISOR := go test -count=1 -exec '$(AS_ROOT) PADDOCK_TEST_DRIVER=gvisor'
# These suites would take many times as long under emulation.
HEAVY_SUITES := computer console consoleapi review
JS_TOOLS := tests/sdk/js/node_modules/.bin
# Where set-up puts Firecracker, on a machine whose KVM works.
FIRECRACKER_DIR ?= $(patsubst %/jailer,%,$(wildcard $(PADDOCK_CACHE)/firecracker/jailer))
NESTED = $(AS_ROOT) bin/tests/nested --firecracker-dir "$(FIRECRACKER_DIR)" --

.PHONY: run setup build provider install-provider dist images test-setup lint test test-microvm test-fleet test-terraform test-dist test-firecracker test-soak test-race fuzz test-all bench generate
.NOTPARALLEL:

run: setup
	bin/paddock dev

setup: build
	@scripts/system-packages.sh
	@scripts/runsc.sh
	@bin/paddock image build base
	@bin/paddock install-firecracker

images: setup
	@for name in code-interpreter-v1 browser desktop; do bin/paddock image build $$name || exit; done

build:
	@scripts/xterm.sh
	go build -ldflags='-s -w' -o bin/ ./cmd/paddock ./cmd/paddockd ./cmd/paddock-broker ./cmd/paddock-guest

# Apart from build, since the clouds' compute clients take minutes to compile.
provider:
	go build -ldflags='-s -w' -o bin/ ./cmd/terraform-provider-paddock

install-provider:
	scripts/install-provider.sh

dist: .tools/installed
	goreleaser release --snapshot --clean

# The tools come first, since the build needs their npm.
test-setup: .tools/installed images
	@scripts/system-packages.sh chromium fonts-liberation
	@$(AS_ROOT) scripts/test-roots.sh

.tools/installed: scripts/test-tools.sh tests/tools.txt tests/sdk/python/requirements.txt tests/sdk/js/package-lock.json
	@scripts/system-packages.sh curl git
	scripts/test-tools.sh
	@touch $@

lint: .tools/installed
	golangci-lint run
	ruff check .
	ruff format --check .
	mypy --strict examples
	mypy --strict ami/images/code-interpreter-v1/files/opt/paddock/paddock_interpreter
	$(JS_TOOLS)/eslint --config tests/sdk/js/eslint.config.js .
	$(JS_TOOLS)/tsc --project dataplane/console/web
	shellcheck .ci/run $(wildcard scripts/*.sh)

test: test-setup lint
	@env -u FIRECRACKER_DIR $(GO_TEST) -timeout 30m $$(go list ./... | grep -v $(HEAVY_SUITES:%=-e /tests/%$$))
	@echo "On gVisor:"
	@env -u FIRECRACKER_DIR $(ON_GVISOR) -timeout 30m ./tests/state ./tests/egress $(HEAVY_SUITES:%=./tests/%)
	@echo "$(if $(FIRECRACKER_DIR),Not run: the Firecracker suite. Run make test-firecracker.,SKIPPED: the Firecracker suite, since there is no Firecracker binary here. Run make test-firecracker FIRECRACKER_DIR=DIR.)"

test-microvm: test-setup
	@env -u FIRECRACKER_DIR $(GO_TEST) -v -p 1 -timeout 90m ./tests/computer ./tests/review

test-fleet: test-setup
	@env -u FIRECRACKER_DIR $(GO_TEST) -v -timeout 1h -tags fleet ./tests/fleet

test-terraform: test-setup provider
	@env -u FIRECRACKER_DIR $(GO_TEST) -timeout 1h -parallel 8 -tags terraform ./provider ./tests/aws/... ./tests/gcp/...

test-dist: test-setup
	@scripts/system-packages.sh xfsprogs openssh-client
	FIRECRACKER_DIR="$(FIRECRACKER_DIR)" $(GO_TEST) -v -timeout 90m -tags dist ./tests/dist

# The tests are compiled first, since they may run inside an emulated machine.
test-firecracker: test-setup
	@test -n "$(FIRECRACKER_DIR)" || { echo "Give FIRECRACKER_DIR, the directory that holds firecracker and jailer." >&2; exit 1; }
	@scripts/system-packages.sh xfsprogs
	go build -o bin/tests/ ./tests/nested
	go test -c -o bin/tests/ ./dataplane/driver/firecracker ./tests/sdk ./tests/state ./tests/egress
	@$(NESTED) bin/tests/firecracker.test -test.v -test.timeout 1h
	@$(NESTED) bin/tests/sdk.test -test.v -test.timeout 1h -test.run OnEveryDriver
	@$(NESTED) bin/tests/state.test -test.v -test.timeout 1h -test.run OnEveryDriver
	@$(NESTED) bin/tests/egress.test -test.v -test.timeout 1h -test.run OnEveryDriver

# PADDOCK_TEST_SOAK is its length. It ends by itself.
test-soak: test-setup
	@env -u FIRECRACKER_DIR go test -count=1 -v -timeout 0 -tags soak ./tests/soak \
		-exec '$(AS_ROOT) $(foreach name,SOAK SEED DRIVER,PADDOCK_TEST_$(name)=$(PADDOCK_TEST_$(name)))'

# The daemons are built with the detector too, but for the guest's, which must be static. It needs a C compiler.
test-race: test-setup
	CGO_ENABLED=1 go build -race -o bin/race/ ./cmd/paddock ./cmd/paddockd ./cmd/paddock-broker
	cp bin/paddock-guest bin/runsc bin/race/
	@env -u FIRECRACKER_DIR CGO_ENABLED=1 go test -race -count=1 -timeout 1h \
		-exec '$(AS_ROOT) "PADDOCK_BIN=$(CURDIR)/bin/race" PADDOCK_TEST_DRIVER=gvisor' ./...

fuzz:
	scripts/fuzz.sh

test-all: test test-microvm test-fleet test-terraform test-dist $(if $(FIRECRACKER_DIR),test-firecracker)

bench: test-setup
	@scripts/system-packages.sh openssh-server openssh-client
	go test -c -tags bench -o bin/bench/ ./tests/bench ./broker ./dataplane/egress ./internal/policy
	@$(AS_ROOT) $(if $(FIRECRACKER_DIR),"FIRECRACKER_DIR=$(FIRECRACKER_DIR)") bin/bench/bench.test -test.run '^$$' -test.bench . -test.benchtime 1x -test.timeout 1h

generate: .tools/installed
	go generate ./api/rest
	cd api && buf generate
	go test ./provider -run TestDocsAreCurrent -update
