# Tools are installed in .tools, which keeps them out of go.mod.
TOOLS := $(CURDIR)/.tools
LINT_VERSION := 2.12.2
LINT := $(TOOLS)/golangci-lint-$(LINT_VERSION)/bin/golangci-lint
MYPY ?= mypy

# The cluster's tests use the Consul on PATH, or else one installed from conda-forge.
CONSUL := $(or $(shell command -v consul),$(TOOLS)/consul/bin/consul)
export TEST_CONSUL ?= $(CONSUL)

# The connectors' tests use real servers. Some do not run as root, so root keeps them where any user can read them.
SERVERS := $(if $(filter 0,$(shell id -u)),/usr/local/lib/gale-test-servers,$(TOOLS)/servers)

HAS_MAMBA := command -v micromamba >/dev/null

# Everything is built without cgo, as it is shipped, so that the linter and the tests share one set of compiled packages.
HAS_CGO := $(filter 1,$(shell go env CGO_ENABLED))
export CGO_ENABLED := 0

# The race detector needs a C compiler. Where there is none, the tests still run; in CI it is required.
RACE := $(if $(or $(CI),$(HAS_CGO)),CGO_ENABLED=1 go test -race,go test)
# The race detector needs a second build of all that a test links, and makes it four times as slow. So make test
# uses it for the runtime and its checkpoints, and only make race for everything.
RACED := /actors(/engine|/telemetry|/internal/.*)?$$|/link$$|/topology/state$$|/statedisk$$
# Many tests mostly wait, and make lint runs vet. CI's GOGC is for the compiler, not for the tests.
TEST_FLAGS := -p 4 -vet=off -ldflags=-w -timeout 14m $(if $(CI),-exec 'env -u GOGC')
# It begins first, so that it does not end alone.
LONGEST := ./cluster/internal/endtoend
# It begins last: its load does not slow down on a busy machine, and would make the clusters of LONGEST miss their deadlines.
BUSIEST := ./benchmarks/faults

# make quick leaves out the packages whose tests start servers, clusters or the go command.
SLOW := /benchmarks|/cmd/gale$$|/samples/|/cluster$$|/(endtoend|charttest|browsertest|bucket|cdc|kerberos)$$
SLOW := $(SLOW)|/connectors/(elasticsearch|kafka|postgres|redis|s3)$$

# The go command's ./... leaves out the tests' rigs.
RIGS := $(addprefix ./,$(sort $(dir $(wildcard */testdata/*/*.go))))

UNTAGGED = devel$(if $(shell git status --porcelain --untracked-files=no 2>/dev/null),-dirty)
VERSION ?= $(shell git describe --tags --match 'v*' --dirty 2>/dev/null || echo $(UNTAGGED))
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
# In a checkout this leaves out what runs of the samples have written.
SHIPPED = $(or $(shell git ls-files README.md docs samples 2>/dev/null),README.md docs samples)
RELEASE := github.com/gale-stream/gale/cluster/internal/release
LINK_FLAGS = -s -w -X $(RELEASE).version=$(VERSION) -X $(RELEASE).commit=$(shell git rev-parse HEAD 2>/dev/null)

IMAGE_ARCHS ?= amd64 arm64
CA_CERTIFICATES ?= $(firstword $(wildcard /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/cert.pem))

.PHONY: build dist image kubernetes quick test race fuzz lint api bench flink proto consul servers docs

build:
	go build -ldflags='$(LINK_FLAGS)' -o bin/gale ./cmd/gale

dist:
	rm -rf dist
	@set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; name=gale_$(VERSION)_$${os}_$$arch; \
		echo "dist/$$name.tar.gz"; \
		GOOS=$$os GOARCH=$$arch go build -trimpath -ldflags='$(LINK_FLAGS)' -o "dist/$$name/gale" ./cmd/gale; \
		tar -cf - $(SHIPPED) | tar -C "dist/$$name" -xf -; \
		COPYFILE_DISABLE=1 tar -C dist -czf "dist/$$name.tar.gz" "$$name"; \
		rm -r "dist/$$name"; \
	done
	cd dist && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) *.tar.gz > SHA256SUMS

# IMAGE is where to push it, and APP a folder to copy to /app.
image:
	rm -rf bin/image
	set -e; for arch in $(IMAGE_ARCHS); do \
		GOOS=linux GOARCH=$$arch go build -trimpath -ldflags='$(LINK_FLAGS)' -o bin/linux-$$arch/gale ./cmd/gale; \
	done
	go run -C cluster/image . -arch '$(IMAGE_ARCHS)' -gale '$(CURDIR)/bin/linux-{arch}/gale' -app '$(abspath $(APP))' \
		-certificates '$(abspath $(CA_CERTIFICATES))' -version '$(VERSION)' -out '$(CURDIR)/bin/image' -push '$(IMAGE)'

quick:
	go test -vet=off -ldflags=-w $$(go list ./... | grep -vE '$(SLOW)')

test: consul servers
	$(RACE) $(TEST_FLAGS) $$(go list ./... | grep -E '$(RACED)')
	go test $(TEST_FLAGS) $(LONGEST) $$(go list ./... | grep -vE '$(RACED)|$(BUSIEST:.%=%)$$') $(BUSIEST)
	go test -C cluster/image -ldflags=-w .
	$(if $(findstring -race,$(RACE)),,@echo "No C compiler was found, so the tests ran without the race detector.")
	@PATH="$(SERVERS)/bin:$$PATH" .ci/skipped

race: consul servers
	CGO_ENABLED=1 go test -race -timeout 30m ./...

# Go fuzzes one target at a time. An input that fails is written to the package's testdata/fuzz, where make test finds it.
# Now and then the fuzzer fails with nothing but the end of its own time, which is no finding.
FUZZTIME ?= 10s
fuzz:
	@grep -r --include='*_test.go' -oE '^func Fuzz[A-Za-z0-9_]*' */ | sed 's/:func / /' | { failed=0; while read -r file target; do \
		echo "$$file: $$target"; \
		said=$$(go test -vet=off -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 5s $(FUZZFLAGS) "./$${file%/*}" 2>&1 </dev/null) || \
			[ "$$(printf '%s\n' "$$said" | grep '^    ')" = '    context deadline exceeded' ] || failed=1; \
		printf '%s\n' "$$said"; \
	done; exit $$failed; }

lint: $(LINT)
	@command -v $(MYPY) >/dev/null || { echo "make lint needs mypy, for the Python sample"; exit 1; }
	go build -buildmode=archive ./... $(RIGS)
	go vet ./... $(RIGS)
	go mod tidy -diff
	$(LINT) run ./... $(RIGS)
	cd cluster/image && go vet . && go mod tidy -diff && $(LINT) run .
	$(MYPY) --strict --cache-dir $(TOOLS)/mypy-cache samples/python

# Adds what is new to the listings of promises.
api:
	go test -vet=off -ldflags=-w ./cmd/gale ./cluster/cli -run '^TestPromises$$' -update

bench: consul servers flink
	go run ./benchmarks --seconds 2
	go run ./benchmarks --flink-heap
	go run ./benchmarks --curve docs/latency.svg
	go run ./benchmarks --growth --seconds 1
	go run ./benchmarks --files
	go run ./benchmarks/records
	go run ./benchmarks/state
	go run ./benchmarks/connectors
	go run ./benchmarks/errors
	go run ./benchmarks/queries
	go run ./benchmarks --state-keys 1000000 --seconds 10
	go run ./benchmarks --state-keys 10000000 --seconds 20
	go run ./benchmarks/cdc
	go run ./benchmarks/cdc/warehouse
	go run ./benchmarks/cdc/platform
	go run ./benchmarks --recovery

# The benchmarks' peer. FLINK_HOME and JAVA_HOME may name your own instead.
flink:
	@test -n "$(FLINK_HOME)" -o -d $(TOOLS)/flink/pyflink/lib || micromamba create -y -q -p $(TOOLS)/flink -c conda-forge --no-deps apache-flink-libraries=2.2.0 >/dev/null || { \
		echo "Flink could not be installed with micromamba. Set FLINK_HOME to a Flink 2.2."; exit 1; }
	@test -n "$(JAVA_HOME)" -o -x $(TOOLS)/jdk/lib/jvm/bin/javac || micromamba create -y -q -p $(TOOLS)/jdk -c conda-forge openjdk=21 >/dev/null || { \
		echo "A JDK could not be installed with micromamba. Set JAVA_HOME to a JDK 17 or 21."; exit 1; }

# Without micromamba these two do nothing, and make test ends by saying what it skipped.
consul:
	@$(HAS_MAMBA) || exit 0; test -x "$(TEST_CONSUL)" || micromamba create -y -q -p $(TOOLS)/consul -c conda-forge consul >/dev/null || \
		echo "Consul could not be installed."

servers:
	@$(HAS_MAMBA) || exit 0; test -x "$(SERVERS)/bin/weed" || micromamba create -y -q -p $(SERVERS) -c conda-forge postgresql redis-server seaweedfs opensearch >/dev/null || \
		echo "The connectors' servers could not be installed."
	@$(HAS_MAMBA) || exit 0; test -x "$(SERVERS)/bin/duckdb" || micromamba $$(test -d $(SERVERS)/conda-meta && echo install || echo create) -y -q -p $(SERVERS) -c conda-forge duckdb-cli >/dev/null || \
		echo "DuckDB could not be installed."
	@$(HAS_MAMBA) || exit 0; test -x "$(SERVERS)/sbin/krb5kdc" || micromamba install -y -q -p $(SERVERS) -c conda-forge krb5 >/dev/null || \
		echo "Kerberos could not be installed."
	@$(HAS_MAMBA) || exit 0; test -x "$(SERVERS)/bin/helm" || micromamba install -y -q -p $(SERVERS) -c conda-forge kubernetes-helm >/dev/null || \
		echo "Helm could not be installed."

# An API server, for the chart's test. It is large, so make test does not install it.
kubernetes: servers
	micromamba install -y -q -p $(SERVERS) -c conda-forge kubernetes-server kubernetes-client etcd

docs:
	go run ./cmd/gale components --markdown > docs/components.md
	go run ./cmd/gale components --schema > docs/topology.schema.json

# Needs protoc. The generated code is committed.
proto:
	go build -o $(TOOLS)/protoc-gen-go google.golang.org/protobuf/cmd/protoc-gen-go
	protoc --plugin=$(TOOLS)/protoc-gen-go --go_out=. --go_opt=paths=source_relative serialization/wirepb/*.proto cluster/internal/clusterpb/*.proto

# Building it takes two minutes, so conda-forge's comes first.
$(LINT):
	micromamba create -y -q -p $(TOOLS)/golangci-lint-$(LINT_VERSION) -c conda-forge golangci-lint=$(LINT_VERSION) >/dev/null 2>&1 || \
		GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)
