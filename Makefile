# `make help` lists the targets. Suites with tools of their own live in mk/ and
# hook in by adding prerequisites to test-deps, conformance-deps,
# conformance-extra or lint-extra.

.DEFAULT_GOAL := help
.DELETE_ON_ERROR:
SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c

TOOLS := $(CURDIR)/.tools
GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := $(TOOLS)/bin/golangci-lint
NODE_DEPS := test/node_modules/.installed-$(firstword $(shell cksum <test/package-lock.json))

# No target may reach a real AWS account or report usage to anyone.
export AWS_ACCESS_KEY_ID := test
export AWS_SECRET_ACCESS_KEY := test
export AWS_REGION := us-east-1
export AWS_DEFAULT_REGION := us-east-1
export AWS_EC2_METADATA_DISABLED := true
unexport AWS_PROFILE AWS_SESSION_TOKEN
export SAM_CLI_TELEMETRY := 0
export DO_NOT_TRACK := 1
export PIP_DISABLE_PIP_VERSION_CHECK := 1

# The same settings for every target, so that they share Go's build cache.
export CGO_ENABLED := 0
export GOFLAGS := $(sort $(GOFLAGS) -trimpath)

# The end-to-end suites mostly wait, so more of them run at once than there are cores.
GO_TEST := go test -p 4 -parallel 6 -timeout 20m

# A command that prints the project's own files whose paths match the given patterns.
sources = find * \( -name '.?*' -o -name node_modules -o -name target -o -name dist \) -prune \
	-o -type f \( -false $(foreach pattern,$(1),-o -path $(pattern)) \) -print
# Some npm packages ship Go files, which ./... would pick up.
PACKAGES = $(shell go list -e ./... | grep -v /node_modules/)
# The DynamoDB store's tests need Node, and take minutes.
QUICK_PACKAGES = $(filter-out %/pkg/store/dynamo,$(shell go list ./pkg/...))
CONCURRENT_PACKAGES := agenda catalog client history once push share store/embedded
CONFORMANCE_TAG := ^//go:build (.*[ (])?conformance
CONFORMANCE_PACKAGES = $(sort $(dir $(addprefix ./,$(shell $(call sources,'*_test.go') | xargs grep -lE '$(CONFORMANCE_TAG)'))))

.PHONY: help build demo node-deps quick test race race-core conformance lint
.PHONY: test-deps conformance-deps conformance-extra lint-extra lint-go lint-js

help: ## List the targets
	@awk -F':.*## ' '/^[a-z][a-z0-9-]*:.*## / {printf "%-18s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build bin/kurir
	go build -o bin/kurir ./cmd/kurir

demo: ## Run the demo (needs Go alone)
	go run ./cmd/kurir demo

quick: ## Vet everything, and run the tests that need only Go (under a minute once warm)
	@go vet -tags conformance $(PACKAGES)
	@$(GO_TEST) $(TESTFLAGS) $(QUICK_PACKAGES)

test: test-deps ## Run the tests (needs Go and Node)
	@$(GO_TEST) $(TESTFLAGS) $(PACKAGES)

race: test-deps ## Run the tests of pkg/ under the race detector
	CGO_ENABLED=1 $(GO_TEST) -race $(TESTFLAGS) ./pkg/...

# The tests that are left out fill a disk or simulate hours, which takes the detector minutes.
race-core: ## The same for the packages that share most between goroutines
	CGO_ENABLED=1 $(GO_TEST) -race -skip 'AFullDiskTakesSendsAgain|OutageOfAnHour|NoPushIsStranded' $(TESTFLAGS) $(addprefix ./pkg/,$(CONCURRENT_PACKAGES))

conformance: conformance-deps conformance-extra ## Run the suites that also need Python, Java or a browser
	$(GO_TEST) -tags conformance -run '^TestConformance' -count=1 $(TESTFLAGS) $(CONFORMANCE_PACKAGES)

lint: lint-go lint-js lint-extra ## Run every linter

lint-go: $(GOLANGCI_LINT).$(GOLANGCI_LINT_VERSION)
	@unformatted=$$($(call sources,'*.go') | xargs gofmt -l); \
	if [ -n "$$unformatted" ]; then echo "Run gofmt -w on:" $$unformatted >&2; exit 1; fi
	@go vet -tags conformance $(PACKAGES)
	$(GOLANGCI_LINT) run ./...
ifneq ($(wildcard test/bench/go.mod),)
	cd test/bench && go vet -tags conformance ./... && $(GOLANGCI_LINT) run ./...
endif

lint-js: node-deps
	test/node_modules/.bin/eslint --config test/eslint.config.mjs --max-warnings 0 $$($(call sources,'*.js' '*.mjs' '*.cjs'))

test-deps: node-deps
conformance-deps: test-deps

node-deps: $(NODE_DEPS) ## Install the pinned Node packages into test/node_modules

# The stamp is named after the lock file's content, so a checkout that only
# touches the file does not reinstall.
$(NODE_DEPS):
	cd test && npm ci
	touch $@

$(GOLANGCI_LINT).$(GOLANGCI_LINT_VERSION):
	GOBIN=$(TOOLS)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	touch $@

include $(wildcard mk/*.mk)
