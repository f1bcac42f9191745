# Needs only Go and make. Tools are built into bin/ from their Go modules.

MODULE  := github.com/issuerdiscovery/issuer-discovery
EXAMPLE := examples/kube-apiserver
MODULES := . $(EXAMPLE)
BIN     := $(CURDIR)/bin

GOLANGCI_LINT_VERSION := v2.15.0
FAKE_GCS_VERSION      := v1.56.1
HELM_VERSION          := v4.3.2
NEXT_GO               := go1.27.0

# The commits of the releases, oldest first. test/released/main_test.go has the same ones.
RELEASED          := 94e07f9 c33454c
RELEASED_BINARIES := $(RELEASED:%=bin/releases/%/issuer-discovery)

VERSION ?= $(or $(shell git describe --tags --dirty 2>/dev/null),$(shell sed -n 's/^appVersion: //p' deploy/chart/Chart.yaml))
COMMIT  ?= $(shell git rev-parse HEAD 2>/dev/null)
LDFLAGS  = -X $(MODULE)/internal/output/version.version=$(VERSION) -X $(MODULE)/internal/output/version.commit=$(COMMIT)

PACKAGES  ?= $(filter-out %/test/chaos,$(shell go list ./...))
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
ROTATIONS ?= 1000
BENCH     ?= .
FUZZTIME  ?= 5m

GO_TEST := ISSUER_DISCOVERY_TEST_BIN='$(BIN)' go test -count=1

export CGO_ENABLED := 0

.DEFAULT_GOAL := help
.DELETE_ON_ERROR:

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-17s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: run
run: build ## Serve a made-up issuer on loopback, and print commands to try
	@bin/issuer-discovery serve --dev $(ARGS)

.PHONY: build
build: ## Build bin/issuer-discovery
	@echo "==> building bin/issuer-discovery"
	@go build -ldflags '$(LDFLAGS)' -o bin/issuer-discovery ./cmd/issuer-discovery

# Most tests wait on other processes, so more of them run at once than there are cores. test/serving runs afterwards, by
# itself: its thousands of clients share one process, and would stall if that had to share the cores too.
ALONE    = $(filter %/test/serving %/test/serving/,$(PACKAGES))
TOGETHER = $(filter-out $(ALONE),$(PACKAGES))

.PHONY: test
test: tools ## Run the unit and integration tests; narrow with PACKAGES= and TESTFLAGS=
	@echo "==> testing"
	@$(if $(TOGETHER),$(GO_TEST) -parallel=8 -timeout=30m $(TOGETHER) $(TESTFLAGS))
	@$(if $(ALONE),$(GO_TEST) -parallel=8 -timeout=30m $(ALONE) $(TESTFLAGS))

# net/http changes between releases, and go install may use a later one. Go fetches the toolchain as a module.
.PHONY: test-next-go
test-next-go: ## Run the server's tests with the next release of Go
	@echo "==> testing the server with $(NEXT_GO)"
	@GOTOOLCHAIN=$(NEXT_GO) $(GO_TEST) -p=1 -parallel=8 -timeout=30m ./internal/server ./test/serving $(TESTFLAGS)

.PHONY: tools
tools: bin/kube-apiserver bin/etcd bin/helm ## Build kube-apiserver, etcd and helm for the tests

.PHONY: programs
programs: bin/.programs bin/fake-gcs-server ## Fetch the proxies, stores and node that some tests need, on Debian

.PHONY: chaos
chaos: bin/kube-apiserver bin/etcd ## Run the fault suite on Linux; ROTATIONS= shortens it, and SEED= repeats a run
	@echo "==> injecting faults through $(ROTATIONS) rotations"
	@$(GO_TEST) -v -timeout=60m ./test/chaos -rotations=$(ROTATIONS) $(if $(SEED),-seed=$(SEED))

.PHONY: fuzz
fuzz: ## Run each fuzz target for FUZZTIME=
	@grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z]*' internal pkg | while IFS=': ' read -r file _ target; do \
		echo "==> fuzzing $$target in $${file%/*}"; \
		go test ./$${file%/*} -run='^$$' -fuzz="^$$target$$" -fuzztime=$(FUZZTIME) -fuzzminimizetime=10x || exit; \
	done

.PHONY: bench
bench: bin/kube-apiserver bin/etcd ## Measure on Linux, after make programs; narrow with BENCH= and BENCHFLAGS=
	@$(GO_TEST) -timeout=90m ./test/bench -run='^$$' -bench='$(BENCH)' -benchtime=1x $(BENCHFLAGS)
	@$(GO_TEST) -timeout=30m ./test/serving -run='^$$' -bench='$(BENCH)' -benchtime=1x
	@$(GO_TEST) -p=1 ./pkg/... -run='^$$' -bench='$(BENCH)' -benchtime=3s -benchmem

.PHONY: dist
dist: bin/helm ## Build the archives, the packaged chart and their checksums in dist/
	@rm -rf dist && bin/helm package deploy/chart --destination dist
	@go run ./hack/dist dist '$(VERSION)' '$(LDFLAGS)' $(PLATFORMS)

.PHONY: verify-install
verify-install: dist ## Use the archives, go install and the manual's programs outside the checkout
	@echo "==> installing as a stranger would"
	@$(GO_TEST) -tags=install -timeout=30m ./test/install -dist='$(CURDIR)/dist'

.PHONY: e2e
e2e: bin/.programs tools bin/conformance bin/released ## Run the image and the chart on a real node, as root on Debian
	@echo "==> testing on a real node"
	@go build -o bin/workload ./test/e2e/workload
	@$(GO_TEST) -tags=e2e -v -parallel=5 -timeout=20m -exec="'$(CURDIR)/test/e2e/sandbox.sh' '$(BIN)'" $(TESTFLAGS) ./test/e2e

# make test relies on the recordings in test/released. TESTFLAGS=-record rewrites them.
.PHONY: verify-upgrade
verify-upgrade: tools $(RELEASED_BINARIES) ## Upgrade from each released binary, on Linux, and check its recordings
	@if grep -vxFf test/api/baseline.txt $(RELEASED:%=bin/releases/%/test/api/baseline.txt); then \
		echo "test/api/baseline.txt has lost these released lines"; exit 1; \
	fi
	@echo "==> upgrading from $(RELEASED)"
	@$(GO_TEST) -tags=upgrade -v -parallel=4 -timeout=30m ./test/released -releases='$(BIN)/releases' $(TESTFLAGS)

.PHONY: verify
verify: verify-format verify-tidy verify-generated vet lint race cross ## Run every check below

.PHONY: verify-format
verify-format: bin/golangci-lint ## Check the formatting
	@echo "==> checking the formatting; make format corrects it"
	@bin/golangci-lint fmt --diff

.PHONY: verify-tidy
verify-tidy: ## Check go.mod and go.sum
	@echo "==> checking go.mod and go.sum; make tidy corrects them"
	@for module in $(MODULES); do go -C $$module mod tidy -diff || exit; done

.PHONY: verify-generated
verify-generated: bin/helm ## Check the API baseline, --help, the flag reference and the manifests
	@echo "==> checking the API baseline and generated files; make generate corrects what it may"
	@go test -count=1 ./test/api ./internal/cli -run='Baseline|Reference'
	@HELM='$(BIN)/helm' deploy/generate.sh --check

.PHONY: vet
vet: ## Run go vet
	@for module in $(MODULES); do echo "==> vetting $$module"; go -C $$module vet -tags=e2e,install,upgrade ./... || exit; done

.PHONY: lint
lint: bin/golangci-lint ## Run golangci-lint
	@for module in $(MODULES); do echo "==> linting $$module"; (cd $$module && '$(BIN)/golangci-lint' run) || exit; done

# In Go 1.26 the timers of a synctest bubble share one context of the race detector, which now and then crashes it.
RACE := GOTOOLCHAIN=$(NEXT_GO) CGO_ENABLED=1

.PHONY: race
race: bin/kube-apiserver bin/etcd ## Run the unit tests and the commands with the race detector, which needs a C compiler
	@echo "==> testing with -race"
	@$(RACE) go test -race -timeout=30m ./cmd/... ./internal/... ./pkg/...
	@$(RACE) $(GO_TEST) -race -parallel=4 -timeout=30m ./test/integration -run='Publish|Typo|Validate|TwoClusters|Replicas|Dev|KeysWait'

# -trimpath shares the build cache with dist.
.PHONY: cross
cross: ## Compile for Windows, macOS and arm64
	@for platform in windows/amd64 darwin/arm64 linux/arm64; do \
		echo "==> compiling for $$platform"; \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} go build -trimpath ./cmd/... ./pkg/... ./examples/... || exit; \
	done

.PHONY: format
format: bin/golangci-lint ## Format the code
	bin/golangci-lint fmt

.PHONY: generate
generate: bin/helm ## Write the flag reference and the manifests, and add to the API baseline
	go test -count=1 ./test/api ./internal/cli -run='Baseline|Reference' -update
	HELM='$(BIN)/helm' deploy/generate.sh

.PHONY: tidy
tidy: ## Tidy both modules
	for module in $(MODULES); do go -C $$module mod tidy || exit; done

.PHONY: clean
clean: ## Remove what was built
	rm -rf bin dist

EXAMPLE_PINS := $(EXAMPLE)/go.mod $(EXAMPLE)/go.sum
KUBE_VERSION  = $(shell go -C $(EXAMPLE) list -m -f '{{.Version}}' k8s.io/kubernetes)

# go build knows what the example imports, and links again only if that has changed. A stamp of the commit would always have.
# Without gitVersion the server calls itself v0.0.0, which Helm holds against a chart's kubeVersion.
.PHONY: bin/kube-apiserver
bin/kube-apiserver:
	@test -e $@ || echo "==> building $@ $(KUBE_VERSION) (about six minutes the first time, on two cores)"
	@go -C $(EXAMPLE) build -buildvcs=false -o '$(BIN)/kube-apiserver' \
		-ldflags '-s -w -X k8s.io/component-base/version.gitVersion=$(KUBE_VERSION)' .

bin/etcd: $(EXAMPLE_PINS) $(EXAMPLE)/etcd/main.go
	@echo "==> building $@"
	@go -C $(EXAMPLE) build -ldflags '-s -w' -o '$(BIN)/etcd' ./etcd

bin/conformance: $(EXAMPLE_PINS) $(EXAMPLE)/conformance/main.go
	@echo "==> building $@"
	@go -C $(EXAMPLE) build -ldflags '-s -w' -o '$(BIN)/conformance' ./conformance

# It needs git's history.
$(RELEASED_BINARIES): bin/releases/%/issuer-discovery:
	@echo "==> building $@"
	@rm -rf $(@D) && mkdir -p $(@D) && git archive $* | tar -x -C $(@D)
	@go -C $(@D) build -buildvcs=false ./cmd/issuer-discovery

# A link to the last release, which make e2e upgrades from.
.PHONY: bin/released
bin/released: $(lastword $(RELEASED_BINARIES))
	@rm -rf $@ && ln -s releases/$(lastword $(RELEASED)) $@

bin/helm: bin/.helm@$(HELM_VERSION)
	@echo "==> building $@ $(HELM_VERSION)"
	@GOBIN='$(BIN)' go install helm.sh/helm/v4/cmd/helm@$(HELM_VERSION)

bin/fake-gcs-server: bin/.fake-gcs-server@$(FAKE_GCS_VERSION)
	@echo "==> building $@ $(FAKE_GCS_VERSION)"
	@GOBIN='$(BIN)' go install github.com/fsouza/fake-gcs-server@$(FAKE_GCS_VERSION)

bin/golangci-lint: bin/.golangci-lint@$(GOLANGCI_LINT_VERSION)
	@echo "==> building $@ $(GOLANGCI_LINT_VERSION)"
	@GOBIN='$(BIN)' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

bin/.programs: hack/programs.sh
	@hack/programs.sh && touch $@

# An empty file names each tool's version, so that a change of version rebuilds the tool.
bin/.fake-gcs-server@$(FAKE_GCS_VERSION) bin/.helm@$(HELM_VERSION) bin/.golangci-lint@$(GOLANGCI_LINT_VERSION):
	@mkdir -p bin && rm -f $(firstword $(subst @, ,$@))@* && touch $@
