# goreleaser release --snapshot --clean
version: 2
project_name: layerpatch

before:
  hooks:
    # The directory ignores itself, so that the tree does not count as changed.
    - sh -c 'mkdir -p completions && echo "*" > completions/.gitignore'
    - >-
      sh -ec 'for shell in bash zsh fish; do
      CGO_ENABLED=0 go run -trimpath ./cmd/layerpatch completion $shell > completions/layerpatch.$shell;
      done'

builds:
  - main: ./cmd/layerpatch
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    # A snapshot is no release: it tells the commit that the go command records,
    # whatever GOFLAGS says.
    flags: [-trimpath, -buildvcs=true]
    ldflags: ["-s -w {{ if not .IsSnapshot }}-X main.release={{ .Tag }}{{ end }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

snapshot:
  # It sorts after the last release and older snapshots, and before the next release.
  version_template: "{{ incpatch .Version }}-dev.{{ .CommitTimestamp }}.g{{ .ShortCommit }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    wrap_in_directory: true
    files: ["*.md", completions/layerpatch.*, docs, examples, schema]

nfpms:
  - formats: [deb]
    maintainer: The layerpatch maintainers
    section: devel
    description: |-
      Patch Python code inside container images
      It adds one small layer to an image in a registry, a layout or an archive,
      with no daemon, no root and no rebuild.
    recommends: [ca-certificates]
    mtime: "{{ .CommitDate }}"
    contents:
      - {src: completions/layerpatch.bash, dst: /usr/share/bash-completion/completions/layerpatch}
      - {src: completions/layerpatch.zsh, dst: /usr/share/zsh/vendor-completions/_layerpatch}
      - {src: completions/layerpatch.fish, dst: /usr/share/fish/vendor_completions.d/layerpatch.fish}
      - {src: "*.md", dst: /usr/share/doc/layerpatch/}
      - {src: docs, dst: /usr/share/doc/layerpatch/docs, type: tree}
      - {src: examples, dst: /usr/share/doc/layerpatch/examples, type: tree}
      - {src: schema, dst: /usr/share/doc/layerpatch/schema, type: tree}

checksum:
  name_template: checksums.txt

changelog:
  disable: true

release:
  disable: true
