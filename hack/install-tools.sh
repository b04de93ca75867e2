#!/usr/bin/env bash
# Installs what the tests and the benchmark need and this machine lacks.
# For Debian 12, as root, with Go and micromamba on PATH.
set -euo pipefail

debian=(
	buildah ca-certificates curl debootstrap docker-registry gcc git isal libc6-dev libdevmapper1.02.1
	patch pigz podman python3 python3-packaging skopeo time umoci zstd
	bash-completion cmark-gfm fish jq shellcheck tmux zsh
)
conda=(actionlint=1.7.12 cosign=3.0.4 crane=0.21.6 golangci-lint=2.12.2 goreleaser=2.11.2 syft=1.44.0 uv=0.12.21)
regclient=v0.12.0
olareg=v0.3.0
bin=/usr/local/bin
conda_prefix=/opt/layerpatch-tools

have() { command -v "$1" >/dev/null; }

if ! have micromamba; then
	cat >&2 <<-END
		micromamba is not on PATH. It fetches the linter and the PyTorch builds under test.
		It is one file: take it from the Mamba project's releases, or bin/micromamba from
		conda-forge's micromamba package, put it in $bin, and run this again.
	END
	exit 1
fi

missing=()
for package in "${debian[@]}"; do
	[[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
if ((${#missing[@]})); then
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
fi

missing=()
for spec in "${conda[@]}"; do
	have "${spec%=*}" || missing+=("${spec%=*}")
done
if ((${#missing[@]})); then
	micromamba create --yes --quiet --prefix "$conda_prefix" --override-channels --channel conda-forge "${conda[@]}"
	for program in "${missing[@]}"; do
		ln -sf "$conda_prefix/bin/$program" "$bin/"
	done
fi

for program in regctl regsync; do
	have "$program" || GOBIN=$bin go install "github.com/regclient/regclient/cmd/$program@$regclient"
done
have olareg || GOBIN=$bin go install "github.com/olareg/olareg/cmd/olareg@$olareg"
have distribution3 || GOBIN=$bin go -C "$(dirname "$0")/distribution3" install .

# Docker is unpacked and not installed, since its package would start an engine on this machine.
# The tests start one of their own.
if ! have dockerd; then
	docker_prefix=/opt/layerpatch-docker
	mkdir -p "$docker_prefix"
	apt-get update -qq
	env -C "$docker_prefix" apt-get download -qq docker.io containerd runc
	for package in "$docker_prefix"/*.deb; do
		dpkg --extract "$package" "$docker_prefix" && rm "$package"
	done
	for program in sbin/dockerd sbin/docker-proxy sbin/runc bin/docker bin/containerd bin/containerd-shim-runc-v2 bin/ctr; do
		have "${program#*/}" || ln -sf "$docker_prefix/usr/$program" "$bin/"
	done
fi
