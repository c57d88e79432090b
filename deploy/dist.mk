# Release files: a static binary for each platform, a .deb for each Linux one, and their checksums.
DIST      ?= dist
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64
DISTFLAGS ?= -trimpath

DIST_BINARIES := $(addprefix dist-binary-,$(PLATFORMS))
DIST_DEBS     := $(patsubst linux-%,dist-deb-%,$(filter linux-%,$(PLATFORMS)))

.PHONY: dist $(DIST_BINARIES) $(DIST_DEBS)

dist: $(DIST_BINARIES) $(DIST_DEBS)
	cd '$(DIST)' && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) blackwatch* >SHA256SUMS

$(DIST_BINARIES): dist-binary-%:
	CGO_ENABLED=0 GOOS=$(word 1,$(subst -, ,$*)) GOARCH=$(word 2,$(subst -, ,$*)) \
		go build $(DISTFLAGS) -ldflags '$(LDFLAGS)' -o '$(DIST)/blackwatch-$*' ./cmd/blackwatch

$(DIST_DEBS): dist-deb-%: dist-binary-linux-%
	sh deploy/deb/build.sh '$(DIST)/blackwatch-linux-$*' '$(VERSION)' $* '$(DIST)'
