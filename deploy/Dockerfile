# From the repository's root: docker build -f deploy/Dockerfile -t grantd:0.1.0 .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /image/usr/bin/grantd ./cmd/grantd \
 && install -D -m 0644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
 && install -D -m 0644 LICENSE /image/usr/share/doc/grantd/LICENSE \
 && echo 'grantd:x:65532:65532::/var/lib/grantd:/nonexistent' > /image/etc/passwd \
 && echo 'grantd:x:65532:' > /image/etc/group \
 && install -d -m 1777 /image/tmp \
 && install -d -o 65532 -g 65532 -m 0711 /image/var/lib/grantd

FROM scratch
COPY --from=build /image/ /
USER 65532:65532
ENV PATH=/usr/bin STATE_DIRECTORY=/var/lib/grantd
VOLUME /var/lib/grantd
ENTRYPOINT ["/usr/bin/grantd"]
CMD ["run"]
