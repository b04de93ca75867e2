# yaml-language-server: $schema=../schema/mirror.json
version: 1
mirrors:
  # Every runtime image from 2.4 on.
  - from: docker.io/pytorch/pytorch
    to: registry.example/ml/pytorch
    patches: [torch]
    tags:
      include: ['-runtime$']
      versions: '>=2.4'

  # The three newest releases and "latest", for one platform, under new names.
  - from: docker.io/vllm/vllm-openai
    to: registry.example/ml/vllm
    platforms: [linux/amd64]
    tags:
      list: [latest]
      include: ['^v\d+\.\d+\.\d+$']
      newest: 3
    to-tag: '{{tag}}-patched'
