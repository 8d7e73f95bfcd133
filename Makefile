.PHONY: build test race lint ci

build: ## the three programs, in bin/
	go build -o bin/ ./cmd/...

test:
	go test ./...

race:
	go test -race ./...

lint:
	golangci-lint run ./...
	go vet ./...

ci: ## everything, with what it needs installed first
	.ci/run
