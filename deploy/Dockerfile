# From the top of the repository: docker build -f deploy/Dockerfile -t blackwatch:0.1.0 --build-arg VERSION=0.1.0 .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=dev
# Gardener starts its watchdog by a fixed path.
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
      go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/usr/local/bin/blackwatch ./cmd/blackwatch \
 && ln -s blackwatch /out/usr/local/bin/dependency-watchdog \
 && install -D -m 0644 /etc/ssl/certs/ca-certificates.crt /out/etc/ssl/certs/ca-certificates.crt \
 && install -D -m 0644 LICENSE /out/usr/share/doc/blackwatch/LICENSE

FROM scratch
COPY --from=build /out/ /
ENV PATH=/usr/local/bin
USER 65532:65532
EXPOSE 9643
ENTRYPOINT ["/usr/local/bin/blackwatch"]
