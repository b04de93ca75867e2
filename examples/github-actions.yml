# .github/workflows/patch.yml, in a repository that has layerpatch as a submodule at tools/layerpatch.
name: Patch PyTorch
on:
  workflow_dispatch:
  schedule:
    - cron: "17 3 * * *"
permissions:
  contents: read
jobs:
  patch:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: true
      - id: patch
        uses: ./tools/layerpatch
        env:
          LAYERPATCH_DEST_CREDS: ${{ secrets.REGISTRY_CREDS }} # USER:PASSWORD
        with:
          source: docker.io/pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime
          destination: registry.example/ml/pytorch:2.10.0
          cache: true # the source is public, so pull requests may read its scans
      - run: echo "Deploy $IMAGE"
        env:
          IMAGE: ${{ steps.patch.outputs.image }}
