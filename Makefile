# Tools are built from the Go module proxy into .tools, which keeps them out of go.mod.
TOOLS := $(CURDIR)/.tools
LINT_VERSION := v2.15.0
LINT := $(TOOLS)/golangci-lint-$(LINT_VERSION)

# The race detector needs a C compiler. Where there is none, the tests still run; in CI it is required.
RACE := $(if $(or $(CI),$(filter 1,$(shell go env CGO_ENABLED))),-race)

.PHONY: build test lint bench proto

build:
	CGO_ENABLED=0 go build -o bin/gale ./cmd/gale

test:
	$(if $(RACE),,@echo "No C compiler was found, so the tests run without the race detector.")
	go test $(RACE) ./...

lint: $(LINT)
	go build ./...
	go vet ./...
	go mod tidy -diff
	$(LINT) run ./...

bench:
	go run ./benchmarks

# Needs protoc. The generated code is committed.
proto:
	go build -o $(TOOLS)/protoc-gen-go google.golang.org/protobuf/cmd/protoc-gen-go
	protoc --plugin=$(TOOLS)/protoc-gen-go --go_out=. --go_opt=paths=source_relative serialization/wirepb/*.proto cluster/internal/clusterpb/*.proto

$(LINT):
	GOBIN=$(TOOLS) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv $(TOOLS)/golangci-lint $@
