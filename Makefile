.PHONY: build test race slow lint guards gremlins mutation bench dist ci

build:
	go build -o bin/ ./cmd/...

test:
	go test ./...

race:
	go test -race ./...

slow:
	go test -tags slow -timeout 1h ./...

lint:
	golangci-lint run --build-tags slow,mutation ./...
	cd bench && golangci-lint run ./...
	cd examples/engines && golangci-lint run ./...

mutation: guards gremlins

guards:
	go test -tags mutation -timeout 10m ./mutation -run TestGuards

gremlins:
	go test -tags mutation -timeout 2h -v ./mutation -run TestGremlins

# make bench DB=postgres://...
bench:
	go -C bench run . --db '$(DB)'

GOOS ?= $(shell go env GOOS)
GOARCH ?= $(shell go env GOARCH)
DIST = anchor-$(shell git describe --tags --always --dirty)-$(GOOS)-$(GOARCH)

dist:
	rm -rf dist/$(DIST)
	CGO_ENABLED=0 go build -trimpath -o dist/$(DIST)/ ./cmd/...
	cp -R README.md CHANGELOG.md LICENSE docs dist/$(DIST)/
	git archive HEAD examples | tar -x -C dist/$(DIST)
	tar -C dist -czf dist/$(DIST).tar.gz $(DIST)

ci:
	.ci/run
