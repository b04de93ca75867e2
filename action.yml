name: layerpatch
description: Patch Python code inside container images, check that it is patched, or keep a patched mirror

inputs:
  command:
    description: apply, check or mirror
    default: apply
  source:
    description: For apply and check, the image to read, or dir:PATH
  destination:
    description: For apply, the image to write
  patches:
    description: For apply and check, the patch sets, diffs, wheels, requirements files or scanner reports, one a line. Without these, sync, install or uninstall, the default is torch
  sync:
    description: For apply and check, the git checkouts whose sources the image is to have, one a line
  install:
    description: For apply and check, the Python packages to install or upgrade, one a line, such as urllib3==2.5.0
  uninstall:
    description: For apply and check, the Python packages to remove, one a line
  config:
    description: For mirror, the config file
  shard:
    description: For mirror, this job's part of the work, as I/N with I counted from 0
  args:
    description: More flags, one a line, with no shell quoting
  working-directory:
    description: Where relative paths start
    default: .
  cache:
    description: >-
      Whether to keep layer scans between runs: true, false, or auto for private repositories only.
      Scans hold the images' text files, and a pull request's workflow can read them
    default: auto
  cache-size:
    description: The most that the kept scans may take
    default: 1GiB

outputs:
  digest:
    description: The digest of the image that apply wrote
    value: ${{ steps.run.outputs.digest }}
  image:
    description: That image as NAME@DIGEST
    value: ${{ steps.run.outputs.image }}
  changed:
    description: true if something was patched or, for check and --dry-run, would be
    value: ${{ steps.run.outputs.changed }}
  exit-code:
    description: The command's exit code
    value: ${{ steps.run.outputs.exit-code }}
  report:
    description: The path of the JSON report
    value: ${{ steps.run.outputs.report }}

# Values reach the scripts through env alone, so that none becomes shell text.
runs:
  using: composite
  steps:
    - id: binary
      name: Find layerpatch
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/binary.sh" find

    - id: built
      name: Restore an earlier build
      if: steps.binary.outputs.key != ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.binary.outputs.path }}
        key: ${{ steps.binary.outputs.key }}

    # It changes the PATH of the caller's later steps, so it is the last resort.
    - name: Install Go
      if: steps.binary.outputs.go == 'missing' && steps.built.outputs.cache-hit != 'true'
      uses: actions/setup-go@v6
      with:
        go-version: stable
        cache: false

    - name: Build layerpatch
      if: steps.binary.outputs.key != '' && steps.built.outputs.cache-hit != 'true'
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/binary.sh" build

    - name: Save the build
      if: steps.binary.outputs.key != '' && steps.built.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.binary.outputs.path }}
        key: ${{ steps.binary.outputs.key }}

    - id: scans
      name: Choose the scan cache
      shell: bash
      env:
        INPUT_CACHE: ${{ inputs.cache }}
        INPUT_SOURCE: ${{ inputs.source }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_SHARD: ${{ inputs.shard }}
        VISIBILITY: ${{ github.event.repository.visibility }}
      run: bash "$GITHUB_ACTION_PATH/action/scans.sh" choose

    - id: restored
      name: Restore the scans
      if: steps.scans.outputs.prefix != ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.scans.outputs.path }}
        key: ${{ steps.scans.outputs.prefix }}
        restore-keys: ${{ steps.scans.outputs.prefix }}

    - id: run
      name: Run layerpatch
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BINARY: ${{ steps.binary.outputs.path }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_SOURCE: ${{ inputs.source }}
        INPUT_DESTINATION: ${{ inputs.destination }}
        INPUT_PATCHES: ${{ inputs.patches }}
        INPUT_SYNC: ${{ inputs.sync }}
        INPUT_INSTALL: ${{ inputs.install }}
        INPUT_UNINSTALL: ${{ inputs.uninstall }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_ARGS: ${{ inputs.args }}
        LAYERPATCH_CACHE_DIR: ${{ steps.scans.outputs.path }}
        LAYERPATCH_CACHE_SIZE: ${{ inputs.cache-size }}
      run: bash "$GITHUB_ACTION_PATH/action/run.sh"

    # The run after a failure reads the same layers, so these two steps always run.
    - id: scanned
      name: Name the scans
      if: always() && steps.scans.outputs.prefix != ''
      shell: bash
      env:
        SCANS: ${{ steps.scans.outputs.path }}
        PREFIX: ${{ steps.scans.outputs.prefix }}
      run: bash "$GITHUB_ACTION_PATH/action/scans.sh" name

    - name: Save the scans
      if: always() && steps.scanned.outputs.key != '' && steps.scanned.outputs.key != steps.restored.outputs.cache-matched-key
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.scans.outputs.path }}
        key: ${{ steps.scanned.outputs.key }}
