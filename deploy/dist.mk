# The latest tag, or before the first one the chart's version. Later commits are counted in a form that
# dpkg and rpm take for an upgrade: 0.1.0-dev.57.gHASH, 0.1.0, 0.1.0+3.gHASH.
VERSION ?= $(shell git describe --tags --match 'v[0-9]*' 2>/dev/null | sed -E 's/^v//; s/-([0-9]+)-g/+\1.g/' | grep . || \
	echo "$$(sed -n 's/^appVersion: //p' deploy/helm/grantd/Chart.yaml)-dev$$(git rev-list --count HEAD 2>/dev/null | sed 's/^/./')$$(git log -1 --format=.g%h 2>/dev/null)")
VERSION := $(VERSION)
ARCHES ?= amd64 arm64
NFPM ?= go run github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.47.0

.PHONY: dist dist-common manifests

# Tarballs, .deb and .rpm packages, and their checksums, in dist/.
dist: $(ARCHES:%=dist-%)
	rm -rf dist/common
	cd dist && sha256sum grantd* > SHA256SUMS

dist-common:
	rm -rf dist
	mkdir -p dist/common/completions dist/common/monitoring
	cp -R LICENSE README.md docs deploy/systemd/grantd.service deploy/package/grantd.yaml deploy/package/postinstall.sh dist/common/
	cp deploy/monitoring/alerts.yaml deploy/monitoring/dashboard.json dist/common/monitoring/
	CGO_ENABLED=0 GOOS=linux go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/grantd | sort -u | \
		{ echo "go $$(go env GOROOT)"; cat; } | while read -r module dir; do \
			find "$$dir" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'notice*' -o -iname 'copying*' \) \
				-exec printf '\n==== %s\n\n' "$$module" \; -exec cat {} \; ; \
		done > dist/common/THIRD-PARTY-NOTICES
	for shell in bash fish zsh; do \
		CGO_ENABLED=0 go run -trimpath ./cmd/grantd completion $$shell > dist/common/completions/grantd.$$shell || exit; \
	done

dist-%: NAME = grantd_$(VERSION)_linux_$*
dist-%: dist-common
	cp -R dist/common dist/$(NAME)
	CGO_ENABLED=0 GOOS=linux GOARCH=$* go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)' -o dist/$(NAME)/grantd ./cmd/grantd
	chmod -R u=rwX,go=rX dist/$(NAME)
	tar -C dist --owner=0 --group=0 --sort=name -czf dist/$(NAME).tar.gz $(NAME)
	for packager in deb rpm; do \
		(cd dist/$(NAME) && ARCH=$* VERSION=$(VERSION) \
			$(NFPM) package --config ../../deploy/package/nfpm.yaml --packager $$packager --target ..) || exit; \
	done
	rm -r dist/$(NAME)

# The files in deploy/ that are made from others. A test fails while they are out of date.
manifests:
	@$(INSTALL) tools
	go test ./deploy -run IsCurrent -update
