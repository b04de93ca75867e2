# The layerpatch image: one static binary, a shell and CA roots.
#
#   docker build --build-arg VERSION="$(git describe --tags --always --dirty)" -t layerpatch .

# Any image with Go and CA roots.
ARG BUILDER=docker.io/library/golang:1.26-bookworm
# Any image with the shell that CI systems run their scripts in.
ARG BASE=docker.io/library/debian:bookworm-slim

FROM --platform=$BUILDPLATFORM ${BUILDER} AS build
ARG TARGETARCH
# The build context has no .git to tell the version.
ARG VERSION
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /layerpatch ./cmd/layerpatch

FROM ${BASE}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /layerpatch /usr/local/bin/
# A home that every user ID can write its scan cache to.
ENV HOME=/tmp
USER 65532:65532
ENTRYPOINT ["layerpatch"]
