# .github/workflows/mirror.yml, in a repository that has mirror.yaml, and layerpatch as a submodule at tools/layerpatch.
name: Mirror
on:
  workflow_dispatch:
  schedule:
    - cron: "43 2 * * *"
permissions:
  contents: read
concurrency: mirror
jobs:
  mirror:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false # a conflict in one shard must not stop the others
      matrix:
        shard: [0, 1, 2, 3]
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: true
      - uses: ./tools/layerpatch
        env:
          LAYERPATCH_SRC_CREDS: ${{ secrets.SOURCE_CREDS }} # USER:PASSWORD
          LAYERPATCH_DEST_CREDS: ${{ secrets.REGISTRY_CREDS }}
        with:
          command: mirror
          config: mirror.yaml
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
