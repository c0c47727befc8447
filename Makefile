# docs/development.md describes these targets.

PACKAGES ?= ./... ./examples/service/... ./examples/shop/... ./integration/...
# Many tests wait for a server, so more packages than cores can run at once.
TESTFLAGS ?= -p 4
BENCHFLAGS ?=

# The tools have a module file of their own, which a workspace cannot use. So they are built outside it and run inside.
tool = "$$(GOWORK=off go tool -modfile=tools/go.mod -n $(1))"
withservers := bin/withservers
# The tests create thousands of tables, which is far quicker in memory. They need up to 12 GiB of it.
in_memory = $(shell df -Pk /dev/shm 2>/dev/null | awk 'NR == 2 && $$4 > 12 * 2^20 { print "GOTMPDIR=$(or $(TMPDIR),/tmp) TMPDIR=/dev/shm" }')

.PHONY: demo demo-vitess shop test bench soak servers fmt-check lint vet wire wire-check $(withservers)

demo:
	go run ./examples/quickstart

demo-vitess:
	go run ./examples/quickstart -vitess

shop: servers
	go run ./examples/shop

test: $(withservers)
	$(in_memory) $(withservers) go test -count=1 -timeout 45m $(TESTFLAGS) $(PACKAGES)

bench: $(withservers)
	$(withservers) go run ./internal/dev/cmd/bench $(BENCHFLAGS)

soak: $(withservers)
	GORMSHARD_SOAK=1 $(withservers) go test -count=1 -timeout 0 -p 1 -run Soak -v ./integration/...

servers: $(withservers)
	$(withservers)

fmt-check:
	@files=$$("$$(go env GOROOT)/bin/gofmt" -l .) && [ -z "$$files" ] || { echo "Run gofmt -w on: $$files"; exit 1; }

lint:
	$(call tool,golangci-lint) run $(PACKAGES)

vet:
	go vet $(PACKAGES)

wire:
	$(call tool,wire) gen ./examples/service

wire-check:
	$(call tool,wire) diff ./examples/service

# Built, because `go run` does not pass SIGTERM on.
$(withservers):
	@go build -o $@ ./internal/dev/cmd/withservers
