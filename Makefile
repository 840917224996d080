INSTALL := internal/testenv/install.sh
# Tests mostly wait on servers, so more run at once than there are cores.
TESTFLAGS ?= -race -count=1 -parallel=6 -timeout=20m
PACKAGES ?= ./...

.PHONY: build test lint bench

build:
	CGO_ENABLED=0 go build -trimpath -o bin/grantd ./cmd/grantd

# The report of what is missing comes last, whether or not the tests pass.
test:
	@$(INSTALL)
	@go test $(TESTFLAGS) $(PACKAGES); status=$$?; $(INSTALL) --report && exit $$status

lint:
	@$(INSTALL) lint
	PATH="$$($(INSTALL) --cache)/lint/bin:$$PATH" golangci-lint run $(PACKAGES)
	go vet $(PACKAGES)

bench:
	@$(INSTALL) postgres-18 mysql-8.4 mariadb git docker-registry tools tofu
	go run ./internal/bench $(BENCHFLAGS)

-include deploy/dist.mk
